"""When `experts_implementation="vkmoe"` uploads, and what it refuses."""

import copy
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


def negated(experts, name):
    return experts.state_dict() | {name: -getattr(experts, name).detach()}


def set_one_value(experts, name):
    weight = getattr(experts, name).detach().numpy()
    weight.flat[weight.size // 2 + 5] = 50


def merge_lora(experts, name):
    weight = getattr(experts, name)
    weight.data += torch.ones(*weight.shape[:-1], 1) * torch.linspace(-0.1, 0.1, weight.shape[-1])


def replace_data(experts, name):
    getattr(experts, name).data = negated(experts, name)[name]


CHANGES = [
    merge_lora,
    replace_data,
    lambda experts, name: getattr(experts, name).data.copy_(negated(experts, name)[name]),
    lambda experts, name: experts.load_state_dict(negated(experts, name)),
    lambda experts, name: experts.load_state_dict(negated(experts, name), assign=True),
    set_one_value,
]
X = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))
EVERY_EXPERT = X, torch.arange(8).view(4, 2), torch.ones(4, 2)


def stock_output(experts, *inputs):
    return type(experts).forward.__wrapped__(experts, *inputs)


def check_follows(experts, before, inputs=EVERY_EXPERT):
    expected = stock_output(experts, *inputs)
    assert worst_error(before, expected) > 2e-2, "the change is too small to tell"
    found = experts(*inputs)
    assert worst_error(found, expected) < 5e-3
    return found


@pytest.fixture(params=["pages", "digests"])
def noticing(request, monkeypatch):
    """These experts are otherwise too small for their pages to be watched."""
    if request.param == "pages":
        monkeypatch.setattr(vkmoe.transformers._watch, "_LEAST_WATCHED_BYTES", 8192)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_every_change_of_a_weight_is_followed(saved, family, mode, noticing):
    with mode():
        experts = load_stock(saved(family), "vkmoe").model.layers[0].mlp.experts
        for name in experts.state_dict():
            original = {key: value.clone() for key, value in experts.state_dict().items()}
            experts.load_state_dict(copy.deepcopy(original), assign=True)
            output = experts(*EVERY_EXPERT)
            assert getattr(experts, name).is_inference() == (mode is torch.inference_mode)
            for change in CHANGES:
                change(experts, name)
                output = check_follows(experts, output)
            experts.load_state_dict(original)


@torch.no_grad()
def test_a_change_is_found_when_its_expert_is_first_chosen(model, noticing):
    experts = model.model.layers[0].mlp.experts
    view, before = experts.down_proj.detach().numpy(), experts(*EVERY_EXPERT)
    view[5, 30, 7] = 50
    experts(*(each[:1] for each in EVERY_EXPERT))
    check_follows(experts, before)


@torch.no_grad()
def test_rules_and_types_are_followed(saved):
    experts = load_stock(saved("gpt_oss"), "vkmoe").model.layers[0].mlp.experts
    before, experts.limit = experts(*EVERY_EXPERT), 0.5
    check_follows(experts, before)
    experts.requires_grad_(False).down_proj.data = experts.down_proj.data.view(torch.int32)
    with pytest.raises(vkmoe.UnsupportedError, match="int32"):
        experts(*EVERY_EXPERT)


@torch.no_grad()
def test_frozen_weights_are_not_looked_at(model, monkeypatch):
    experts = model.model.layers[0].mlp.experts
    output = experts(*EVERY_EXPERT)
    merge_lora(experts, "down_proj")
    with monkeypatch.context() as patch:
        patch.delattr(vkmoe._native, "digest")
        vkmoe.transformers.freeze(model)
        output = check_follows(experts, output)
        experts(*EVERY_EXPERT)
    vkmoe.transformers.release(model)
    experts(*EVERY_EXPERT)
    merge_lora(experts, "down_proj")
    check_follows(experts, output)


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
