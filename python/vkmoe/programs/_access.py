"""Who may use the server."""

import hmac
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from ._refusal import Refusal


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def check_access(headers: Mapping[str, str], key: str) -> None:
    # A browser sends Origin with every POST, and with every GET whose answer another site may read.
    if "origin" in headers:
        raise Refusal(
            403, "web pages may not use this server, and the request has an Origin header"
        )
    if key:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), key.encode()):
            message = "the API key is missing or wrong: send it as 'Authorization: Bearer KEY'"
            raise Refusal(401, message, code="invalid_api_key")
    # A page whose own name is made to resolve to this machine is no other site to the browser.
    elif not _names_loopback(headers.get("host", "")):
        raise Refusal(403, "without --api-key, Host must be localhost or a loopback address")
