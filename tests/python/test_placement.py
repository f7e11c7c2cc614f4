"""Budgets, several devices, precision and tuning."""

import shutil
import warnings

import numpy as np
import pytest
from small import CASES, ROUTED, ROUTER, X, make, tokens

import vkmoe

QWEN = CASES / "qwen2-moe/model"


def open_device(copies=1, **options):
    return vkmoe.Device([vkmoe.default_device().info.index] * copies, disable="matrix", **options)


@pytest.fixture(scope="module")
def pair():
    index = vkmoe.default_device().info.index
    return vkmoe.Device(f"{index},{index}", disable="matrix")


@pytest.mark.parametrize("pinned", [True, False])
def test_budget(device, pinned):
    if device.info.kind == "integrated":
        pytest.skip("an integrated GPU ignores the budget")
    small = open_device(memory="25%", pinned=pinned)
    ids, weights = np.int32([[0, 1]]), np.float32([[1, 1]])
    layer = make(device=small, loads=[0, 0, 0, 5, 0, 0, 9, 0])
    assert np.flatnonzero(layer.seats().resident).tolist() == [3, 6]
    for _ in range(100):
        output = layer.experts(X[:1], ids, weights)
    assert np.allclose(output, make().experts(X[:1], ids, weights), atol=1e-5)
    assert np.flatnonzero(layer.seats().resident).tolist() == ([3, 6] if pinned else [0, 1])
    [counted], [fit] = small.counters(), small.fit()
    assert counted.hits + counted.misses == 200 and (counted.hits == 0) == pinned
    assert (fit.resident_experts, fit.experts, fit.host_bytes) == (2, 8, 3 * fit.resident_bytes)
    small.reset_counters()
    assert small.counters()[0].misses == 0


def test_several_devices(pair):
    homes = [0, 1, 1, 1, 1, 1, 1, 0]
    layer = make(device=pair, homes=homes)
    assert len(pair.members) == len(pair.room()) == 2
    assert layer.seats().member.tolist() == homes
    assert np.allclose(layer(X), make()(X), atol=1e-5)
    reached = np.take(homes, layer.route(X)[0]).any(1).sum()
    assert pair.counters()[1].tokens == reached
    assert [fit.experts for fit in pair.fit()] == [2, 6]
    member = make(device=pair, loads=np.int64([9, 9, 0, 0, 0, 0, 0, 0])).seats().member
    assert member[0] != member[1]
    assert np.allclose(layer.balance(X, output=True).output, layer(X), atol=1e-5)


def test_estimate(tmp_path):
    [whole] = vkmoe.estimate(QWEN).members
    budget = whole.fixed_bytes + whole.resident_bytes // 2
    small = open_device(memory=budget)
    if small.info.kind == "integrated":
        pytest.skip("an integrated GPU ignores the budget")
    layers = [
        vkmoe.Layer.from_checkpoint(QWEN, index, device=small)
        for index in vkmoe.Checkpoint(QWEN).moe_layers
    ]
    assert (
        small.fit() == small.estimate(QWEN).members == vkmoe.estimate(QWEN, memory=budget).members
    )
    assert sum(layer.seats().resident.sum() for layer in layers) == whole.experts // 2

    shutil.copy(QWEN / "config.json", tmp_path)
    refused = vkmoe.estimate(tmp_path, memory="1K", devices=2)
    assert not refused.fits and "the budget is 1.00 KiB" in refused.refusal
    assert sum(fit.experts for fit in refused.members) == whole.experts


def test_fast_precision():
    [model] = (CASES / "gguf-v3-q2_k-q3_k").glob("**/*.gguf")
    checkpoint = vkmoe.Checkpoint(model)
    fast = open_device(precision="fast")
    layer = vkmoe.Layer.from_checkpoint(checkpoint, checkpoint.moe_layers[0], device=fast)
    if "int8" not in layer.path(64):
        pytest.skip("the device has no int8 kernels")
    verdict = layer.verify(np.resize(tokens(999), (64, layer.description.hidden)))
    assert verdict.passed and 5e-3 < verdict.error < 5e-2


