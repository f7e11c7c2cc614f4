"""Routing experiments on the blocks of a transformers model."""

import copy

import pytest
import torch
from families import prompts

import vkmoe
import vkmoe.transformers
from vkmoe.transformers import blocks, capture, load


def test_capture_leaves_padding_out(saved):
    model, inputs = load(saved("deepseek_v3")), prompts([7, 3])
    padded = capture(model, **inputs)
    alone = capture(model, inputs["input_ids"][1:, -3:], layers=[2])
    assert (list(padded), list(alone)) == ([1, 2], [2])
    assert torch.allclose(padded[2].x[7:], alone[2].x, atol=1e-3)
    found = blocks(model)[2].layer.balance(padded[2].x, lengths=padded[2].lengths)
    assert (found.tokens, found.sequences) == (10, 2)
    assert not blocks(model)[2]._forward_pre_hooks


def test_forwards_take_a_blocks_options(saved):
    model, inputs = load(saved("deepseek_v3")), prompts([7, 7])
    block, own = blocks(model)[1], model(**inputs).logits
    block.balancing = {}
    assert torch.allclose(model(**inputs).logits, own, atol=1e-4)
    assert (block.balance.pairs, block.balance.sequences) == (28, 2)
    for name, value in dict(
        shared=False, switches=vkmoe.Switches(top_k=1), balancing={"capacity": 0.5}
    ).items():
        setattr(block, name, value)
        before, own = own, model(**inputs).logits
        assert not torch.allclose(own, before, atol=1e-2), name
    assert block.balance.pairs == 14 and block.balance.drops.dropped_pairs > 0


@pytest.mark.parametrize("family", ["deepseek_v3", "deepseek_v4"])
def test_balancing_leaves_padding_out(saved, family):
    model, inputs = load(saved(family)), prompts([7, 3])
    real, own = inputs["attention_mask"] != 0, model(**inputs).logits
    for block in blocks(model).values():
        block.balancing = {}
    assert torch.allclose(model(**inputs).logits[real], own[real], atol=1e-3)
    assert (block.balance.tokens, block.balance.sequences) == (10, 2)
    block(torch.ones(2, 7, 64))
    assert block.balance.tokens == 14
    model.generate(**inputs, max_new_tokens=2)
    assert block.balance.tokens == 2


def test_a_copy_never_changes_with_its_original(saved):
    model = load(saved("deepseek_v3"))
    layer, baseline, x = blocks(model)[1].layer, copy.deepcopy(model), torch.ones(4, 64)
    for change in (
        lambda: layer.set_bias(range(8)),
        lambda: layer.control(x),
        lambda: layer.balance(x, rate=0.1),
    ):
        with pytest.raises(vkmoe.UnsupportedError, match="deep copy"):
            change()
    del baseline
    layer.set_bias(range(8))
    assert layer.get_bias()[7] == 7


def test_a_bias_for_all_but_hash_layers(saved):
    found = blocks(load(saved("deepseek_v4"), selection_bias=True))
    assert [block.layer.description.selection_biased for block in found.values()] == [False, True]
    assert not blocks(load(saved("mixtral"), selection_bias=True))[0].layer.get_bias().any()


def test_refusals(saved, device):
    folder = saved("mixtral")
    with pytest.raises(vkmoe.ArgumentError, match="open already: give memory"):
        load(folder, device=device, memory="1G")
    with pytest.raises(vkmoe.ArgumentError, match=r"loads names \{5\}"):
        load(folder, loads={5: [1] * 8})
    with pytest.raises(vkmoe.ArgumentError, match="no MoeBlock"):
        blocks(torch.nn.Identity())
    with pytest.raises(vkmoe.ArgumentError, match=r"layers names \{5\}"):
        capture(load(folder), **prompts([2]), layers=[5])
    with pytest.raises(vkmoe.ArgumentError, match="must both be"):
        capture(load(folder), torch.tensor([1, 2]))
    if device.info.kind != "integrated":
        with pytest.raises(
            vkmoe.OutOfMemoryError, match=r"does not fit: .*the budget is 1\.00 KiB"
        ):
            load(folder, memory=1024)
