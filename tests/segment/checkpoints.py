"""Small random Hugging Face folders in every layout, each with one MoE layer."""

import json
import math
import random
import struct

from files import write_safetensors

HIDDEN, WIDTH, EXPERTS, TOP_K, VOCABULARY = 64, 384, 4, 2, 5
BLOCK = 32
PROJECTIONS = ("gate_proj", "up_proj", "down_proj")
NUMBERED = ("w1", "w3", "w2")
FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [BLOCK, BLOCK]}}

# For each type, its size, and what becomes of an element's top byte to keep the numbers moderate.
TYPES = {
    "F32": (4, lambda byte: byte & 0x81 | 0x3C),
    "BF16": (2, lambda byte: byte & 0x81 | 0x3C),
    "F16": (2, lambda byte: byte & 0xAF),  # subnormals included
    "F8_E4M3": (1, lambda byte: byte & 0xBF),
    "F8_E8M0": (1, lambda byte: 120 + byte % 3),
    "U8": (1, lambda byte: byte),
    "BOOL": (1, lambda byte: byte & 1),
}
RANDOM = random.Random(0)


def tensor(dtype, *shape):
    size, top = TYPES[dtype]
    data = bytearray(RANDOM.randbytes(size * math.prod(shape)))
    data[size - 1 :: size] = data[size - 1 :: size].translate(bytes(map(top, range(256))))
    return dtype, list(shape), bytes(data)


def weight(name, kind, *shape):
    """`kind` is a float type, "fp4", "mxfp4", or "fp8:" and the type of its scales."""
    *outer, rows, columns = shape
    stem, runs = name.removesuffix(".weight"), columns // BLOCK
    if kind in TYPES:
        return {name: tensor(kind, *shape)}
    if kind.startswith("fp8:"):
        scales = tensor(kind[4:], *outer, rows // BLOCK, runs)
        return {name: tensor("F8_E4M3", *shape), name + "_scale_inv": scales}
    scales = tensor("F8_E8M0", *outer, rows, runs)
    if kind == "fp4":
        return {name: tensor("U8", *outer, rows, columns // 2), stem + ".scale": scales}
    blocks = tensor("U8", *outer, rows, runs, BLOCK // 2)
    return {name + "_blocks": blocks, name + "_scales": ("U8", *scales[1:])}


def mlp(owner, kind, names=PROJECTIONS):
    shapes = (WIDTH, HIDDEN), (WIDTH, HIDDEN), (HIDDEN, WIDTH)
    parts = (weight(f"{owner}.{name}.weight", kind, *shape) for name, shape in zip(names, shapes))
    return {name: value for part in parts for name, value in part.items()}


def apart(kind, names=PROJECTIONS, experts=EXPERTS):
    tensors = {"gate.weight": tensor("F32", experts, HIDDEN)}
    for expert in range(experts):
        tensors |= mlp(f"experts.{expert}", kind, names)
    return tensors


def fused(kind, router="gate.weight", gate_up="experts.gate_up_proj", down="experts.down_proj"):
    return (
        {router: tensor("F32", EXPERTS, HIDDEN)}
        | weight(gate_up, kind, EXPERTS, 2 * WIDTH, HIDDEN)
        | weight(down, kind, EXPERTS, HIDDEN, WIDTH)
    )


def gpt_oss(kind):
    tensors = fused(kind, "router.weight")
    for name in "experts.gate_up_proj", "experts.down_proj":
        if name in tensors:
            dtype, (count, rows, columns), data = tensors[name]
            tensors[name] = dtype, [count, columns, rows], data
    return tensors | {
        "router.bias": tensor("F32", EXPERTS),
        "experts.gate_up_proj_bias": tensor("BF16", EXPERTS, 2 * WIDTH),
        "experts.down_proj_bias": tensor("BF16", EXPERTS, HIDDEN),
    }


def under(prefix, tensors):
    return {prefix + name: value for name, value in tensors.items()}


def write_model(folder, family, tensors, prefix="model.layers.0.mlp.", shards=0, **keys):
    folder.mkdir()
    config = {
        "model_type": family,
        "num_hidden_layers": 1,
        "hidden_size": HIDDEN,
        "moe_intermediate_size": WIDTH,
        "intermediate_size": WIDTH,
        "n_routed_experts": EXPERTS,
        "num_experts_per_tok": TOP_K,
        "vocab_size": VOCABULARY,
        "n_shared_experts": 0,
        "first_k_dense_replace": 0,
        "num_hash_layers": 0,
        "n_group": 1,
        "routed_scaling_factor": 1.0,
    }
    (folder / "config.json").write_text(json.dumps(config | keys))
    items = list(under(prefix, tensors).items())
    if not shards:
        write_safetensors(folder / "model.safetensors", dict(items))
        return folder
    for shard in range(shards):
        write_safetensors(folder / f"{shard}.safetensors", dict(items[shard::shards]))
    files = {name: f"{i % shards}.safetensors" for i, (name, _) in enumerate(items)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def write_tokens(path, hidden=HIDDEN, count=8):
    values = struct.pack(
        f"<{count * hidden}f", *(RANDOM.gauss(0, 1) for _ in range(count * hidden))
    )
    write_safetensors(path, {"input": ("F32", [count, hidden], values)})
    return path


def read_tensors(folder):
    """As write_safetensors takes them. The data must have no gaps, as the format demands."""
    tensors = {}
    for path in folder.glob("*.safetensors"):
        data = path.read_bytes()
        start = at = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        header.pop("__metadata__", None)
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            begin, end = (start + offset for offset in entry["data_offsets"])
            assert begin == at and begin % TYPES.get(entry["dtype"], (1,))[0] == 0, name
            tensors[name], at = (entry["dtype"], entry["shape"], data[begin:end]), end
        assert at == len(data)
    return tensors