def test_verify_follows_the_layer_and_can_fail(tmp_path):
    model = shutil.copytree(QWEN, tmp_path / "model")
    layer = vkmoe.Layer.from_checkpoint(model, 0, selection_bias=True)
    shape = layer.description
    x = np.resize(tokens(99), (4, shape.hidden))
    layer.set_bias(np.arange(shape.experts))
    assert layer.verify(x, residual=True).passed
    for shard in model.glob("*.safetensors"):
        data = shard.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        shard.write_bytes(data[:start] + data[start + 64 :] + data[start : start + 64])
    assert not layer.verify(x).passed


def test_storage(tmp_path, monkeypatch):
    monkeypatch.setenv("VKMOE_CACHE", str(tmp_path))
    probe = open_device()
    stored = probe.tuning_path
    assert stored.parent == tmp_path and probe.tuned_layers == 0
    stored.write_text("{")
    with pytest.warns(vkmoe.Notice, match=f"ignoring .*{stored.name}"):
        open_device()
    with pytest.warns(vkmoe.Notice, match="absent"):
        open_device(tuning=tmp_path / "absent")
    with warnings.catch_warnings(action="error"):
        assert open_device(tuning=None).tuning_path is None


def test_falling_back_to_the_cpu_is_told_once(device, monkeypatch):
    monkeypatch.setattr(vkmoe._errors, "_told", set())
    monkeypatch.setattr(vkmoe._device, "_default", None)
    with warnings.catch_warnings(record=True, action="always") as told:
        vkmoe.Device(device.info.index), vkmoe.Device(device.info.name[:4])
        assert not told
        vkmoe.default_device(), vkmoe.Device()
    assert len(told) == (device.info.kind == "software")
    for each in told:
        assert (each.category, each.filename) == (vkmoe.Notice, __file__)
        assert f"vkmoe.Device({device.info.index})" in str(each.message)


@pytest.mark.parametrize("memory", [None, "25%"])
def test_a_layer_keeps_nothing_of_its_arrays(memory):
    routed, router = vkmoe.Experts(*(each.copy() for each in ROUTED[:3])), ROUTER.copy()
    layer = make(routed, router=router, device=open_device(memory=memory))
    for each in *routed[:3], router:
        each.fill(np.nan)
    assert np.allclose(layer(X), make()(X), atol=1e-4)


REFUSALS = {
    "neither a size": lambda _: open_device(memory="12"),
    "0% to 100%": lambda _: vkmoe.estimate(QWEN, memory="101%"),
    "memory is 0.25": lambda _: open_device(memory=0.25),
    "memory is -1": lambda _: open_device(memory=-1),
    "precision is 'half'": lambda _: open_device(precision="half"),
    "names 0 devices": lambda _: open_device(0),
    "names 65 devices": lambda _: open_device(65),
    "no such card": lambda _: vkmoe.Device([0, "no such card"]),
    "devices is 0": lambda _: vkmoe.estimate(QWEN, devices=0),
    "99": lambda _: vkmoe.estimate(QWEN, layers=[99]),
    "loads has shape (2,)": lambda pair: make(device=pair, loads=[1, 2]),
    "loads[0] is -1": lambda pair: make(device=pair, loads=[-1] * 8),
    "homes[0] is 2": lambda pair: make(device=pair, homes=[2] * 8),
    "homes holds -1": lambda pair: make(device=pair, homes=[-1] * 8),
    "selection_bias has shape": lambda _: vkmoe.Layer.from_checkpoint(QWEN, 0, selection_bias=[1]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(pair, message):
    with pytest.raises(vkmoe.Error) as raised:
        REFUSALS[message](pair)
    assert message in str(raised.value)
