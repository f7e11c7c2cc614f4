"""Writes a transformers model as a GGUF, with llama.cpp's names, keys and order of rows."""

import re

import gguf
import torch

ENDS = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
}
MODULES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "q_norm": "attn_q_norm",
    "k_norm": "attn_k_norm",
    "q_a_proj": "attn_q_a",
    "q_b_proj": "attn_q_b",
    "q_a_layernorm": "attn_q_a_norm",
    "kv_a_proj_with_mqa": "attn_kv_a_mqa",
    "kv_a_layernorm": "attn_kv_a_norm",
    "kv_b_proj": "attn_kv_b",
    "sinks": "attn_sinks",
    "gate": "ffn_gate_inp",
    "router": "ffn_gate_inp",
    "gate.e_score_correction": "exp_probs_b",
    "shared_expert_gate": "ffn_gate_inp_shexp",
    "experts.gate_up_proj": "ffn_gate_up_exps",
    "experts.down_proj": "ffn_down_exps",
} | {
    f"{owner}{part}_proj": f"ffn_{part}{suffix}"
    for owner, suffix in [("", ""), ("shared_expert.", "_shexp"), ("shared_experts.", "_shexp")]
    for part in ("gate", "up", "down")
}
KEYS = {
    "vocab_size": "vocab_size",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "num_hidden_layers": "block_count",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "q_lora_rank": "attention.q_lora_rank",
    "kv_lora_rank": "attention.kv_lora_rank",
    "sliding_window": "attention.sliding_window",
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
    "first_k_dense_replace": "leading_dense_block_count",
    "n_routed_experts": "expert_count",
    "num_experts": "expert_count",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "n_shared_experts": "expert_shared_count",
    "n_group": "expert_group_count",
    "topk_group": "expert_group_used_count",
    "routed_scaling_factor": "expert_weights_scale",
    "norm_topk_prob": "expert_weights_norm",
}
REORDERED = "llama", "deepseek", "granitemoe"
POST_NORMED = "glm4moe", "gpt-oss"


def name_of(source):
    stem, kind = re.fullmatch(r"(.*?)(?:[._](weight|bias))?", source).groups()
    found = re.fullmatch(
        r"model\.layers\.(\d+)\.(?:self_attn\.|mlp\.|block_sparse_moe\.)?(.*)", stem
    )
    return (
        f"blk.{found[1]}.{MODULES[found[2]]}.{kind or 'weight'}"
        if found
        else f"{ENDS[stem]}.weight"
    )


def views(model, architecture, split):
    """Each has its name in the GGUF, and shares its values with the model."""
    config = model.config
    for source, tensor in model.state_dict().items():
        name = name_of(source)
        if architecture in POST_NORMED:
            name = name.replace("ffn_norm", "post_attention_norm")
        if architecture == "gpt-oss" and name.endswith("_exps.weight"):
            tensor = tensor.mT
        if "gate_up" in name:
            is_woven = architecture == "gpt-oss"
            gate, up = (tensor[:, ::2], tensor[:, 1::2]) if is_woven else tensor.chunk(2, 1)
            yield name.replace("gate_up", "gate"), gate
            yield name.replace("gate_up", "up"), up
        elif "kv_b" in name and split:
            heads = tensor.unflatten(0, (config.num_attention_heads, -1))
            yield name.replace("kv_b", "k_b"), heads[:, : config.qk_nope_head_dim].mT
            yield name.replace("kv_b", "v_b"), heads[:, config.qk_nope_head_dim :]
        elif name != "output.weight" or not config.tie_word_embeddings:
            yield name, tensor.squeeze(0)


def attention_keys(model, split):
    config, rope = model.config, model.config.rope_parameters
    turned = 2 * len(model.model.rotary_emb.inv_freq)
    keys = {"rope.dimension_count": turned, "rope.freq_base": float(rope["rope_theta"])}
    if hasattr(config, "kv_lora_rank"):
        sizes = config.qk_head_dim, config.v_head_dim
    else:
        sizes = (model.model.layers[0].self_attn.head_dim,) * 2
    if split:
        keys |= {"attention.key_length_mla": sizes[0], "attention.value_length_mla": sizes[1]}
        keys["attention.head_count_kv"] = 1
        sizes = config.kv_lora_rank + turned, config.kv_lora_rank
    keys |= {"attention.key_length": sizes[0], "attention.value_length": sizes[1]}
    if rope["rope_type"] in ("linear", "yarn"):
        keys |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": rope["factor"]}
    if rope["rope_type"] == "yarn":
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if "mscale_all_dim" in rope:
        keys["rope.scaling.yarn_log_multiplier"] = rope["mscale_all_dim"] / 10
    return keys


def write_gguf(path, model, stated, architecture, kind="F32", split=False, add_text=None, **more):
    """Rounds the model's matrices to the type `kind`. `stated` has its config's keys, and `more`
    further keys of the GGUF. `split` stores the expansions of latent attention apart.
    `add_text` adds a vocabulary to the writer."""
    writer = gguf.GGUFWriter(path, architecture)
    if add_text:
        add_text(writer)
    else:
        writer.add_tokenizer_model("none")
    keys = {KEYS[key]: value or 0 for key, value in stated.items() if key in KEYS}
    for key, value in (keys | attention_keys(model, split) | more).items():
        types = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32}
        types.get(type(value), writer.add_string)(f"{architecture}.{key}", value)
    if model.config.rope_parameters["rope_type"] == "llama3":
        rotary = model.model.rotary_emb
        unscaled, _ = rotary.compute_default_rope_parameters(model.config)
        writer.add_tensor("rope_freqs.weight", (unscaled / rotary.inv_freq).numpy())
    for name, tensor in views(model, architecture, split):
        is_matrix = tensor.ndim > 1 and name.endswith("weight") and "gate_inp" not in name
        stored = gguf.GGMLQuantizationType[kind if is_matrix else "F32"]
        data = gguf.quantize(tensor.contiguous().numpy(), stored)
        tensor.copy_(torch.tensor(gguf.dequantize(data, stored)))
        if architecture in REORDERED and re.search(r"attn_[qk]\.", name):
            halves = data.reshape(-1, 2, len(model.model.rotary_emb.inv_freq), *data.shape[1:])
            data = halves.swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(name, data, raw_dtype=stored)
    finish(writer)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
