"""A small random model of each family, as a folder and as a GGUF, whose logits depend on every key.

Each case writes its files, and returns their path and the transformers model that they hold.
"""

import copy
import json
from functools import partial

import torch
from families import VOCABULARY, load_stock
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM
from whole_gguf import write_gguf

# Both the prompt and the decoding go past the window and the original context.
WINDOW, ORIGINAL, PROMPT, NEW = 12, 32, 40, 9

COMMON = dict(
    vocab_size=VOCABULARY,
    hidden_size=64,
    intermediate_size=32,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=4 * ORIGINAL,
    rms_norm_eps=0.1,
    rope_theta=100.0,
    bos_token_id=None,
    eos_token_id=None,
    pad_token_id=None,
)
YARN = dict(type="yarn", factor=4.0, original_max_position_embeddings=ORIGINAL)
LLAMA3 = dict(
    rope_type="llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=ORIGINAL,
)
PLAIN = dict(num_local_experts=8, num_experts_per_tok=2)
QWEN = dict(num_experts=8, num_experts_per_tok=2, moe_intermediate_size=32)
SHARED = dict(
    n_routed_experts=8,
    num_experts_per_tok=2,
    moe_intermediate_size=32,
    n_shared_experts=1,
    first_k_dense_replace=1,
    routed_scaling_factor=1.0,
)
BIASED = SHARED | dict(n_group=1, topk_group=1, norm_topk_prob=True, routed_scaling_factor=1.5)
GROUPS = dict(n_group=4, topk_group=2)
LATENT = dict(
    num_key_value_heads=4,
    kv_lora_rank=32,
    q_lora_rank=32,
    qk_rope_head_dim=16,
    qk_nope_head_dim=32,
    v_head_dim=16,
)
LITE = SHARED | LATENT | dict(q_lora_rank=None)
LITE["rope_scaling"] = YARN | dict(mscale=0.707, mscale_all_dim=0.707)
V3 = BIASED | GROUPS | LATENT | dict(rope_scaling=YARN | dict(mscale=1.0, mscale_all_dim=1.0))
V2 = SHARED | GROUPS | LATENT | dict(topk_method="group_limited_greedy", attention_bias=True)
V2["rope_scaling"] = YARN | dict(mscale=2.0, mscale_all_dim=0.5, beta_fast=2, beta_slow=0.5)
KIMI = V3 | dict(n_group=1, topk_group=1)
KIMI["rope_scaling"] = V3["rope_scaling"] | dict(beta_fast=1.0, beta_slow=1.0)
GLM = BIASED | dict(head_dim=16, attention_bias=True, use_qk_norm=True)
QWEN2 = QWEN | dict(shared_expert_intermediate_size=32)
QWEN3 = QWEN | dict(norm_topk_prob=True, rope_scaling=YARN)
SLIDING = dict(use_sliding_window=True, sliding_window=WINDOW)
GRANITE = PLAIN | dict(
    attention_multiplier=0.125,
    embedding_multiplier=1.5,
    residual_multiplier=0.5,
    logits_scaling=3.0,
    tie_word_embeddings=True,
)
GPT_OSS = PLAIN | dict(head_dim=16, sliding_window=WINDOW, rope_scaling=YARN)
LLAMA = dict(rope_scaling=LLAMA3, tie_word_embeddings=True)
LINEAR = dict(rope_scaling=dict(type="linear", factor=2.0))
# llama.cpp gives the norms within latent attention the model's epsilon, and transformers this one.
ONE_EPSILON = dict(rms_norm_eps=1e-6)


def construct(family, keys):
    """transformers has no DeepSeekMoE, which is Llama's attention with V2-Lite's block."""
    if family == "deepseek":
        model, other = construct("llama", keys), construct("deepseek_v2", keys | LATENT)
        for layer, source in zip(model.model.layers, other.model.layers, strict=True):
            layer.mlp = source.mlp
        return model
    known = "deepseek_v3" if family == "kimi_k2" else family
    config = AutoConfig.for_model(known, **copy.deepcopy(keys))
    return AutoModelForCausalLM.from_config(
        config, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )


def make_model(family, keys):
    model = construct(family, keys)
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if "norm" in name:
            tensor.uniform_(0.5, 1.5)
        elif "embed_tokens" in name or "sinks" in name:
            tensor.normal_()
        else:
            tensor.normal_(std=0.125 if tensor.ndim > 1 else 0.25)
    return model.eval()


