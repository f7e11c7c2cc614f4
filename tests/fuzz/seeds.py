"""seeds.py FOLDER: writes valid inputs for each fuzz target, in the shorthand of fuzz.h."""

import json
import math
import struct
import sys
import tempfile
from pathlib import Path

from documents import cell, document, slowed
from files import write_gguf

EXPERTS = 4
BYTES = {"F64": 8, "I64": 8, "F32": 4, "I32": 4, "BF16": 2, "F16": 2}
PROJECTIONS, NUMBERED = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")
FP8 = {"quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [8, 32]}}
V3 = {"n_shared_experts": 1, "n_group": 2, "topk_group": 1, "routed_scaling_factor": 2.5}


def text(value):
    return json.dumps(value, separators=(",", ":")).encode()


def bundle(*parts):
    return b"\n=====\n".join(parts)


def safetensors(tensors):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, *shape) in tensors.items():
        start, end = end, end + BYTES.get(dtype, 1) * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    return b" " * 8 + text(header) + b"+%d+" % end


def weight(name, kind, *shape):
    *outer, rows, columns = shape
    runs = -(-columns // 32)
    if kind == "fp8":
        return {name: ("F8_E4M3", *shape), name + "_scale_inv": ("F32", *outer, rows // 8, runs)}
    if kind == "fp4":
        scales = name.removesuffix(".weight") + ".scale"
        return {name: ("I8", *outer, rows, columns // 2), scales: ("F8_E8M0", *outer, rows, runs)}
    if kind == "mxfp4":
        scales = "U8", *outer, rows, runs
        return {name + "_blocks": (*scales, 16), name + "_scales": scales}
    return {name: (kind, *shape)}


def folders():
    """Each has a name, a config and its tensors."""

    def mlp(owner, kind, names=PROJECTIONS):
        shapes = (width, hidden), (width, hidden), (hidden, width)
        parts = (weight(f"{owner}.{n}.weight", kind, *shape) for n, shape in zip(names, shapes))
        return {name: value for part in parts for name, value in part.items()}

    def apart(kind, names=PROJECTIONS):
        return router | mlp("experts.0", kind, names) | mlp("experts.1", kind, names)

    def fused(kind, gate_up="experts.gate_up_proj", down="experts.down_proj"):
        tensors = weight(gate_up, kind, experts, 2 * width, hidden)
        return tensors | weight(down, kind, experts, hidden, width)

    def model(name, family, tensors, prefixes=("model.layers.0.mlp.",), **keys):
        config = {
            "model_type": family,
            "num_hidden_layers": 1,
            "hidden_size": hidden,
            "moe_intermediate_size": width,
            "intermediate_size": width,
            "num_experts": experts,
            "num_experts_per_tok": 2,
            "n_shared_experts": 0,
            "first_k_dense_replace": 0,
        }
        named = {prefix + key: value for prefix in prefixes for key, value in tensors.items()}
        return name, config | keys, named

    def gpt_oss():
        return {
            "router.weight": ("F32", experts, hidden),
            "router.bias": ("F32", experts),
            "experts.gate_up_proj_bias": ("BF16", experts, 2 * width),
            "experts.down_proj_bias": ("BF16", experts, hidden),
        }

    hidden, width, experts = 4, 6, 2
    router = {"gate.weight": ("F32", experts, hidden)}
    yield model("v1", "deepseek", apart("F16") | mlp("shared_experts", "F16"), n_shared_experts=1)
    yield model(
        "mixtral", "mixtral", apart("BF16", NUMBERED), ["layers.0.block_sparse_moe."], dtype="half"
    )
    shared = mlp("shared_expert", "F32") | {"shared_expert_gate.weight": ("F32", 1, hidden)}
    qwen = {"shared_expert_intermediate_size": width, "mlp_only_layers": [3]}
    yield model("qwen2", "qwen2_moe", router | fused("F32") | shared, **qwen)
    granite = fused("F16", "input_linear.weight", "output_linear.weight")
    granite["router.layer.weight"] = "F16", experts, hidden
    yield model("granite", "granitemoe", granite, ["layers.0.block_sparse_moe."])
    transposed = {name: (t, e, c, r) for name, (t, e, r, c) in fused("BF16").items()}
    yield model("gpt-oss", "gpt_oss", gpt_oss() | transposed, swiglu_limit=math.inf)

    experts = EXPERTS
    router = {"gate.weight": ("BF16", experts, hidden)}
    bias = {"gate.e_score_correction_bias": ("F32", experts)}
    tensors = router | bias | fused("BF16") | mlp("shared_experts", "BF16")
    yield model("v3-draft", "deepseek_v3", tensors, ["layers.0.mlp.", "mtp.0.mlp."], **V3)
    name, config, tensors = model("nested", "kimi_k2", tensors, **V3, mlp_layer_types=["moe"])
    yield name, {"model_type": "other", "text_config": config}, tensors

    hidden, width, experts = 32, 192, 2
    router = {"gate.weight": ("F32", experts, hidden)}
    yield model("fp8", "qwen3_moe", router | fused("fp8"), **FP8)
    tensors = apart("fp8") | mlp("shared_experts", "fp8")
    yield model("fp8-apart", "deepseek_v2", tensors, n_shared_experts=1, **FP8)
    yield model("mxfp4", "gpt_oss", gpt_oss() | fused("mxfp4"))
    tensors = apart("fp4", NUMBERED) | {"gate.tid2eid": ("I64", 5, 2)}
    v4 = {"num_hash_layers": 1, "vocab_size": 5, "expert_dtype": "fp4", **FP8}
    yield model("v4", "deepseek_v4", tensors, ["layers.0.ffn."], **v4)

    # These are dense, so that they are accepted only as whole models.
    def whole(name, family, attention, **keys):
        tensors = {f"self_attn.{key}": value for key, value in attention.items()} | mlp(
            "mlp", "F16"
        )
        tensors |= {f"{at}_layernorm.weight": ("F16", hidden) for at in ("input", "post_attention")}
        keys |= {"vocab_size": 5, "num_attention_heads": 2, "tie_word_embeddings": True}
        name, config, tensors = model(name, family, tensors, ["model.layers.0."], **keys)
        tensors["model.embed_tokens.weight"] = "F16", 5, hidden
        return name, config, tensors | {"model.norm.weight": ("F16", hidden)}

    width = 8
    tensors = {f"{part}_proj.weight": ("BF16", hidden, hidden) for part in "qkvo"}
    tensors |= {f"{part}_proj.bias": ("BF16", hidden) for part in "qkvo"}
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    keys = {"num_experts": 0, "num_experts_per_tok": 0, "attention_bias": True, "sliding_window": 2}
    keys |= {"rope_parameters": rope, "layer_types": ["sliding_attention"]}
    yield whole("llama", "llama", tensors, **keys)
    rows = {"q_a_proj": 32, "q_b_proj": 32, "kv_a_proj_with_mqa": 40, "kv_b_proj": 48, "o_proj": 32}
    tensors = {f"{part}_a_layernorm.weight": ("F32", 32) for part in ("q", "kv")}
    for name, count in rows.items():
        tensors |= weight(f"{name}.weight", "fp8", count, 32)
    keys = {"q_lora_rank": 32, "kv_lora_rank": 32, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
    keys |= {"v_head_dim": 16, "rope_scaling": {"type": "yarn", "factor": 4, "mscale_all_dim": 1}}
    yield whole("latent", "deepseek_v2", tensors, first_k_dense_replace=1, **keys, **FP8)


def indexed(config, tensors):
    shards = {name: ("a", "b/c")[i % 2] for i, name in enumerate(tensors)}
    files = ({n: t for n, t in tensors.items() if shards[n] == shard} for shard in ("a", "b/c"))
    return bundle(text({"weight_map": shards}), text(config), *map(safetensors, files))


# By GGUF's id: the weights and the bytes of a block.
BLOCKS = {0: (1, 4), 1: (1, 2), 26: (1, 4), 2: (32, 18), 8: (32, 34), 39: (32, 17), 12: (256, 144)}
BLOCKS |= {14: (256, 210), 17: (256, 74)}


def gguf(keys, tensors):
    sized = {}
    for name, (kind, *shape) in tensors.items():
        weights, size = BLOCKS[kind]
        sized[name] = kind, shape[::-1], [bytes(-(-math.prod(shape) * size // weights // 32) * 32)]
    zeros = sum(len(data) for *_, [data] in sized.values())
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(Path(folder, "file"), keys, sized)
        return Path(folder, "file").read_bytes()[:-zeros] + b"+%d+" % zeros


def ggufs():
    def model(family, kind, hidden, width, more=None, down=None, gate_up=("gate", "up"), **keys):
        keys |= {"block_count": 1, "embedding_length": hidden, "expert_count": EXPERTS}
        keys |= {"expert_used_count": 2, "expert_feed_forward_length": width}
        tensors = {"ffn_gate_inp.weight": (0, EXPERTS, hidden), **(more or {})}
        for name in gate_up:
            tensors[f"ffn_{name}_exps.weight"] = kind, EXPERTS, 2 * width // len(gate_up), hidden
        tensors["ffn_down_exps.weight"] = down or kind, EXPERTS, hidden, width
        keys = {f"{family}.{key}": value for key, value in keys.items()}
        tensors = {f"blk.0.{name}": value for name, value in tensors.items()}
        return keys | {"general.architecture": family, "general.alignment": 32}, tensors

    shared = {f"ffn_{name}_shexp.weight": (0, 6, 4) for name in ("gate", "up")}
    shared["ffn_down_shexp.weight"] = 0, 4, 6
    yield "q4_0", gguf(*model("llama", 2, 32, 64, {"attn": (17, 256)}, down=8))
    yield "k-quants", gguf(*model("qwen3moe", 12, 256, 6, down=1, gate_up=["gate_up"]))
    yield "qwen2", gguf(*model("qwen2moe", 1, 4, 6, shared | {"ffn_gate_inp_shexp.weight": (0, 4)}))
    biases = {f"ffn_{name}_exps.bias": (0, EXPERTS, 64) for name in ("gate", "up", "down")}
    yield "gpt-oss", gguf(*model("gpt-oss", 39, 64, 64, biases | {"ffn_gate_inp.bias": (0, 4)}))
    table = {"ffn_gate_tid2eid.weight": (26, 5, 2)}
    yield "v4", gguf(*model("deepseek4", 0, 4, 6, table, hash_layer_count=1, swiglu_clamp_exp=7))
    groups = {"expert_gating_func": 2, "expert_group_count": 2, "expert_group_used_count": 1}
    keys, tensors = model("deepseek2", 0, 4, 6, shared | {"exp_probs_b.bias": (0, 4)}, **groups)
    yield "v3", gguf(keys, tensors)
    split = {"split.count": 2, "split.tensors.count": len(tensors)}
    first, second = (dict(list(tensors.items())[part::2]) for part in (0, 1))
    parts = gguf(keys | split | {"split.no": 0}, first), gguf(split | {"split.no": 1}, second)
    yield "split", bundle(*parts)

    # These are dense, so that they are accepted only as whole models.
    def whole(family, layer, ends, keys):
        layer |= {f"ffn_{name}": (2, 32, 32) for name in ("gate", "up", "down")}
        layer |= {"attn_norm": (0, 32), "ffn_norm": (0, 32), "attn_output": (8, 32, 32)}
        ends |= {"token_embd": (8, 5, 32), "output_norm": (0, 32)}
        ends |= {f"blk.0.{name}": value for name, value in layer.items()}
        keys |= {"attention.head_count": 2, "attention.layer_norm_rms_epsilon": 1}
        keys = model(family, 0, 32, 32, leading_dense_block_count=1, **keys)[0]
        return gguf(keys, {f"{name}.weight": value for name, value in ends.items()})

    layer = {f"attn_{part}": (1, 32, 32) for part in "qkv"}
    yield "llama", whole("llama", layer, {"rope_freqs": (0, 8), "output": (2, 5, 32)}, {})
    layer = {"attn_q": (1, 32, 32), "attn_kv_a_mqa": (1, 40, 32), "attn_kv_a_norm": (0, 32)}
    keys = {"attention.kv_lora_rank": 32, "rope.dimension_count": 8, "rope.scaling.type": "yarn"}
    keys |= {"rope.scaling.factor": 4, "rope.scaling.yarn_log_multiplier": 1, "context_length": 8}
    yield "latent", whole("deepseek2", layer | {"attn_kv_b": (2, 48, 32)}, {}, keys)
    layer |= {"attn_k_b": (1, 2, 32, 8), "attn_v_b": (8, 2, 16, 32)}
    yield "latent-apart", whole("deepseek2", layer, {}, keys)


def npy(version, size, fortran, shape):
    header = str({"descr": f"<f{size}", "fortran_order": fortran, "shape": shape}).encode()
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + b"?" * size * math.prod(shape)


def results():
    tag = "<q>'\"&\x1b模"
    odd = cell(4, count=3, shape=tag, type=tag, path=tag, passes_us={tag: 1}, settled=False)
    cells = cell(count=5), cell(32, count=3), odd
    device = {"name": tag, "driver": tag, "kind": "software"}
    first = document(*cells, device=device, disabled=[tag], settings=[tag], program=tag, tuning=tag)
    failed = document(cell(count=2, status="failed", note=tag), cell(2, count=2, status="skipped"))
    yield "one", text(document(cell(count=3)))
    yield "slower", text(first) + b"\n\xef\xbb\xbf" + text(slowed(first, 2))
    yield "failed", text(document(cell(count=3))) + text(failed)


def tunings():
    head = "vkmoe-tuning 1\ndevice 1 2 driver 3 4\n"
    yield "empty", f"{head}end\n".encode()
    knobs = "up_threads 512 down_threads 1024 select_apart 2 tile_strips 8 stage_columns 64"
    layers = "7168 2048 256 8 2048 q4_k", "128 256 64 2 0 f16", "2880 2880 32 4 0 mxfp4"
    for tiling in range(1, 7):
        layer = f"layer {layers[tiling % 3]} features 13 tiling {tiling}"
        yield str(tiling), f"{head}{layer} tile_tokens 128 few_tokens 8 {knobs}\nend\n".encode()


def seeds():
    """Each has a target, a name and its bytes."""
    for name, config, tensors in folders():
        yield "safetensors", name, bundle(safetensors(tensors), text(config))
        yield "config", name, text(config)
        yield "config", name + "-weights", bundle(text(config), safetensors(tensors))
        yield "index", name, indexed(config, tensors)
    tokens = {"input": ("BF16", 2, 3, 4), "token_ids": ("I64", 2, 3)}
    yield "safetensors", "tokens", safetensors(tokens)
    yield "safetensors", "lengths", safetensors(tokens | {"sequence_lengths": ("I32", 2)})
    yield "safetensors", "bias", safetensors({"selection_bias": ("F64", 4)})
    yield "npy", "1", npy(1, 4, False, (2, 4))
    yield "npy", "2", npy(2, 8, True, (2, 3, 4))
    yield "npy", "3", npy(3, 2, False, (4,))
    for target, made in ("gguf", ggufs()), ("results", results()), ("tuning", tunings()):
        yield from ((target, name, data) for name, data in made)


def write_seeds(folder):
    for target, name, data in seeds():
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / f"seed-{name}").write_bytes(data)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
