"""When `experts_implementation="vkmoe"` uploads, and what it refuses."""

import gc
import weakref

import pytest
import torch
from families import load_stock, prompts, worst_error

import vkmoe
import vkmoe.transformers

INPUTS = prompts([5])


@pytest.fixture
def model(saved):
    return load_stock(saved("mixtral"), "vkmoe")


def test_uploads_happen_once_and_end_with_the_model(saved, monkeypatch):
    layers, from_arrays = [], vkmoe.Layer.from_arrays

    def record(*args, **kwargs):
        layer = from_arrays(*args, **kwargs)
        layers.append(weakref.ref(layer))
        return layer

    monkeypatch.setattr(vkmoe.Layer, "from_arrays", record)
    with torch.inference_mode():
        model = load_stock(saved("mixtral"), "vkmoe")
        model(**INPUTS), model(**INPUTS)
        vkmoe.transformers.release(model)
        model(**INPUTS)
    assert [layer() is not None for layer in layers] == [False, False, True, True]
    del model
    gc.collect()
    assert not any(layer() for layer in layers)


def test_changed_weights_are_noticed(model, saved):
    stock = load_stock(saved("mixtral"))
    model(**INPUTS)
    for each in model, stock:
        first, second = (layer.mlp.experts for layer in each.model.layers)
        first.state_dict()["down_proj"].neg_()
        second.down_proj = torch.nn.Parameter(2 * second.down_proj.detach())
    assert worst_error(model(**INPUTS).logits, stock(**INPUTS).logits) < 5e-3


def test_the_routers_bookkeeping_works(model, saved):
    found, expected = (
        each(**INPUTS, output_router_logits=True) for each in (model, load_stock(saved("mixtral")))
    )
    assert found.aux_loss.item() == pytest.approx(expected.aux_loss.item(), rel=5e-3)
    assert worst_error(found.router_logits[1], expected.router_logits[1]) < 5e-3
    with pytest.raises(vkmoe.UnsupportedError, match="gradients"):
        found.logits.sum().backward()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("has_gate", False),
        ("is_concatenated", False),
        ("act_fn", torch.nn.GELU()),
        ("_apply_gate", torch.tanh),
        ("down_proj", torch.nn.Parameter(torch.zeros(8, 64, 32, dtype=torch.float8_e4m3fn))),
    ],
)
def test_other_experts_are_refused_by_name(model, name, value):
    setattr(model.model.layers[0].mlp.experts, name, value)
    with pytest.raises(vkmoe.UnsupportedError, match=f"MixtralExperts: .*{name}"):
        model(**INPUTS)
