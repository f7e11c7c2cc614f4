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

const vkmoe_whole_names vkmoe_folder_names = {
    .embedding = "embed_tokens.weight",
    .final_norm = "norm.weight",
    .head = "lm_head.weight",
    .dense = {.block = "layers.#.", .routed = {PROJECTIONS("mlp.")}},
    .attention_norm = "input_layernorm.weight",
    .mlp_norm = "post_attention_layernorm.weight",
    .sinks = "self_attn.sinks",
    .kinds = {{{[VKMOE_PROJECTION_QUERY] = "self_attn.q_proj.weight",
                [VKMOE_PROJECTION_KEY] = "self_attn.k_proj.weight",
                [VKMOE_PROJECTION_VALUE] = "self_attn.v_proj.weight",
                [VKMOE_PROJECTION_OUTPUT] = "self_attn.o_proj.weight"},
               "self_attn.q_norm.weight",
               "self_attn.k_norm.weight"},
              {{[VKMOE_PROJECTION_QUERY_DOWN] = "self_attn.q_a_proj.weight",
                [VKMOE_PROJECTION_QUERY] = "self_attn.q_b_proj.weight",
                [VKMOE_PROJECTION_KEY] = "self_attn.kv_a_proj_with_mqa.weight",
                [VKMOE_PROJECTION_OUTPUT] = "self_attn.o_proj.weight"},
               "self_attn.q_a_layernorm.weight",
               "self_attn.kv_a_layernorm.weight"}},
    .expansions = "self_attn.kv_b_proj.weight",
};

const vkmoe_whole_names vkmoe_gguf_names = {
    .embedding = "token_embd.weight",
    .final_norm = "output_norm.weight",
    .head = "output.weight",
    .rope_divisors = "rope_freqs.weight",
    .dense = {.block = "blk.#.",
              .routed = {{"ffn_gate.weight", "ffn_up.weight", .down = "ffn_down.weight"}},
              .measured = true},
    .attention_norm = "attn_norm.weight",
    .mlp_norm = "ffn_norm.weight",
    .post_norm = "post_attention_norm.weight",
    .sinks = "attn_sinks.weight",
    .kinds = {{{[VKMOE_PROJECTION_QUERY] = "attn_q.weight",
                [VKMOE_PROJECTION_KEY] = "attn_k.weight",
                [VKMOE_PROJECTION_VALUE] = "attn_v.weight",
                [VKMOE_PROJECTION_OUTPUT] = "attn_output.weight"},
               "attn_q_norm.weight",
               "attn_k_norm.weight"},
              {{[VKMOE_PROJECTION_QUERY_DOWN] = "attn_q_a.weight",
                [VKMOE_PROJECTION_QUERY] = "attn_q_b.weight",
                [VKMOE_PROJECTION_KEY] = "attn_kv_a_mqa.weight",
                [VKMOE_PROJECTION_KEY_UP] = "attn_k_b.weight",
                [VKMOE_PROJECTION_VALUE_UP] = "attn_v_b.weight",
                [VKMOE_PROJECTION_OUTPUT] = "attn_output.weight"},
               "attn_q_a_norm.weight",
               "attn_kv_a_norm.weight"}},
    .expansions = "attn_kv_b.weight",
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
    DENSE = VKMOE_FAMILY_DENSE,
};

