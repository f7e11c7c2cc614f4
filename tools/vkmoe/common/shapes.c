#include "shapes.h"

#include "util/error.h"

#define SIZES(hidden_size, routed_width, count, chosen, shared_width)                              \
    .hidden = (hidden_size), .routed.width = (routed_width), .experts = (count),                   \
    .top_k = (chosen), .shared.width = (shared_width)
#define GROUPS(count, kept, best) .groups = (count), .groups_kept = (kept), .group_best = (best)
#define BIASED(rule, factor)                                                                       \
    .scoring = VKMOE_SCORING_##rule, .selection_biased = true, .normalize = true, .scale = (factor)
#define V4(factor) BIASED(SQRT_SOFTPLUS, factor), .routed.clamp = 10, .shared.clamp = 10
/* The DeepSeekMoE paper's 2B models, whose experts are cut from a standard FFN. Its 1.89B expert
 * parameters in 9 layers put that at about 3413; 3456 is the nearest whose quarters are whole
 * blocks of 32. */
#define FFN 3456
#define LADDER(factor, shared)                                                                     \
    SIZES(1280, FFN / (factor), 16 * (factor) - (shared), 2 * (factor) - (shared),                 \
          (shared)*FFN / (factor))

static const struct {
    const char *name;
    vkmoe_description description;
} SHAPES[] = {
    {"tiny", {SIZES(256, 256, 16, 4, 256), GROUPS(4, 2, 2), BIASED(SIGMOID, 2.5F)}},
    {"deepseek-moe-16b", {SIZES(2048, 1408, 64, 6, 2816)}},
    {"v2-lite", {SIZES(2048, 1408, 64, 6, 2816)}},
    {"v2", {SIZES(5120, 1536, 160, 6, 3072), GROUPS(8, 3, 1), .scale = 16}},
    {"v3", {SIZES(7168, 2048, 256, 8, 2048), GROUPS(8, 4, 2), BIASED(SIGMOID, 2.5F)}},
    {"v4-flash", {SIZES(4096, 2048, 256, 6, 2048), V4(1.5F)}},
    {"v4-pro", {SIZES(7168, 3072, 384, 6, 3072), V4(2.5F)}},
    {"v4.1-flash", {SIZES(5120, 2304, 384, 6, 2304), V4(1.5F)}},
    {"kimi-k2", {SIZES(7168, 2048, 384, 8, 2048), BIASED(SIGMOID, 2.827F)}},
    {"glm-4.5-air", {SIZES(4096, 1408, 128, 8, 1408), BIASED(SIGMOID, 1)}},
    {"qwen3-30b", {SIZES(2048, 768, 128, 8, 0), .normalize = true}},
    {"qwen1.5-moe", {SIZES(2048, 1408, 60, 4, 5632), .shared_gated = true}},
    {"mixtral", {SIZES(4096, 14336, 8, 2, 0), .normalize = true}},
    {"olmoe", {SIZES(2048, 1024, 64, 8, 0)}},
    {"granite-1b", {SIZES(1024, 512, 32, 8, 0), .normalize = true}},
    {"gpt-oss-20b",
     {SIZES(2880, 2880, 32, 4, 0), .normalize = true, .router_biased = true, .routed.biased = true,
      .routed.clamp = 7, .activation = VKMOE_ACTIVATION_GPT_OSS}},
    {"pixel-32", {SIZES(32, 64, 8, 2, 0), .normalize = true}},
    {"pixel-64", {SIZES(64, 64, 16, 2, 0), .normalize = true}},
    {"pixel-128", {SIZES(128, 256, 64, 2, 0), .normalize = true}},
    {"2b-gshard", {LADDER(1, 0)}},
    {"2b-1+1of15", {LADDER(1, 1)}},
    {"2b-1+3of31", {LADDER(2, 1)}},
    {"2b-1+7of63", {LADDER(4, 1)}},
    {"2b-2+6of62", {LADDER(4, 2)}},
    {"2b-4+4of60", {LADDER(4, 4)}},
    {"2b-gshard-x1.5", {SIZES(1280, FFN * 3 / 2, 16, 2, 0)}},
    {"2b-dense", {SIZES(1280, FFN, 1, 1, 0)}},
    {"2b-dense-x16", {SIZES(1280, FFN * 16, 1, 1, 0)}},
};
_Static_assert(VKMOE_COUNT(SHAPES) <= MAX_SHAPES, "a list of subjects must hold them all");

const char *shape_name(uint32_t index) {
    return index < VKMOE_COUNT(SHAPES) ? SHAPES[index].name : NULL;
}

vkmoe_description shape_describe(uint32_t index) { return SHAPES[index].description; }

const suite_layer SUITE[SUITE_LAYERS] = {
    {"v2-lite", VKMOE_FORMAT_F16},    {"v2-lite", VKMOE_FORMAT_Q4_0},
    {"v3", VKMOE_FORMAT_Q4_K},        {"v4-flash", VKMOE_FORMAT_MXFP4},
    {"qwen3-30b", VKMOE_FORMAT_Q4_K}, {"mixtral", VKMOE_FORMAT_Q8_0}};
