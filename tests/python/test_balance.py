"""Statistics, capacity, the bias, switches and ablations, against numpy."""

import numpy as np
import pytest
import torch
from balance_oracle import best_of, losses
from small import CASES, ROUTER, X, make, scores_of, tokens

import vkmoe
from vkmoe import Switches

LOSSES = ["expert_loss", "device_loss", "communication_loss", "sequence_loss"]
MANY = tokens(600)
SCORES = scores_of(MANY)
CHOSEN = best_of(SCORES, 2)


@pytest.fixture(scope="module")
def layer():
    return make()


@pytest.fixture
def biased():
    return make(selection_bias=True)


def losses_of(found):
    return [getattr(found, name) for name in LOSSES]


@pytest.mark.parametrize(
    ("x", "given", "lengths"),
    [
        (MANY, [400, 1, 0, 33, 166], [400, 1, 0, 33, 166]),
        (torch.from_numpy(MANY), torch.tensor([599, 1]), [599, 1]),
        (MANY.reshape(2, 3, 100, 64), None, [100] * 6),
        (np.asfortranarray(MANY), None, [600]),
    ],
)
def test_statistics(layer, x, given, lengths):
    found = layer.balance(x, lengths=given, devices=4)
    assert losses_of(found) == pytest.approx(losses(SCORES, CHOSEN, lengths, 2, 4, 2), rel=2e-6)
    assert found.expert_loads.tolist() == CHOSEN.sum(0).tolist()
    assert found.device_tokens.tolist() == CHOSEN.reshape(-1, 4, 2).any(2).sum(0).tolist()
    assert found.max_violation == pytest.approx(CHOSEN.sum(0).max() / 150 - 1, abs=1e-6)
    assert (found.tokens, found.sequences) == (600, np.count_nonzero(lengths))
    assert np.array_equal(found.expert_ids, layer.route(x)[0])
    assert found.drops is None and found.output is None


def test_parameters_may_change_between_calls(layer):
    ones = vkmoe.Coefficients(expert=1, device=1, communication=1, sequence=1)
    found = layer.balance(MANY, devices=4, devices_kept=1, coefficients=ones)
    wanted = losses(SCORES, CHOSEN, [600], 2, 4, 1) / [0.003, 0.05, 0.02, 0.0001]
    assert losses_of(found) == pytest.approx(wanted, rel=2e-6)
    assert layer.balance(MANY[:0].reshape(3, 0, 64), devices=4).pairs == 0


@pytest.mark.parametrize(("per", "holders"), [("expert", 8), ("device", 4)])
def test_capacity(layer, per, holders):
    found = layer.balance(MANY, devices=4, capacity=0.75, capacity_per=per, output=True)
    limit = int(np.ceil(0.75 * 1200 / holders))
    ids, weights = layer.route(MANY)
    kept = np.zeros(ids.shape, bool)
    for holder in range(holders):
        its = ids // (8 // holders) == holder
        kept |= its & (weights >= np.sort(weights[its])[-limit:][0])
    assert np.array_equal(found.expert_ids, np.where(kept, ids, -1))
    assert (found.drops.capacity, found.drops.dropped_pairs) == (limit, (~kept).sum())
    assert found.drops.dropped_by_holder.sum() == (~kept).sum() > 0
    assert np.allclose(found.output, layer.experts(MANY, ids, weights * kept), atol=1e-5)


def test_output_has_the_inputs_kind(layer):
    x = torch.from_numpy(X).bfloat16().reshape(2, 3, 64)
    found = layer.balance(x, devices=4, output=True, residual=True, shared=False)
    assert found.output.dtype is torch.bfloat16
    assert torch.allclose(found.output, layer(x, residual=True, shared=False), atol=0.02)


def test_controller(biased):
    x = tokens(5 * 4096) + 3 * (ROUTER[0] + ROUTER[1] / 2) / np.linalg.norm(ROUTER[0])
    seen = []
    violations = biased.control(
        x[4096:], steps=100, rate=0.01, step_tokens=4096, progress=lambda *at: seen.append(at)
    )
    assert violations.shape == (100,) and violations[0] > 2
    assert len(seen) > 1 and seen[-1] == (100, 100)
    after = biased.balance(x[:4096])
    assert after.max_violation < 0.2
    scores = np.take_along_axis(scores_of(x[:4096]), after.expert_ids, 1)
    assert np.allclose(after.expert_weights, scores, atol=1e-5)


def test_steps_go_round_the_tokens(biased):
    """More steps than one native call takes."""
    bias = np.zeros(8, np.float32)
    for step in range(260):
        loads = best_of(SCORES[step % 3 * 199 :][:199] + bias, 2).sum(0)
        bias += np.sign(loads.mean() - loads) / 256
    biased.control(MANY, steps=260, rate=1 / 256, step_tokens=199)
    assert np.array_equal(biased.get_bias(), bias)
    loads = biased.balance(MANY, rate=0.5).expert_loads
    assert np.array_equal(biased.get_bias(), bias + np.sign(150 - loads) / 2)


