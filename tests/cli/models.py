"""Writes checkpoints of random weights whose layer 1 follows DeepSeek-V2-Lite's rules."""

import array
import json
import math
import random
import struct
from typing import NamedTuple

from files import write_gguf, write_safetensors


class Shape(NamedTuple):
    hidden: int
    width: int
    experts: int
    top_k: int
    shared_experts: int


V2_LITE = Shape(2048, 1408, 64, 6, 2)
SMALL = Shape(64, 32, 8, 2, 1)


class Type(NamedTuple):
    gguf_id: int
    block_weights: int
    block_bytes: int
    scales: dict  # the f16 fields of a block by offset, for weights of about 0.02


TYPES = {
    "f32": Type(0, 1, 4, {}),
    "bf16": Type(30, 1, 2, {}),
    "q5_0": Type(6, 32, 22, {0: 2e-3}),
    "q8_0": Type(8, 32, 34, {0: 3e-4}),
    "q4_k": Type(12, 256, 144, {0: 8e-5, 2: 6e-4}),
    "q6_k": Type(14, 256, 210, {208: 1.5e-5}),
}


def random_matrices(type_name, weights, count, seed):
    """`count` different matrices, as windows onto one pool of random blocks."""
    kind = TYPES[type_name]
    size, step = kind.block_bytes, 37
    blocks = weights // kind.block_weights
    pool_blocks = blocks + count * step
    pool = bytearray(random.Random(seed).randbytes(pool_blocks * size))
    for offset, scale in kind.scales.items():
        pool[offset + 1 :: size] = struct.pack("<e", scale)[1:] * pool_blocks
    if not kind.scales:
        # The top byte keeps its sign, and puts the magnitude between 1/128 and 1/32.
        exponents = bytes(byte & 0x80 | 0x3C for byte in range(256))
        pool[size - 1 :: size] = pool[size - 1 :: size].translate(exponents)
    view = memoryview(pool)
    return [view[i * step * size : (i * step + blocks) * size] for i in range(count)]


def _matrix_shapes(hidden, width):
    return {"gate": [width, hidden], "up": [width, hidden], "down": [hidden, width]}


def write_config(folder, shape, **changes):
    config = {
        "model_type": "deepseek_v2",
        "num_hidden_layers": 2,
        "first_k_dense_replace": 1,
        "hidden_size": shape.hidden,
        "moe_intermediate_size": shape.width,
        "n_routed_experts": shape.experts,
        "num_experts_per_tok": shape.top_k,
        "n_shared_experts": shape.shared_experts,
        "hidden_act": "silu",
        "scoring_func": "softmax",
        "topk_method": "greedy",
        "norm_topk_prob": False,
        "torch_dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config | changes))


def write_folder(folder, shape):
    """In BF16. The file ends with the shared expert's down matrix."""
    write_config(folder, shape)
    [router] = random_matrices("bf16", shape.experts * shape.hidden, 1, "router")
    tensors = {"gate": ("BF16", [shape.experts, shape.hidden], router)}
    routed = [f"experts.{expert}" for expert in range(shape.experts)]
    shared_width = shape.shared_experts * shape.width
    for owners, width in (routed, shape.width), (["shared_experts"], shared_width):
        for part, sizes in _matrix_shapes(shape.hidden, width).items():
            matrices = random_matrices("bf16", width * shape.hidden, len(owners), owners[0] + part)
            for index, owner in enumerate(owners):
                tensors[f"{owner}.{part}_proj"] = ("BF16", sizes, matrices[index])
    named = {f"model.layers.1.mlp.{name}.weight": tensor for name, tensor in tensors.items()}
    write_safetensors(folder / "model.safetensors", named)


def write_q4_k_m(path, shape, routed_down, shared_down):
    """A GGUF with Q4_K gate and up matrices, and the named types for down."""
    keys = {
        "general.architecture": "deepseek2",
        "deepseek2.block_count": 2,
        "deepseek2.leading_dense_block_count": 1,
        "deepseek2.embedding_length": shape.hidden,
        "deepseek2.expert_feed_forward_length": shape.width,
        "deepseek2.expert_count": shape.experts,
        "deepseek2.expert_used_count": shape.top_k,
        "deepseek2.expert_shared_count": shape.shared_experts,
    }
    router = random_matrices("f32", shape.experts * shape.hidden, 1, "router")
    tensors = {"gate_inp": (TYPES["f32"].gguf_id, [shape.hidden, shape.experts], router)}
    for suffix, width, count, down in (
        ("exps", shape.width, shape.experts, routed_down),
        ("shexp", shape.shared_experts * shape.width, 1, shared_down),
    ):
        for part, sizes in _matrix_shapes(shape.hidden, width).items():
            type_name = down if part == "down" else "q4_k"
            matrices = random_matrices(type_name, width * shape.hidden, count, suffix + part)
            dimensions = sizes[::-1] + ([count] if suffix == "exps" else [])
            tensors[f"{part}_{suffix}"] = (TYPES[type_name].gguf_id, dimensions, matrices)
    write_gguf(path, keys, {f"blk.1.ffn_{name}.weight": value for name, value in tensors.items()})


VOCABULARY, TRAINED_CONTEXT = 96, 48
WHOLE = {
    "model_type": "deepseek",
    "vocab_size": VOCABULARY,
    "max_position_embeddings": TRAINED_CONTEXT,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 32,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "torch_dtype": "float32",
}


def write_whole(folder, without=None):
    """All of a DeepSeekMoE model of the SMALL shape, in F32. Returns its number of weights.

    It lacks the tensors that have `without` in their names.
    """
    hidden = SMALL.hidden
    shapes = {
        "lm_head": [VOCABULARY, hidden],
        "model.embed_tokens": [VOCABULARY, hidden],
        "model.norm": [hidden],
        "model.layers.1.mlp.gate": [SMALL.experts, hidden],
    }
    for layer in "model.layers.0", "model.layers.1":
        for norm in "input", "post_attention":
            shapes[f"{layer}.{norm}_layernorm"] = [hidden]
        for part, rows in ("q", hidden), ("k", hidden // 2), ("v", hidden // 2), ("o", hidden):
            shapes[f"{layer}.self_attn.{part}_proj"] = [rows, hidden]
    routed = [f"1.mlp.experts.{expert}" for expert in range(SMALL.experts)]
    for owner in "0.mlp", "1.mlp.shared_experts", *routed:
        for part, sizes in _matrix_shapes(hidden, SMALL.width).items():
            shapes[f"model.layers.{owner}.{part}_proj"] = sizes
    tensors = {}
    for name, sizes in shapes.items():
        draw, mean = random.Random(name).gauss, len(sizes) == 1
        values = array.array("f", (draw(mean, 0.2) for _ in range(math.prod(sizes))))
        if not (without and without in name):
            tensors[f"{name}.weight"] = ("F32", sizes, values.tobytes())
    write_config(folder, SMALL, **WHOLE)
    write_safetensors(folder / "model.safetensors", tensors)
    return sum(map(math.prod, shapes.values()))
