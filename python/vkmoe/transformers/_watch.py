"""Noticing that a tensor's values have changed, by whatever means.

PyTorch's version counter misses writes through `.data`, through numpy and to inference tensors.
Reading the values again costs as much as computing with them, so the system is asked which pages
were written. The bytes that it cannot answer for are compared by digest.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from mmap import PAGESIZE

import numpy as np
import torch

from .. import _native
from .._arrays import floats
from .._errors import notice_once

# Reading a smaller expert takes no longer than asking about its pages.
_LEAST_WATCHED_BYTES = 1 << 16
# Reading this much takes several times as long as starting a thread.
_THREAD_BYTES = 1 << 22


def _private_files(start: int, end: int) -> list[bytes] | None:
    """The files mapped at these addresses. None if other page tables may lead to the memory."""
    files = []
    try:
        with open("/proc/self/maps", "rb") as mappings:
            for line in mappings:
                addresses, access, _, _, inode, *path = line.rstrip(b"\n").split(maxsplit=5)
                low, high = (int(address, 16) for address in addresses.split(b"-"))
                if low < end and start < high:
                    if not access.endswith(b"p"):
                        return None
                    files += path if int(inode) else []
    except OSError:
        return None
    return files


def _changed_at(path: bytes) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


class Watch:
    """Over the memory of a tensor, [experts, ...]. It keeps the storage alive, so no other tensor
    can come to have the address."""

    def __init__(self, tensor: torch.Tensor) -> None:
        view = floats("a weight", tensor)
        spans = [(size - 1) * step for size, step in zip(view.shape, view.strides, strict=True)]
        self._step, self._size = view.strides[0], sum(spans[1:]) + view.itemsize
        values = (spans[0] + self._size) // view.itemsize
        self._bytes = np.lib.stride_tricks.as_strided(view, [values], [view.itemsize]).view("u1")
        self._address = view.ctypes.data
        # The pages at either end also hold others' data.
        self._first = self._address + -self._address % PAGESIZE
        self._last = (self._address + len(self._bytes)) // PAGESIZE * PAGESIZE
        self._pages: object = None
        self._files: dict[bytes, int | None] = {}
        # A GPU writes to pinned memory without the page tables.
        if self._size >= _LEAST_WATCHED_BYTES and not tensor.is_pinned():
            self._watch_pages()
        if self._size >= _THREAD_BYTES and not self._pages:
            notice_once(
                "the system cannot report writes to the experts' weights, so each forward reads "
                "those that it uses, which takes about as long as running them on the CPU. If "
                "they will not change, call vkmoe.transformers.freeze(model), or use "
                "vkmoe.transformers.load"
            )
        self._digests = self._digest_each(range(len(view)))

    def is_unchanged(self, experts: Sequence[int]) -> bool:
        """A write that left the values as they were may count as a change."""
        if any(_changed_at(path) != then for path, then in self._files.items()):
            return False
        found = self._digest_each(experts)
        return None not in found and found == [self._digests[expert] for expert in experts]

    def _watch_pages(self) -> None:
        files = _private_files(self._first, self._last)
        if files is None:
            return
        pages = _native.watch_pages(self._first, self._last - self._first)
        if pages and _native.are_pages_untouched(self._first, self._last):
            # Until it is written, a private page of a file shows what is written to the file.
            self._pages, self._files = pages, {path: _changed_at(path) for path in files}

    def _digest_each(self, experts: Sequence[int]) -> list[object]:
        threads = min(torch.get_num_threads(), len(experts) * self._size // _THREAD_BYTES)
        if self._pages or threads < 2:
            return [self._digest(expert) for expert in experts]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(self._digest, experts))

    def _digest(self, expert: int) -> object:
        """Of the expert's bytes outside the watched pages. None once one of those is written."""
        values = self._bytes[expert * self._step :][: self._size]
        if not self._pages:
            return _native.digest(values)
        start = self._address + expert * self._step
        first, last = max(start, self._first), min(start + self._size, self._last)
        if not _native.are_pages_untouched(first - first % PAGESIZE, last):
            return None
        return _native.digest(values[: first - start]), _native.digest(values[last - start :])
