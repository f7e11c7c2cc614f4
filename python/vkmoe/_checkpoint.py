"""Hugging Face folders and GGUF files."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._description import Description, description_of
from ._options import check_count


def open_checkpoint(
    path: str | os.PathLike[str], groups: tuple[int, int]
) -> tuple["_native._Checkpoint", str, int, tuple[int, ...]]:
    """The handle, the family, the number of layers, and those that have experts."""
    for count in groups:
        check_count("groups", count)
    handle, family, is_moe = _native.open_checkpoint(os.fsencode(path), groups)
    return handle, family, len(is_moe), tuple(index for index, moe in enumerate(is_moe) if moe)


class Checkpoint:
    """A folder, any file in one, or any part of a GGUF. Its files are mapped until it is dropped.

    `groups` is (groups, groups kept) for a GGUF that lacks its group limit: (8, 4) for
    DeepSeek-V3, and (1, 1) for none.
    """

    def __init__(self, path: str | os.PathLike[str], *, groups: tuple[int, int] = (0, 0)) -> None:
        self.path = os.fspath(path)
        # To open it again, wherever the process's folder is by then.
        self._origin = str(Path(os.fsdecode(path)).absolute()), groups
        self._handle, self.family, self.layers, self.moe_layers = open_checkpoint(path, groups)
        if not self.moe_layers:
            self.describe(0)  # which refuses a dense model

    def describe(self, layer: int) -> Description:
        """Works from config.json alone, too."""
        return description_of(_native.describe(self._handle, check_count("layer", layer)))

    def read_router(self, layer: int) -> NDArray[np.float32]:
        """A copy of the layer's router, [experts, hidden]."""
        shape = self.describe(layer)
        router = np.empty((shape.experts, shape.hidden), np.float32)
        _native.read_router((self._handle, layer, None), router)
        return router

    def __repr__(self) -> str:
        return f"<vkmoe.Checkpoint {self.path}: {self.family}, {len(self.moe_layers)} MoE layers>"


Source: TypeAlias = Checkpoint | str | os.PathLike[str]


def as_checkpoint(source: Source) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else Checkpoint(source)
