"""Small random models of each family, of one size so that they share most kernels."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 96
COMMON = dict(
    vocab_size=VOCABULARY,
    hidden_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=4,
    num_experts_per_tok=2,
    pad_token_id=0,
    bos_token_id=1,
    eos_token_id=None,
)
PLAIN = dict(intermediate_size=32, num_local_experts=8)
QWEN = dict(intermediate_size=48, moe_intermediate_size=32, num_experts=8)
DEEPSEEK = dict(
    moe_intermediate_size=32, n_routed_experts=8, n_shared_experts=1, routed_scaling_factor=1.5
)
GROUPED = DEEPSEEK | dict(
    num_hidden_layers=3, first_k_dense_replace=1, intermediate_size=48, n_group=4, topk_group=2
)
LATENT = dict(
    kv_lora_rank=16, q_lora_rank=16, qk_rope_head_dim=8, qk_nope_head_dim=8, v_head_dim=16
)
FAMILIES = {
    "deepseek_v2": GROUPED | LATENT | dict(topk_method="group_limited_greedy"),
    "deepseek_v3": GROUPED | LATENT,
    "deepseek_v4": DEEPSEEK
    | dict(
        mlp_layer_types=["hash_moe", "moe"],
        swiglu_limit=1.0,
        num_key_value_heads=1,
        head_dim=32,
        q_lora_rank=16,
        o_groups=2,
        o_lora_rank=16,
        index_n_heads=2,
        index_head_dim=16,
        hc_sinkhorn_iters=2,
    ),
    "glm4_moe": GROUPED | dict(head_dim=16),
    "gpt_oss": PLAIN | dict(head_dim=16),
    "granitemoe": PLAIN | dict(residual_multiplier=0.5, logits_scaling=2.0),
    "mixtral": PLAIN,
    "olmoe": dict(intermediate_size=32, num_experts=8),
    "qwen2_moe": QWEN | dict(shared_expert_intermediate_size=32),
    "qwen3_moe": QWEN | dict(norm_topk_prob=True, num_hidden_layers=3, mlp_only_layers=[1]),
}


def make_config(family, **changes):
    return AutoConfig.for_model(family, **COMMON | FAMILIES[family] | changes)


def make_model(family, **changes):
    """The MoE blocks' weights are large enough for their output to decide the tokens."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(make_config(family, **changes), dtype=torch.float32)
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            tensor.copy_(torch.rand(VOCABULARY, 8).argsort()[:, :2])
        elif ".mlp." in name or "_moe." in name:
            tensor.normal_(std=0.125)
        elif "embed_tokens" in name:
            tensor.normal_()
    return model.eval()


def load_stock(folder, experts="eager", dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, experts_implementation=experts)


def prompts(lengths, seed=0):
    """Padded on the left."""
    longest = max(lengths)
    ids = torch.randint(
        2, VOCABULARY, (len(lengths), longest), generator=torch.Generator().manual_seed(seed)
    )
    mask = (torch.arange(longest) >= longest - torch.tensor(lengths)[:, None]).long()
    return {"input_ids": ids * mask, "attention_mask": mask}


def generate(model, inputs):
    """Greedy tokens, and the logits that chose each."""
    result = model.generate(
        **inputs,
        max_new_tokens=6,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return result.sequences, torch.stack(result.logits)


def worst_error(found, expected):
    """Relative L2, of the worst token."""
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()