def quantise_to_fp8(folder):
    """In blocks of 32 x 32, which end within a latent key's rows and within a head's expansion."""
    file = folder / "model.safetensors"
    decoded, stored = load_file(file), {}
    for name in [name for name in decoded if "_proj" in name]:
        rows, columns = decoded[name].shape
        scales = (1 + torch.rand(-(-rows // 32), columns // 32)) / 512
        spread = scales.repeat_interleave(32, 0).repeat_interleave(32, 1)[:rows]
        stored |= {
            name: (decoded[name] / spread).to(torch.float8_e4m3fn),
            f"{name}_scale_inv": scales,
        }
        decoded[name] = stored[name].float() * spread
    save_file(decoded, file)
    model = load_stock(folder)
    save_file(decoded | stored, file)
    return model, dict(quantization_config=dict(quant_method="fp8", weight_block_size=[32, 32]))


def as_folder(family, keys, folder, resaved=False, stored=torch.float32):
    """The config has only the given keys, as a released one would, unless it is `resaved`."""
    keys = COMMON | keys
    model, more = make_model(family, keys), {}
    model.to(torch.float32 if stored == "fp8" else stored).save_pretrained(folder)
    if stored == "fp8":
        model, more = quantise_to_fp8(folder)
    elif stored != torch.float32:
        model = load_stock(folder)
    if not resaved:
        (folder / "config.json").write_text(json.dumps(keys | more | dict(model_type=family)))
    return folder, model


def as_gguf(family, keys, architecture, folder, **options):
    keys = COMMON | keys
    model = make_model(family, keys)
    folder.mkdir(exist_ok=True)
    write_gguf(folder / "model.gguf", model, keys, architecture, **options)
    return folder / "model.gguf", model


SIGMOID = dict(expert_gating_func=2)
CASES = {
    "deepseek-moe": partial(as_folder, "deepseek", SHARED),
    "v2-lite": partial(as_folder, "deepseek_v2", LITE),
    "v2": partial(as_folder, "deepseek_v2", V2, resaved=True),
    "v3-fp8": partial(as_folder, "deepseek_v3", V3, stored="fp8"),
    "v3-halves": partial(as_folder, "deepseek_v3", V3 | dict(rope_interleave=False), resaved=True),
    "kimi-k2": partial(as_folder, "kimi_k2", KIMI),
    "glm-4.5": partial(as_folder, "glm4_moe", GLM),
    "glm-4.7-flash": partial(
        as_folder, "glm4_moe_lite", BIASED | LATENT, resaved=True, stored=torch.bfloat16
    ),
    "qwen2": partial(as_folder, "qwen2_moe", QWEN2 | SLIDING),
    "qwen3": partial(as_folder, "qwen3_moe", QWEN3 | SLIDING | dict(mlp_only_layers=[1])),
    "mixtral": partial(as_folder, "mixtral", PLAIN | dict(sliding_window=WINDOW), resaved=True),
    "olmoe": partial(as_folder, "olmoe", QWEN),
    "granite": partial(as_folder, "granitemoe", GRANITE),
    "gpt-oss": partial(
        as_folder, "gpt_oss", GPT_OSS | dict(rope_scaling=YARN | dict(truncate=False)), resaved=True
    ),
    "llama-3": partial(as_folder, "llama", LLAMA),
    "llama-biased": partial(as_folder, "llama", LINEAR | dict(attention_bias=True, mlp_bias=True)),
    "gguf-llama-3": partial(as_gguf, "llama", LLAMA, "llama", kind="Q8_0"),
    "gguf-mixtral": partial(as_gguf, "mixtral", PLAIN | LINEAR, "llama"),
    "gguf-deepseek-moe": partial(as_gguf, "deepseek", SHARED, "deepseek"),
    "gguf-v2-lite": partial(as_gguf, "deepseek_v2", LITE | ONE_EPSILON, "deepseek2", kind="Q8_0"),
    "gguf-v3": partial(
        as_gguf, "deepseek_v3", V3 | ONE_EPSILON, "deepseek2", kind="Q8_0", split=True, **SIGMOID
    ),
    "gguf-glm-4.7-flash": partial(
        as_gguf, "glm4_moe_lite", BIASED | LATENT | ONE_EPSILON, "deepseek2", split=True, **SIGMOID
    ),
    "gguf-glm-4.5": partial(as_gguf, "glm4_moe", GLM, "glm4moe"),
    "gguf-qwen2": partial(as_gguf, "qwen2_moe", QWEN2, "qwen2moe"),
    "gguf-qwen3": partial(as_gguf, "qwen3_moe", QWEN3, "qwen3moe"),
    "gguf-olmoe": partial(as_gguf, "olmoe", QWEN | dict(num_key_value_heads=4), "olmoe"),
    "gguf-granite": partial(as_gguf, "granitemoe", GRANITE, "granitemoe"),
    "gguf-gpt-oss": partial(as_gguf, "gpt_oss", GPT_OSS, "gpt-oss", expert_feed_forward_length=32),
}


class Ties(torch.overrides.TorchFunctionMode):
    """Finds whether any top-K is so close that rounding to f16 could change it."""

    found = False

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if function.__name__ == "topk" and (kept := result[0].shape[-1]) < arguments[0].shape[-1]:
            ranked = arguments[0].topk(kept + 1).values
            spread = (ranked[..., 0] - ranked[..., -1]).mean()
            self.found |= bool((ranked[..., -2] - ranked[..., -1] < 5e-3 * spread).any())
        return result


def choose_prompt(model):
    """One without near ties: another expert at one position would change all that follow it."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(200):
        ids = torch.randint(VOCABULARY, (1, PROMPT), generator=generator)
        with torch.no_grad(), Ties() as ties:
            model(ids)
        if not ties.found:
            return ids[0].tolist()
    raise AssertionError("every prompt has a near tie")


def errors(model, ids, logits):
    """The median and the ninth decile, over the positions, of the relative L2 error."""
    with torch.no_grad():
        expected = model(torch.as_tensor(ids).long()[None]).logits[0]
    assert logits.shape == expected.shape
    each = (logits - expected).norm(dim=-1) / expected.norm(dim=-1)
    return each.quantile(0.5).item(), each.quantile(0.9).item()
