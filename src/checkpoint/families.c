#include "checkpoint/families.h"

#include "util/text.h"

#include <string.h>

#define PROJECTIONS(at)                                                                            \
    { .gate = at "gate_proj.weight", .up = at "up_proj.weight", .down = at "down_proj.weight" }
#define NUMBERED(at)                                                                               \
    { .gate = at "w1.weight", .up = at "w3.weight", .down = at "w2.weight" }
#define FUSED                                                                                      \
    { .gate_up = "experts.gate_up_proj", .down = "experts.down_proj", .stacked = true }

static const vkmoe_layout standard = {
    .block = "layers.#.mlp.",
    .owned = {""},
    .router = "gate.weight",
    .selection_bias = "gate.e_score_correction_bias",
    .hash_table = "gate.tid2eid",
    .routed = {PROJECTIONS("experts.#."), FUSED},
    .shared = PROJECTIONS("shared_experts."),
};

static const vkmoe_layout qwen2 = {
    .block = "layers.#.mlp.",
    .owned = {""},
    .router = "gate.weight",
    .shared_gate = "shared_expert_gate.weight",
    .routed = {PROJECTIONS("experts.#."), FUSED},
    .shared = PROJECTIONS("shared_expert."),
};

static const vkmoe_layout mixtral = {
    .block = "layers.#.block_sparse_moe.",
    .owned = {""},
    .router = "gate.weight",
    .routed = {NUMBERED("experts.#."), FUSED},
};

static const vkmoe_layout granite = {
    .block = "layers.#.",
    .owned = {"block_sparse_moe.", "shared_mlp."},
    .router = "block_sparse_moe.router.layer.weight",
    .routed = {{.gate_up = "block_sparse_moe.input_linear.weight",
                .down = "block_sparse_moe.output_linear.weight",
                .stacked = true}},
};

static const vkmoe_layout granite_resaved = {
    .block = "layers.#.",
    .owned = {"block_sparse_moe.", "shared_mlp."},
    .router = "block_sparse_moe.router.weight",
    .routed = {{.gate_up = "block_sparse_moe.experts.gate_up_proj",
                .down = "block_sparse_moe.experts.down_proj",
                .stacked = true}},
};

static const vkmoe_layout v4 = {
    .block = "layers.#.ffn.",
    .owned = {""},
    .router = "gate.weight",
    .selection_bias = "gate.bias",
    .image_bias = "gate.bias_vl",
    .hash_table = "gate.tid2eid",
    .routed = {NUMBERED("experts.#."), FUSED},
    .shared = NUMBERED("shared_experts."),
};

static const vkmoe_layout gpt_oss = {
    .block = "layers.#.mlp.",
    .owned = {""},
    .router = "router.weight",
    .router_bias = "router.bias",
    .routed = {FUSED},
    .interleaved = true,
};

static const vkmoe_layout gguf = {
    .block = "blk.#.",
    .owned = {"ffn_", "exp_"},
    .foreign = "ffn_norm.weight",
    .router = "ffn_gate_inp.weight",
    .router_bias = "ffn_gate_inp.bias",
    .selection_bias = "exp_probs_b.bias",
    .image_bias = "exp_probs_b_vl.bias",
    .hash_table = "ffn_gate_tid2eid.weight",
    .shared_gate = "ffn_gate_inp_shexp.weight",
    .routed = {{.gate = "ffn_gate_exps.weight",
                .up = "ffn_up_exps.weight",
                .down = "ffn_down_exps.weight",
                .stacked = true},
               {.gate_up = "ffn_gate_up_exps.weight",
                .down = "ffn_down_exps.weight",
                .stacked = true},
               /* The first Mixtral files. */
               {.gate = "ffn_gate.#.weight", .up = "ffn_up.#.weight", .down = "ffn_down.#.weight"}},
    .shared = {.gate = "ffn_gate_shexp.weight",
               .up = "ffn_up_shexp.weight",
               .down = "ffn_down_shexp.weight"},
    .measured = true,
};

#define SOFTMAX VKMOE_SCORING_SOFTMAX
#define SIGMOID VKMOE_SCORING_SIGMOID
#define SOFTPLUS VKMOE_SCORING_SQRT_SOFTPLUS

enum {
    V1 = VKMOE_FAMILY_ROUTING_KEYS | VKMOE_FAMILY_SHARED,
    V2 = V1 | VKMOE_FAMILY_GROUPS,
    V3 = V2 | VKMOE_FAMILY_SELECTION_BIAS,
    V4 = V1 | VKMOE_FAMILY_SELECTION_BIAS | VKMOE_FAMILY_HASH | VKMOE_FAMILY_CLAMP_KEYS,
    V2_OR_V3 = V2 | VKMOE_FAMILY_LOST_GROUPS,
    PLAIN = VKMOE_FAMILY_PLAIN_WIDTH,
    OSS = VKMOE_FAMILY_GPT_OSS | VKMOE_FAMILY_CLAMP_KEYS | PLAIN,
};

