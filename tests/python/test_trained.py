"""The layers of a trained model, on the tokens that really reach them, against PyTorch.

Cases are chosen by name, as in `--slow -k "layer07 and Q4_0"`, and `-s` shows their errors.
"""

import copy
from collections import defaultdict
from itertools import product

import gguf
import pytest
import torch
from families import load_stock, worst_error
from trained import GRANITE, TEXT, download
from transformers import AutoTokenizer

import vkmoe

LAYERS = 24
BOUND = 5e-3
DISABLED = {"default": [], "no_matrix": ["matrix"]}
# Layers 5 and 23 give the first token values above 1e4, and 21 has the most cancellation.
HARDEST = {(5, "default"), (21, "no_matrix"), (23, "no_matrix")}
# For each size of a batch, how many of the text's first tokens are run.
TOKENS = {1: 8, 4: 16, 512: 512}


@pytest.fixture(scope="module")
def folder():
    return download(GRANITE)


@pytest.fixture(scope="module")
def captured(folder):
    """Each layer's MoE block in stock transformers, and its input. The model runs in float32,
    since tokens in bfloat16 would be exact in f16."""
    model, found = load_stock(folder).model.requires_grad_(False), []
    for layer in model.layers:
        layer.block_sparse_moe.register_forward_pre_hook(
            lambda block, inputs: found.append((block, inputs[0][0]))
        )
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT.read_text("utf-8"))
    model(torch.tensor([ids[: max(TOKENS.values())]]), use_cache=False)
    assert [len(x) for _, x in found] == LAYERS * [max(TOKENS.values())]
    return found


@pytest.fixture(scope="module")
def devices():
    return {name: vkmoe.Device(disable=disabled) for name, disabled in DISABLED.items()}


@pytest.fixture(scope="module")
def errors():
    """Collects (plain error, vkmoe's measure, layer) by type, batch size and path."""
    found = defaultdict(list)
    yield found
    print("\nThe worst tokens of all cases:")
    for (kind, size, path), cases in sorted(found.items()):
        plain, _, layer = max(cases)
        measure = max(case[1] for case in cases)
        print(f"{kind} {size:3} {path:16} plain {plain:.1e} (layer {layer}), measure {measure:.1e}")


def quantise(block, kind, path):
    """Writes the block as a GGUF of one layer, and gives the block the weights as stored."""
    kind, experts = gguf.GGMLQuantizationType[kind], block.experts
    file = gguf.GGUFWriter(path, "granitemoe")
    file.add_block_count(1)
    file.add_embedding_length(experts.hidden_dim)
    file.add_expert_count(experts.num_experts)
    file.add_expert_used_count(block.router.top_k)
    file.add_tensor("blk.0.ffn_gate_inp.weight", block.router.weight.float().numpy())
    gate, up = experts.gate_up_proj.chunk(2, dim=1)
    for name, weights in ("gate", gate), ("up", up), ("down", experts.down_proj):
        stored = gguf.quantize(weights.float().numpy(), kind)
        file.add_tensor(f"blk.0.ffn_{name}_exps.weight", stored, raw_dtype=kind)
        weights.copy_(torch.from_numpy(gguf.dequantize(stored, kind)))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def expected_output(block, x, chosen):
    """PyTorch's output with vkmoe's experts, which must be PyTorch's own but for near ties."""
    best, _, logits = block.router(x)
    ours = logits.gather(1, chosen)
    # That is about what f32 can lose in a logit's sum.
    tie = 2**-20 * (x.abs() @ block.router.weight.abs().T).amax(1, keepdim=True)
    assert ((ours.sort().values - logits.gather(1, best).sort().values).abs() <= tie).all()
    return block.experts(x, chosen, ours.double().softmax(1))


CASES = [
    pytest.param(
        index,
        kind,
        kernels,
        id=f"layer{index:02}-{kind}-{kernels}",
        marks=[] if (index, kernels) in HARDEST else pytest.mark.slow,
    )
    for index, kind, kernels in product(range(LAYERS), ["BF16", "Q8_0", "Q4_0"], DISABLED)
]


@pytest.mark.parametrize(("index", "kind", "kernels"), CASES)
def test_layer(index, kind, kernels, folder, captured, devices, errors, tmp_path_factory):
    """vkmoe's measure never divides by less than the norm, so the plain error is the stricter."""
    block, x = captured[index]
    block, source = copy.deepcopy(block).double(), (folder, index)
    if kind != "BF16":
        source = tmp_path_factory.getbasetemp() / "trained.gguf", 0
        quantise(block, kind, source[0])
    layer = vkmoe.Layer.from_checkpoint(*source, device=devices[kernels])
    assert set(layer.description.formats) == {kind.lower()}

    failures = []
    for size, count in TOKENS.items():
        batches = x[:count].split(size)
        chosen = torch.cat([layer.route(batch)[0] for batch in batches]).long()
        expected = expected_output(block, x[:count].double(), chosen)
        plain = worst_error(torch.cat([layer(batch) for batch in batches]), expected)
        verdicts = [layer.verify(batch) for batch in batches]
        measure = max(verdict.error for verdict in verdicts)
        errors[kind, size, layer.path(size)].append((plain, measure, index))
        print(
            f"\n  {size:3} {layer.path(size):16} plain {plain:.1e}, measure {measure:.1e}", end=""
        )
        if not (plain <= BOUND and all(verdict.passed for verdict in verdicts)):
            failures.append((size, plain, verdicts))
    assert not failures
