"""Serve a language model on a Vulkan GPU through OpenAI's API."""

import argparse
import os
import re
import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from .. import ArgumentError
from ._app import make_app
from ._command import describe, load, make_parser, name_of, read_text_side, reporting, whole
from ._terminal import note


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="on")
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn would wait for every reply, and without end for a client that has stalled.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def listen(host: str, port: int, key: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not key and not ip_address(address[0]).is_loopback:
            raise ArgumentError(
                f"--host {host} lets other machines in, so it needs --api-key or VKMOE_API_KEY"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ArgumentError(f"cannot listen at --host {host} --port {port}: {error}") from None
    # Connections inherit this. Without it a token may wait for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _parser() -> argparse.ArgumentParser:
    parser = make_parser("vkmoe-serve", __doc__)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="beyond loopback it needs a key (default: %(default)s)")
    add("--port", type=whole(0, 65535), default=8000, help="0 takes a free one (default: 8000)")
    add("--api-key", metavar="KEY", help="that requests must bear (default: $VKMOE_API_KEY)")
    add(
        "--sequences",
        metavar="N",
        type=whole(1, 1024),
        default=8,
        help="requests that run at once, each with a cache of its own (default: 8)",
    )
    add(
        "--queue",
        metavar="N",
        type=whole(0, 4096),
        default=64,
        help="requests that may wait for a sequence (default: 64)",
    )
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    key = os.environ.get("VKMOE_API_KEY") if options.api_key is None else options.api_key
    # An empty key is more likely an unset shell variable than a wish for none.
    if key is not None and not re.fullmatch("[!-~]+", key := key.strip()):
        parser.error("the API key must be one or more ASCII characters, without spaces")
    with reporting(parser.prog), listen(options.host, options.port, key or "") as listener:
        tokenizer, sampling = read_text_side(options)
        model = load(options, tokenizer, options.sequences)
        name = name_of(options.model)
        app = make_app(model, name=name, sampling=sampling, key=key or "", queue=options.queue)
        host, port = listener.getsockname()[:2]
        note(describe(options.model, model))
        note(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
        Server(app).run([listener])


if __name__ == "__main__":
    main()