/* Where implementations disagree, these rows follow transformers. */
static const vkmoe_family by_model_type[] = {
    {"deepseek", {&standard}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, V1},
    {"deepseek_v2", {&standard}, SOFTMAX, VKMOE_NORM_NEVER, 0, V2},
    {"deepseek_v3", {&standard}, SIGMOID, VKMOE_NORM_IF_KEY, 0, V3},
    {"deepseek_v32", {&standard}, SIGMOID, VKMOE_NORM_IF_KEY, 0, V3},
    {"deepseek_v4", {&v4, &standard}, SOFTPLUS, VKMOE_NORM_ALWAYS, 0, V4},
    {"deepseek_v41", {&v4, &standard}, SOFTPLUS, VKMOE_NORM_ALWAYS, 0, V4},
    {"deepseek_v41_text", {&v4, &standard}, SOFTPLUS, VKMOE_NORM_ALWAYS, 0, V4},
    {"kimi_k2", {&standard}, SIGMOID, VKMOE_NORM_IF_KEY, 0, V3},
    {"glm4_moe", {&standard}, SIGMOID, VKMOE_NORM_IF_KEY, 0, V3},
    {"qwen2_moe", {&qwen2}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, VKMOE_FAMILY_SHARED_GATE},
    {"qwen3_moe", {&standard}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, 0},
    {"olmoe", {&standard}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, PLAIN},
    {"mixtral", {&mixtral, &standard}, SOFTMAX, VKMOE_NORM_ALWAYS, 0, PLAIN},
    {"granitemoe", {&granite, &granite_resaved}, SOFTMAX, VKMOE_NORM_ALWAYS, 0, PLAIN},
    {"gpt_oss", {&gpt_oss}, SOFTMAX, VKMOE_NORM_ALWAYS, 7, OSS},
    {0},
};

/* These follow llama.cpp, which defines what its keys mean. */
static const vkmoe_family by_architecture[] = {
    {"deepseek", {&gguf}, SOFTMAX, VKMOE_NORM_NEVER, 0, V1},
    {"deepseek2", {&gguf}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, V2_OR_V3},
    {"deepseek32", {&gguf}, SOFTMAX, VKMOE_NORM_IF_KEY, 0, V2_OR_V3},
    {"deepseek4", {&gguf}, SOFTPLUS, VKMOE_NORM_IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS},
    {"deepseek41", {&gguf}, SOFTPLUS, VKMOE_NORM_IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS},
    {"glm4moe", {&gguf}, SIGMOID, VKMOE_NORM_IF_KEY, 0, V3},
    {"qwen2moe", {&gguf}, SOFTMAX, VKMOE_NORM_NEVER, 0, VKMOE_FAMILY_SHARED_GATE},
    {"qwen3moe", {&gguf}, SOFTMAX, VKMOE_NORM_ALWAYS, 0, 0},
    {"olmoe", {&gguf}, SOFTMAX, VKMOE_NORM_NEVER, 0, 0},
    {"llama", {&gguf}, SOFTMAX, VKMOE_NORM_ALWAYS, 0, 0},
    {"granitemoe", {&gguf}, SOFTMAX, VKMOE_NORM_ALWAYS, 0, 0},
    {"gpt-oss", {&gguf}, SOFTMAX, VKMOE_NORM_ALWAYS, 7, VKMOE_FAMILY_GPT_OSS},
    {0},
};

vkmoe_status vkmoe_family_find(vkmoe_naming naming, const char *name, bool has_experts,
                               const vkmoe_family **family, vkmoe_error *error) {
    const bool is_gguf = naming == VKMOE_BY_ARCHITECTURE;
    const char *key = is_gguf ? "general.architecture" : "model_type";
    char known[512] = "";
    for (const vkmoe_family *row = is_gguf ? by_architecture : by_model_type; row->name; row++) {
        /* A model_type implies experts. An architecture may have dense models too. */
        if (strcmp(row->name, name) == 0 && (has_experts || !is_gguf)) {
            *family = row;
            return VKMOE_OK;
        }
        vkmoe_list_append(known, sizeof known, row->name);
    }
    if (!has_experts)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "this is a dense model (%s \"%.60s\"): it has no experts, and vkmoe runs "
                          "only mixture-of-experts layers",
                          key, name);
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "%s \"%.60s\" is not a supported family; vkmoe reads %s", key, name, known);
}

vkmoe_description vkmoe_family_describe(const vkmoe_family *family) {
    const bool is_gpt_oss = family->traits & VKMOE_FAMILY_GPT_OSS;
    return (vkmoe_description){
        .routed = {.clamp = family->clamp, .biased = is_gpt_oss},
        .shared = {.clamp = family->clamp},
        .shared_gated = family->traits & VKMOE_FAMILY_SHARED_GATE,
        .activation = is_gpt_oss ? VKMOE_ACTIVATION_GPT_OSS : VKMOE_ACTIVATION_SWIGLU,
        .router_biased = is_gpt_oss,
        .scoring = family->scoring,
        .selection_biased = family->traits & VKMOE_FAMILY_SELECTION_BIAS,
        .normalize = family->norm == VKMOE_NORM_ALWAYS,
        .scale = 1,
    };
}