/* The converter to GGUF reorders the rows of some families, so that their neighbours turn. */
enum {
    SPARSE = 0,
    LATENT = VKMOE_WHOLE_LATENT,
    PAIRS = VKMOE_WHOLE_GROUPED,
    HALVES = PAIRS | VKMOE_WHOLE_HALVES,
    GLM = HALVES | VKMOE_WHOLE_GLM,
    QWEN2 = HALVES | VKMOE_WHOLE_WINDOW_IF_KEY | VKMOE_WHOLE_QWEN2,
    QWEN3 = HALVES | VKMOE_WHOLE_WINDOW_IF_KEY | VKMOE_WHOLE_NORM_EACH,
    OLMOE = HALVES | VKMOE_WHOLE_NORM_ALL,
    SINKS = HALVES | VKMOE_WHOLE_GPT_OSS,
    SCALED = VKMOE_WHOLE_MULTIPLIERS,
    POST = VKMOE_WHOLE_POST_NORM,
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
    flash_defaults   = {47, 2048,  1536,  64,  4,    1,  1,  1,  1, 1.8,  1, NO,     NO, NO},
    qwen2_defaults   = {24, 2048,  1408,  60,  4, 5632, NO, NO, NO,  NO, NO, NO,     NO, NO},
    qwen3_defaults   = {24, 2048,   768, 128,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    olmoe_defaults   = {16, 2048,  2048,  64,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    mixtral_defaults = {32, 4096, 14336,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    granite_defaults = {32, 4096, 11008,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    oss_defaults     = {36, 2880,  2880, 128,  4,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO},
    llama_defaults   = {32, 4096,    NO,  NO, NO,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO};

static const vkmoe_whole_defaults
    v1_whole      = {     0,     0,      0,   0,  0,   0,   0,    0,    0, 1e-6, 1e4},
    v2_whole      = {102400, 11008,   2048,  32,  0, 128, 128, 1536,    0, 1e-6, 1e4},
    v3_whole      = {129280, 18432,   4096, 128,  0, 128, 128, 1536,    0, 1e-6, 1e4},
    glm_whole     = {151552, 10944, 131072,  96,  8,   0,   0,    0,    0, 1e-5, 1e4},
    flash_whole   = {154880, 10240, 202752,  20,  0, 192, 256,  768,    0, 1e-5, 1e4},
    qwen2_whole   = {151936,  5632,  32768,  16, 16,   0,   0,    0, 4096, 1e-6, 1e4},
    qwen3_whole   = {151936,  6144,  32768,  32,  4,   0,   0,    0, 4096, 1e-6, 1e4},
    olmoe_whole   = { 50304,     0,   4096,  16,  0,   0,   0,    0,    0, 1e-5, 1e4},
    mixtral_whole = { 32000,     0, 131072,  32,  8,   0,   0,    0,    0, 1e-5, 1e6},
    llama_whole   = { 32000, 11008,   2048,  32,  0,   0,   0,    0,    0, 1e-6, 1e4},
    oss_whole     = {201088,     0, 131072,  64,  8,  64,   0,    0,  128, 1e-5, 15e4};

/* Where implementations disagree, these rows follow transformers. */
static const vkmoe_family by_model_type[] = {
    {"deepseek", {&standard}, SOFTMAX, IF_KEY, 0, V1, NULL, SWIGLU, HALVES, &v1_whole},
    {"deepseek_v2", {&standard}, SOFTMAX, NEVER, 0, V2, &v2_defaults, SWIGLU, LATENT, &v2_whole},
    {"deepseek_v3", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU, LATENT, &v3_whole},
    {"deepseek_v32", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU, SPARSE, NULL},
    {"deepseek_v4", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v4_defaults, SWIGLU, SPARSE, NULL},
    {"deepseek_v41", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v41_defaults, SWIGLU,
     SPARSE, NULL},
    {"deepseek_v41_text", {&v4, &standard}, SOFTPLUS, ALWAYS, 0, V4, &v41_defaults, SWIGLU,
     SPARSE, NULL},
    {"kimi_k2", {&standard}, SIGMOID, IF_KEY, 0, V3, &v3_defaults, SWIGLU, LATENT, &v3_whole},
    {"glm4_moe", {&standard}, SIGMOID, IF_KEY, 0, V3, &glm_defaults, SWIGLU, GLM, &glm_whole},
    {"glm4_moe_lite", {&standard}, SIGMOID, IF_KEY, 0, V3, &flash_defaults, SWIGLU,
     LATENT, &flash_whole},
    {"qwen2_moe", {&qwen2}, SOFTMAX, IF_KEY, 0, GATED, &qwen2_defaults, SWIGLU,
     QWEN2, &qwen2_whole},
    {"qwen3_moe", {&standard}, SOFTMAX, IF_KEY, 0, 0, &qwen3_defaults, SWIGLU, QWEN3, &qwen3_whole},
    {"olmoe", {&standard}, SOFTMAX, IF_KEY, 0, PLAIN, &olmoe_defaults, SWIGLU, OLMOE, &olmoe_whole},
    {"mixtral", {&mixtral, &standard}, SOFTMAX, ALWAYS, 0, PLAIN, &mixtral_defaults, SWIGLU,
     HALVES, &mixtral_whole},
    {"granitemoe", {&granite, &granite_resaved}, SOFTMAX, ALWAYS, 0, PLAIN, &granite_defaults,
     SWIGLU, HALVES | SCALED, &llama_whole},
    {"gpt_oss", {&gpt_oss}, SOFTMAX, ALWAYS, 7, OSS, &oss_defaults, VKMOE_ACTIVATION_GPT_OSS,
     SINKS, &oss_whole},
    {"llama", {NULL}, SOFTMAX, NEVER, 0, DENSE, &llama_defaults, SWIGLU, HALVES, &llama_whole},
    {0},
};

/* These follow llama.cpp, which defines what its keys mean. */
static const vkmoe_family by_architecture[] = {
    {"deepseek", {&gguf}, SOFTMAX, NEVER, 0, V1, NULL, SWIGLU, PAIRS, NULL},
    {"deepseek2", {&gguf}, SOFTMAX, IF_KEY, 0, V2_OR_V3, NULL, SWIGLU, LATENT, NULL},
    {"deepseek32", {&gguf}, SOFTMAX, IF_KEY, 0, V2_OR_V3, NULL, SWIGLU, SPARSE, NULL},
    {"deepseek4", {&gguf}, SOFTPLUS, IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS, NULL, SWIGLU,
     SPARSE, NULL},
    {"deepseek41", {&gguf}, SOFTPLUS, IF_KEY, 0, V4 | VKMOE_FAMILY_GROUPS, NULL, SWIGLU,
     SPARSE, NULL},
    {"glm4moe", {&gguf}, SIGMOID, IF_KEY, 0, V3, NULL, SWIGLU, GLM | POST, NULL},
    {"qwen2moe", {&gguf}, SOFTMAX, NEVER, 0, GATED, NULL, SWIGLU, QWEN2, NULL},
    {"qwen3moe", {&gguf}, SOFTMAX, ALWAYS, 0, 0, NULL, SWIGLU, QWEN3, NULL},
    {"olmoe", {&gguf}, SOFTMAX, NEVER, 0, 0, NULL, SWIGLU, OLMOE, NULL},
    {"llama", {&gguf}, SOFTMAX, ALWAYS, 0, DENSE, NULL, SWIGLU, PAIRS, NULL},
    {"granitemoe", {&gguf}, SOFTMAX, ALWAYS, 0, 0, NULL, SWIGLU, PAIRS | SCALED, NULL},
    {"gpt-oss", {&gguf}, SOFTMAX, ALWAYS, 7, VKMOE_FAMILY_GPT_OSS, NULL, VKMOE_ACTIVATION_GPT_OSS,
     SINKS | POST, NULL},
    {0},
};
/* clang-format on */

vkmoe_status vkmoe_family_find(vkmoe_naming naming, const char *name, bool has_experts,
                               const vkmoe_family **family, vkmoe_error *error) {
    const bool is_gguf = naming == VKMOE_BY_ARCHITECTURE;
    const char *key = is_gguf ? "general.architecture" : "model_type";
    char known[512] = "";
    for (const vkmoe_family *row = is_gguf ? by_architecture : by_model_type; row->name; row++) {
        /* A model_type says whether there are experts, and an architecture does not. */
        if (strcmp(row->name, name) == 0 && (has_experts || !is_gguf || (row->traits & DENSE))) {
            *family = row;
            return VKMOE_OK;
        }
        vkmoe_list_append(known, sizeof known, row->name);
    }
    if (!has_experts)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "this is a dense model (%s \"%.60s\"): it has no experts, and the only "
                          "dense family that vkmoe reads is llama",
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
