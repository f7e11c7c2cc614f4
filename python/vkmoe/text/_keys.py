"""The keys of a GGUF, read by the library and checked for their types."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from .. import _native
from .._errors import FileError

_Kind = TypeVar("_Kind", str, float)


class Keys:
    """Every number and flag is a float."""

    def __init__(self, path: Path, names: Iterable[str]) -> None:
        self.path = path
        self._values: dict[bytes, list[Any]] = {name.encode(): [] for name in names}
        _native.read_keys(os.fsencode(path), self._values)

    def all(self, name: str, kind: type[_Kind], count: int | None = None) -> list[_Kind]:
        values = self._values[name.encode()]
        if (values and not isinstance(values[0], kind)) or count not in (None, len(values)):
            noun = ("string" if kind is str else "number") + "s" * (count != 1)
            raise FileError(f"{self.path}: key {name} must hold {count or 'only'} {noun}")
        return values

    def one(self, name: str, kind: type[_Kind]) -> _Kind | None:
        return self.all(name, kind, 1)[0] if self._values[name.encode()] else None

    def flag(self, name: str, otherwise: bool) -> bool:
        value = self.one(name, float)
        return otherwise if value is None else bool(value)