def test_bias_files(layer, biased, tmp_path):
    assert not biased.get_bias().any() and np.array_equal(biased(X), layer(X))
    bias = [0, 0, 0, 2, 0, 0, 1, 0]
    biased.set_bias(bias)
    assert biased.route(X)[0].tolist() == [[3, 6]] * 6
    for _ in range(2):
        biased.save_bias(tmp_path / "bias")
    np.save(tmp_path / "other.npy", np.arange(8.0))
    biased.load_bias(tmp_path / "other.npy")
    assert biased.get_bias().tolist() == list(range(8))
    biased.load_bias(tmp_path / "bias")
    assert biased.get_bias().tolist() == bias

    (tmp_path / "notes").write_text("precious")
    with pytest.raises(vkmoe.FileError, match=r"will not replace .*, which is not a bias"):
        biased.save_bias(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "precious"


def test_switches_and_ablation(layer):
    masked = Switches(masked=1)
    assert np.array_equal(layer.route(X, switches=masked)[0], np.argsort(-scores_of(X))[:, 1:3])
    three = Switches(top_k=3)
    ids, weights = layer.route(X, switches=three)
    assert np.array_equal(ids, np.argsort(-scores_of(X))[:, :3])
    assert np.allclose(layer(X, switches=three), layer.experts(X, ids, weights, switches=three))

    seen, own = [], layer(X)
    sweeps = {"mask": [1], "no-shared": None, "devices": [1]}
    found = layer.ablate(
        X, sweeps=sweeps, devices=4, samples=1, progress=lambda *at: seen.append(at)
    )
    assert [(row.sweep, row.switches, row.shared) for row in found.rows] == [
        ("none", Switches(), True),
        ("mask", masked, True),
        ("no-shared", Switches(top_k=2), False),
        ("no-shared", three, False),
        ("devices", Switches(devices=4, devices_kept=1), True),
    ]
    for row in found.rows:
        change = layer(X, switches=row.switches, shared=row.shared) - own
        assert row.change == pytest.approx(np.linalg.norm(change) / np.linalg.norm(own), rel=1e-4)
        assert row.seconds > 0
    assert found.rows[1].experts_kept == 0.5 and seen[-1] == (10, 10)


def test_hash_layer():
    layer = vkmoe.Layer.from_checkpoint(CASES / "deepseek-v4-fp4-hash/model", 0)
    x, ids = np.ones((3, layer.description.hidden), np.float32), np.arange(3)
    found = layer.ablate(x, ids, samples=0)
    assert found.skipped.keys() == {"mask", "top-k", "devices"}
    assert [(row.sweep, row.seconds) for row in found.rows] == [("none", None), ("no-shared", None)]
    assert layer.verify(x, ids).passed
    with pytest.raises(vkmoe.ArgumentError, match="hash layer"):
        layer.control(x)


REFUSALS = {
    "add up to 5, but there are 6": lambda it: it.balance(X, lengths=[2, 3]),
    "lengths holds -1": lambda it: it.balance(X, lengths=[7, -1]),
    "must hold integers": lambda it: it.balance(X, lengths=[6.0]),
    "lengths is empty": lambda it: it.balance(X, lengths=[]),
    "must divide the 8 experts": lambda it: it.balance(X, devices=3),
    "devices is 0": lambda it: it.balance(X, devices=0),
    "capacity is 0": lambda it: it.balance(X, capacity=0),
    "capacity is nan": lambda it: it.balance(X, capacity=np.nan),
    "capacity_per is 'gpu'": lambda it: it.balance(X, capacity=1, capacity_per="gpu"),
    "goes with a capacity": lambda it: it.balance(X, capacity_per="device"),
    "needs devices=": lambda it: it.balance(X, capacity=1, capacity_per="device"),
    "expert coefficient is 0": lambda it: it.balance(X, coefficients=vkmoe.Coefficients(expert=0)),
    "must be a vkmoe.Coefficients": lambda it: it.balance(X, coefficients=[1, 1, 1, 1]),
    "rate is -1": lambda it: it.balance(X, rate=-1),
    "x has shape": lambda it: it.balance(X[:, 1:]),
    "rate is 0": lambda it: it.control(X, rate=0),
    "steps is -1": lambda it: it.control(X, steps=-1),
    "only 6 tokens": lambda it: it.control(X, step_tokens=7),
    "x has no tokens": lambda it: it.control(X[:0]),
    "the layer has 8 experts": lambda it: it.set_bias(np.zeros(7)),
    "expert 0 is inf": lambda it: it.set_bias(np.full(8, 1e300)),
    "must hold numbers": lambda it: it.set_bias(list("abcdefgh")),
    "not as .npy": lambda it: it.save_bias("bias.npy"),
    "absent-bias": lambda it: it.load_bias("absent-bias"),
    "selection_bias=True": lambda _: make().get_bias(),
    "no selection bias: load": lambda _: make().balance(X, rate=0.1),
    "top_k is 0": lambda _: Switches(top_k=0),
    "from 1 to 256": lambda _: Switches(top_k=2**31),
    "only 8 experts": lambda it: it(X, switches=Switches(masked=7)),
    "devices_kept is 0": lambda it: it.route(X, switches=Switches(devices=4)),
    "must be a vkmoe.Switches": lambda it: it(X, switches={"top_k": 1}),
    "sweeps names {'topk'}": lambda it: it.ablate(X, sweeps="topk"),
    "top_k is 9": lambda it: it.ablate(X, sweeps={"top-k": [9]}),
    "at least one token": lambda it: it.ablate(X[:0]),
    "samples is 99999": lambda it: it.ablate(X, samples=99999),
    "needs from_checkpoint": lambda it: it.verify(X),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(biased, message):
    with pytest.raises(vkmoe.Error) as raised:
        REFUSALS[message](biased)
    assert message in str(raised.value)
    assert not biased.get_bias().any()
