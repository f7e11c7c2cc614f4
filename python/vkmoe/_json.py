"""The text files of a model's folder."""

import json
from pathlib import Path
from typing import Any

from ._errors import FileError

_MOST_BYTES = 256 << 20


def read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it must be a file of at most {_MOST_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise FileError(f"{path}: cannot read it as UTF-8 text: {error}") from None
    if text.startswith("version https://git-lfs"):
        raise FileError(f"{path}: it is a Git LFS pointer; run `git lfs pull`")
    return text


def read_json(path: Path) -> dict[str, Any]:
    """An absent file counts as an empty object."""
    try:
        found = json.loads(read_text(path)) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path}: it is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise FileError(f"{path}: it must hold a JSON object")
    return found
