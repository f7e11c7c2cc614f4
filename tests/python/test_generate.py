"""Both routes generate what stock transformers does."""

import pytest
import torch
from families import FAMILIES, generate, load_stock, prompts, worst_error

import vkmoe
import vkmoe.transformers

PROMISED_ERROR = 5e-3


def clear_prompts(stock, lengths):
    """Prompts on which each best logit leads by more than the promised error."""
    for seed in range(100):
        inputs = prompts(lengths, seed)
        tokens, logits = generate(stock, inputs)
        best = logits.topk(2).values
        if (best[..., 0] - best[..., 1] > 2 * PROMISED_ERROR * logits.std(dim=-1)).all():
            return inputs, tokens, logits
    raise AssertionError("no prompt has a clear margin")


def check_generation(model, folder):
    stock = load_stock(folder)
    for lengths in [5], [14, 3, 9]:
        inputs, expected_tokens, expected_logits = clear_prompts(stock, lengths)
        tokens, logits = generate(model, inputs)
        error = worst_error(logits, expected_logits)
        print(f"logit error {error:.1e}")
        assert torch.equal(tokens, expected_tokens)
        assert 0 < error < PROMISED_ERROR

    # The comparison would notice routed experts that are 5% off.
    for name, tensor in stock.state_dict().items():
        if name.endswith(".experts.down_proj"):
            tensor *= 1.05
    assert worst_error(generate(stock, inputs)[1][0], expected_logits[0]) > PROMISED_ERROR


@pytest.mark.parametrize("family", FAMILIES)
def test_load(saved, family):
    model = vkmoe.transformers.load(saved(family))
    assert not [name for name, _ in model.named_parameters() if "expert" in name]
    check_generation(model, saved(family))


@pytest.mark.parametrize("family", FAMILIES)
def test_hook(saved, family):
    check_generation(load_stock(saved(family), "vkmoe"), saved(family))


def test_matrix_kernels(saved):
    model = vkmoe.transformers.load(saved("mixtral"), device=vkmoe.Device())
    if not model.model.layers[0].mlp.layer.path(3 * 14).startswith("matrix"):
        pytest.skip("the device or the build has no matrix kernels")
    check_generation(model, saved("mixtral"))


def test_a_quarter_of_the_experts_resident(saved, device):
    if device.info.kind == "integrated":
        pytest.skip("an integrated GPU ignores the budget")
    model = vkmoe.transformers.load(saved("deepseek_v3"), memory="25%", loads={1: range(8)})
    layer = vkmoe.transformers.blocks(model)[1].layer
    assert layer.seats().resident[7]
    check_generation(model, saved("deepseek_v3"))
    [fit], [counted] = layer.device.fit(), layer.device.counters()
    assert (fit.resident_experts, fit.experts) == (4, 16) and counted.misses > 0


def test_two_devices(saved, device):
    index = device.info.index
    model = vkmoe.transformers.load(saved("deepseek_v3"), device=[index, index], disable=["matrix"])
    check_generation(model, saved("deepseek_v3"))
    counted = vkmoe.transformers.blocks(model)[1].layer.device.counters()
    assert counted[0].tokens > 0 and counted[1].tokens > 0
