"""A whole model's loss, ablations and balance, against transformers."""

import copy

import numpy as np
import pytest
import torch
from test_model import load
from whole_models import CASES, choose_prompt

import vkmoe


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    path, stock = CASES["qwen2"](tmp_path_factory.mktemp("model"))
    return path, stock, choose_prompt(stock)


def stock_loss(stock, ids):
    with torch.no_grad():
        return stock(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()


def test_perplexity_is_taken_in_windows(case):
    path, stock, ids = case
    model = load(path)
    whole = model.perplexity(ids)
    assert whole.tokens == 39 and whole.loss == pytest.approx(stock_loss(stock, ids), rel=1e-3)
    assert whole.perplexity == pytest.approx(np.exp(whole.loss))
    cut = model.perplexity([*ids, *ids, 1], window=40)
    assert cut.tokens == 78 and cut.loss == pytest.approx(whole.loss)


def test_ablations_equal_a_changed_model(case):
    path, stock, ids = case
    model, changed = load(path), copy.deepcopy(stock)
    for layer in changed.model.layers:
        layer.mlp.gate.top_k = 8
        layer.mlp.shared_expert.down_proj.weight.data.zero_()
    before = model.perplexity(ids).loss
    first, last = model.ablate(ids, sweeps={"no-shared": [6]}).rows
    assert (first.sweep, first.loss) == ("none", pytest.approx(before))
    assert (last.switches, last.shared) == (vkmoe.Switches(top_k=8), False)
    assert last.loss == pytest.approx(stock_loss(changed, ids), rel=1e-3) != before
    assert model.perplexity(ids).loss == pytest.approx(before)


@pytest.mark.parametrize("options", [{}, {"device": [0, 0], "memory": "25%"}])
def test_balance_counts_the_routing_of_transformers(case, options):
    path, stock, ids = case
    if options:
        options = options | {"device": [vkmoe.default_device().info.index] * 2}
    model, inputs = load(path, **options), []
    hooks = [
        layer.mlp.register_forward_pre_hook(lambda _, x: inputs.append(x[0][0].numpy()))
        for layer in stock.model.layers
    ]
    with torch.no_grad():
        scores = stock(torch.tensor([ids]), output_router_logits=True).router_logits
    for hook in hooks:
        hook.remove()
    reply = [token.id for token in model.generate(ids, max_tokens=3, text=False)]
    for index, x in model.capture(ids).items():
        np.testing.assert_allclose(x, inputs[index], atol=2e-2)
    found = model.balance([*ids, *ids], window=40)
    assert list(found) == [0, 1]
    for index, balance in found.items():
        loads = np.bincount(scores[index].topk(2).indices.flatten(), minlength=8)
        assert balance.sequences == 2 and balance.expert_loads.tolist() == (2 * loads).tolist()
    assert model.balance(ids, layers=[1])[1].expert_loads.tolist() == loads.tolist()
    assert [token.id for token in model.generate(ids, max_tokens=3, text=False)] == reply


def test_a_dense_model_has_no_routing(tmp_path):
    model = load(CASES["llama-3"](tmp_path)[0])
    for call in model.balance, model.ablate, lambda _: model.switch(vkmoe.Switches(top_k=1)):
        with pytest.raises(vkmoe.UnsupportedError, match="dense model"):
            call([1, 2])
