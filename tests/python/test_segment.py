"""vkmoe.segment."""

import _thread
import os
import shutil

import numpy as np
import pytest
import torch
from families import FAMILIES, load_stock, prompts, worst_error
from small import CASES, tokens

import vkmoe

QWEN = CASES / "qwen2-moe/model"


def test_outputs_stay(tmp_path):
    seen = []
    made = vkmoe.segment(QWEN, tmp_path / "cut", factor=2, progress=lambda *at: seen.append(at))
    assert seen[-1] == (made.tensor_bytes,) * 2
    assert (made.after.experts, made.compensation) == (2 * made.before.experts, "down_weights")
    assert not made.changes_function and not made.needs_vkmoe
    x = np.resize(tokens(99), (3, made.before.hidden))
    before, after = (vkmoe.Layer.from_checkpoint(path, 0)(x) for path in (QWEN, made.model))
    assert np.linalg.norm(after - before) < 5e-3 * np.linalg.norm(before)


@pytest.mark.filterwarnings("ignore::vkmoe.Notice")
@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_agrees_or_refuses(tmp_path, saved, family):
    made = vkmoe.segment(saved(family), tmp_path, factor=4)
    if made.needs_vkmoe:
        with pytest.raises(RuntimeError, match="mismatch"):
            load_stock(made.model)
        return
    with torch.no_grad():
        before, after = (load_stock(path)(**prompts([40])) for path in (saved(family), made.model))
    assert worst_error(after.logits, before.logits) < 1e-5


def test_a_model_that_changed_while_open_is_refused(tmp_path):
    model = shutil.copytree(QWEN, tmp_path / "model")
    checkpoint = vkmoe.Checkpoint(model)
    checkpoint.read_router(0)
    [file] = model.glob("*.safetensors")
    os.truncate(file, 4096)
    for read in (
        lambda: checkpoint.read_router(0),
        lambda: vkmoe.Layer.from_checkpoint(checkpoint, 0),
        lambda: vkmoe.segment(checkpoint, tmp_path / "cut", factor=2),
    ):
        with pytest.raises(vkmoe.FileError, match=f"{file.name}: the file was cut short"):
            read()
    assert list(tmp_path.iterdir()) == [model]


def test_notes_are_warnings(tmp_path):
    checkpoint = vkmoe.Checkpoint(CASES / "deepseek-v3-negative-bias/model")
    with pytest.warns(vkmoe.Notice) as warned:
        made = vkmoe.segment(checkpoint, tmp_path, factor=2, shared=4)
    assert made.changes_function and tuple(str(each.message) for each in warned) == made.notes
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("progress", "raised"),
    [
        (lambda *_: _thread.interrupt_main(), KeyboardInterrupt),
        (lambda *_: 1 / 0, ZeroDivisionError),
    ],
)
def test_stopping_leaves_nothing(tmp_path, progress, raised):
    with pytest.raises(raised):
        vkmoe.segment(QWEN, tmp_path / "cut", factor=2, progress=progress)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(factor=1), "factor is 1"),
        (dict(factor=-2), "factor is -2"),
        (dict(factor=1009), "1009"),
        (dict(factor=2, shared=1), "shared"),
        (dict(factor=2, output=QWEN), "model"),
    ],
)
def test_refusal(tmp_path, options, message):
    with pytest.raises(vkmoe.Error, match=message):
        vkmoe.segment(QWEN, **dict(output=tmp_path / "cut") | options)
    assert not list(tmp_path.iterdir())
