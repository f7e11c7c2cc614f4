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
#define IF_KEY VKMOE_NORM_IF_KEY
#define ALWAYS VKMOE_NORM_ALWAYS
#define NEVER VKMOE_NORM_NEVER
#define SWIGLU VKMOE_ACTIVATION_SWIGLU

enum {
    V1 = VKMOE_FAMILY_ROUTING_KEYS | VKMOE_FAMILY_SHARED,
    V2 = V1 | VKMOE_FAMILY_GROUPS,
    V3 = V2 | VKMOE_FAMILY_SELECTION_BIAS,
    V4 = V1 | VKMOE_FAMILY_SELECTION_BIAS | VKMOE_FAMILY_HASH | VKMOE_FAMILY_CLAMP_KEYS,
    V2_OR_V3 = V2 | VKMOE_FAMILY_LOST_GROUPS,
    GATED = VKMOE_FAMILY_SHARED_GATE,
    PLAIN = VKMOE_FAMILY_PLAIN_WIDTH,
    OSS = VKMOE_FAMILY_GPT_OSS | VKMOE_FAMILY_CLAMP_KEYS | PLAIN,
};

/* The defaults of transformers 5.17. It runs Kimi-K2 as V3. It has no V4.1, which takes V4's rules
 * but has no hash layers, and no DeepSeekMoE, whose own code leaves everything off. */
#define NO VKMOE_NO_DEFAULT
/* clang-format off */
static const vkmoe_defaults
    v2_defaults      = {32, 4096,  1407,  64, NO,    2,  0, NO, NO,   1, NO, NO,     NO, NO},
    v3_defaults      = {61, 7168,  2048, 256,  8,    1,  3,  8,  4, 2.5,  1, NO,     NO, NO},
    v4_defaults      = {43, 4096,  2048, 256,  6,    1, NO, NO, NO, 1.5, NO,  3, 129280, 10},
    v41_defaults     = {NO,   NO,    NO,  NO, NO,    1, NO, NO, NO, 1.5, NO, NO,     NO, 10},
    glm_defaults     = {46, 4096,  1408, 128,  8,    1,  1,  1,  1,   1,  1, NO,     NO, NO},
    qwen2_defaults   = {24, 2048,  1408,  60,  4, 5632, NO, NO, NO,  NO, NO, NO,     NO, NO},
    qwen3_defaults   = {24, 2048,   768, 128,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    olmoe_defaults   = {16, 2048,  2048,  64,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    mixtral_defaults = {32, 4096, 14336,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    granite_defaults = {32, 4096, 11008,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    oss_defaults     = {36, 2880,  2880, 128,  4,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO};
/* clang-format on */

/* Where implementations disagree, these rows follow transformers. */
static const vkmoe_family by_model_type[] = {
    {"deepseek", {&standard}, SOFTMAX, IF_KEY, 0, V1, NULL, SWIGLU},
    {"deepseek_v2", {&standard}, SOFTMAX, NEVER, 0, V2, &v2_defaults, SWIGLU},
    {"deepseek_v3", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU},
    {"deepseek_v32", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU},
    {"deepseek_v4", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v4_defaults, SWIGLU},
    {"deepseek_v41", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v41_defaults, SWIGLU},
    {"deepseek_v41_text", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v41_defaults, SWIGLU},
    {"kimi_k2", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU},
    {"glm4_moe", {&standard}, SIGMOID, IF_KEY, 0, V3, &glm_defaults, SWIGLU},
    {"qwen2_moe", {&qwen2}, SOFTMAX, IF_KEY, 0, GATED, &qwen2_defaults, SWIGLU},
    {"qwen3_moe", {&standard}, SOFTMAX, IF_KEY, 0, 0, &qwen3_defaults, SWIGLU},
    {"olmoe", {&standard}, SOFTMAX, IF_KEY, 0, PLAIN, &olmoe_defaults, SWIGLU},
    {"mixtral", {&mixtral, &standard}, SOFTMAX, ALWAYS, 0, PLAIN, &mixtral_defaults, SWIGLU},
    {"granitemoe",
     {&granite, &granite_resaved},
     SOFTMAX,
     ALWAYS,
     0,
     PLAIN,
     &granite_defaults,
     SWIGLU},
    {"gpt_oss", {&gpt_oss}, SOFTMAX, ALWAYS, 7, OSS, &oss_defaults, VKMOE_ACTIVATION_GPT_OSS},
    {0},
};

/* These follow llama.cpp, which defines what its keys mean. */
static const vkmoe_family by_architecture[] = {
    {"deepseek", {&gguf}, SOFTMAX, NEVER, 0, V1, NULL, SWIGLU},
    {"deepseek2", {&gguf}, SOFTMAX, IF_KEY, 0, V2_OR_V3, NULL, SWIGLU},
    {"deepseek32", {&gguf}, SOFTMAX, IF_KEY, 0, V2_OR_V3, NULL, SWIGLU},
    {"deepseek4", {&gguf}, SOFTPLUS, IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS, NULL, SWIGLU},
    {"deepseek41", {&gguf}, SOFTPLUS, IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS, NULL, SWIGLU},
    {"glm4moe", {&gguf}, SIGMOID, IF_KEY, 0, V3, NULL, SWIGLU},
    {"qwen2moe", {&gguf}, SOFTMAX, NEVER, 0, GATED, NULL, SWIGLU},
    {"qwen3moe", {&gguf}, SOFTMAX, ALWAYS, 0, 0, NULL, SWIGLU},
    {"olmoe", {&gguf}, SOFTMAX, NEVER, 0, 0, NULL, SWIGLU},
    {"llama", {&gguf}, SOFTMAX, ALWAYS, 0, 0, NULL, SWIGLU},
    {"granitemoe", {&gguf}, SOFTMAX, ALWAYS, 0, 0, NULL, SWIGLU},
    {"gpt-oss", {&gguf}, SOFTMAX, ALWAYS, 7, VKMOE_FAMILY_GPT_OSS, NULL, VKMOE_ACTIVATION_GPT_OSS},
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
        .activation = family->activation,
        .router_biased = is_gpt_oss,
        .scoring = family->scoring,
        .selection_biased = family->traits & VKMOE_FAMILY_SELECTION_BIAS,
        .normalize = family->norm == VKMOE_NORM_ALWAYS,
        .scale = 1,
    };
}
