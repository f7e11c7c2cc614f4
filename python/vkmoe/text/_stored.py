"""What a folder and a GGUF both say about text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tokenizers

from .._errors import ArgumentError, Error, FileError
from .._sampling import Sampling

WAY_ON = (
    "name a folder or a model on the hub that has its tokenizer.json, with --tokenizer "
    "(in Python, tokenizer=)"
)


@dataclass(frozen=True, kw_only=True)
class Stored:
    backend: tokenizers.Tokenizer
    named: dict[str, str]  # bos_token and the like, as a template sees them
    template: str | None
    template_path: Path
    stop_ids: set[int]
    sampling: dict[str, float | int]


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """`tokenizers` reports damage as a bare Exception, or as a Rust panic, which is none."""
    try:
        yield
    except (Error, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise FileError(f"{path}: its tokenizer fails: {str(error)!r:.300}") from error


def check_sampling(
    path: Path, stated: Mapping[str, object], keys: Mapping[str, str]
) -> dict[str, float | int]:
    """`keys` gives the file's key for each field of Sampling."""
    sampling: dict[str, Any] = {}
    for field, key in keys.items():
        if (value := stated.get(key)) is None:
            continue
        if not isinstance(value, int | float) or not abs(value) < 2**32:
            raise FileError(f"{path}: {key} is {value!r:.50}, but must be a number below 2^32")
        is_count = field in ("top_k", "repetition_window")  # which -1 turns off, as 0 does
        sampling[field] = max(int(value), 0) if is_count else float(f"{value:.7g}")
        try:
            replace(Sampling(), **{field: sampling[field]})
        except ArgumentError as error:
            raise FileError(f"{path}: its default {error}") from None
    return sampling
