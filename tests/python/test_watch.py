"""Noticing writes to a tensor's memory, with the system's help and without."""

import io
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import vkmoe
from vkmoe import _native
from vkmoe.transformers._watch import Watch

ALL = range(4)
SHAPE = 4, 101, 203  # no expert begins or ends with a page


@pytest.fixture(params=["pages", "digests"])
def how(request, monkeypatch):
    if request.param == "digests":
        monkeypatch.setattr(_native, "watch_pages", lambda *_: None)
        monkeypatch.setattr("vkmoe.transformers._watch._THREAD_BYTES", 100_000)
    else:
        request.getfixturevalue("has_pages")


@pytest.fixture
def has_pages():
    with mmap.mmap(-1, mmap.PAGESIZE) as page:
        address = np.frombuffer(page).ctypes.data
        if not _native.watch_pages(address, mmap.PAGESIZE):
            pytest.skip("needs Linux 6.7, and userfaultfd allowed")


@pytest.mark.parametrize("lay_out", [lambda t: t, lambda t: t.mT, lambda t: t[:, 1::2, 3:]])
def test_one_bit_shows_wherever_it_is(how, lay_out):
    tensor = lay_out(torch.randn(SHAPE))
    bits = tensor.numpy().view(np.uint32)
    for expert in ALL:
        for place in (0, 0), (20, 20), (-1, -1):
            watch = Watch(tensor)
            assert watch.is_unchanged(ALL)
            bits[expert, *place] ^= 1
            assert not watch.is_unchanged([expert]) and not watch.is_unchanged(ALL)
            assert watch.is_unchanged([(expert + 2) % 4])
            del watch


def test_digests_tell_signs_order_and_ends():
    values = np.random.default_rng(0).standard_normal(43, np.float32)
    found = [_native.digest(values)]
    for first in range(len(values)):
        for second in range(first):
            swapped, negated = values.copy(), values.copy()
            swapped[[first, second]] = values[[second, first]]
            negated[[first, second]] *= -1
            found += _native.digest(swapped), _native.digest(negated)
    assert len(set(found)) == len(found)


def test_watched_pages_are_not_read(has_pages, monkeypatch):
    tensor, read, digest = torch.randn(SHAPE), [], _native.digest
    monkeypatch.setattr(_native, "digest", lambda bytes: read.append(len(bytes)) or digest(bytes))
    for _ in range(2):
        read.clear()
        watch = Watch(tensor)
        tensor.sum()
        assert watch.is_unchanged(ALL) and sum(read) < 4 * mmap.PAGESIZE
        tensor += 1
        del watch


def test_the_kernels_own_write_shows(how, tmp_path):
    tensor = torch.zeros(SHAPE)
    watch = Watch(tensor)
    (tmp_path / "values").write_bytes(b"new!")
    with io.FileIO(tmp_path / "values") as file:
        assert file.readinto(tensor.numpy()[2, 50]) == 4
    assert not watch.is_unchanged([2])


def test_a_second_watch_hides_nothing_from_the_first(how):
    tensor = torch.randn(SHAPE)
    first = Watch(tensor)
    tensor[1, 50, 50] = 9
    second = Watch(tensor)
    assert second.is_unchanged(ALL) and not first.is_unchanged(ALL)
    del first
    tensor[1, 50, 50] = 8
    assert not second.is_unchanged(ALL)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_another_process_writes_to_a_mapped_file(how, mode, tmp_path):
    path = tmp_path / "values"
    np.ones(SHAPE, np.float32).tofile(path)
    tensor = torch.from_numpy(np.memmap(path, np.float32, mode, shape=SHAPE))
    watch = Watch(tensor)
    assert watch.is_unchanged(ALL)
    write = "import os, sys; os.pwrite(os.open(sys.argv[1], os.O_WRONLY), b'new!', 100000)"
    subprocess.run([sys.executable, "-S", "-c", write, path], check=True)
    assert tensor.max() > 1 or tensor.min() < 1
    assert not watch.is_unchanged(ALL)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_the_watch_alone(has_pages):
    watch = Watch(torch.randn(SHAPE))
    if not (child := os.fork()):
        del watch
        os._exit(0)
    os.waitpid(child, 0)
    assert watch.is_unchanged(ALL)


def test_reading_large_weights_is_told(monkeypatch):
    monkeypatch.setattr(vkmoe._errors, "_told", set())
    with pytest.warns(vkmoe.Notice, match="freeze"):
        Watch(torch.zeros(1, 1024, 1024).share_memory_())
