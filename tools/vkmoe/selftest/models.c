#include "models.h"

#include "util/error.h"

enum { HIDDEN = 160, VOCABULARY = 333 };

/* The layers' checks cover the MLPs' kernels, so these share as many of theirs as they can. */
#define EXPERT                                                                                     \
    { .width = 64, VKMOE_FORMAT_F16, VKMOE_FORMAT_F16, VKMOE_FORMAT_F16 }
#define DENSE .mlp = {.hidden = HIDDEN, .experts = 1, .top_k = 1, .routed = EXPERT}
#define SPARSE                                                                                     \
    .mlp = {.hidden = HIDDEN, .experts = 8, .top_k = 2, .routed = EXPERT, .shared = EXPERT}

#define FORMATS(name)                                                                              \
    .formats = {                                                                                   \
        VKMOE_FORMAT_##name, VKMOE_FORMAT_##name, VKMOE_FORMAT_##name, VKMOE_FORMAT_##name,        \
        VKMOE_FORMAT_##name, VKMOE_FORMAT_##name, VKMOE_FORMAT_##name}
#define BIASED                                                                                     \
    .biased = {[VKMOE_PROJECTION_QUERY] = true, true, true, [VKMOE_PROJECTION_OUTPUT] = true}
#define MODEL(list, embedding)                                                                     \
    .hidden = HIDDEN, .vocabulary = VOCABULARY, .layers = VKMOE_COUNT(list), .blocks = (list),     \
    .norm_epsilon = 1e-5F, .embedding_format = VKMOE_FORMAT_##embedding,                           \
    .head_format = VKMOE_FORMAT_##embedding

/* Each pair of models has the same sizes, and so most of its kernels in common. */
#define LATENT_HEADS                                                                               \
    .heads = 5, .kv_heads = 1, .key_size = 48, .value_size = 32, .latent = 64,                     \
    .norm_epsilon = 1e-5F, .score_scale = 0.15F
#define GROUPED_HEADS                                                                              \
    .heads = 6, .kv_heads = 2, .key_size = 32, .value_size = 32, .norm_epsilon = 1e-5F,            \
    .score_scale = 0.2F, .output_scale = 0.75F

static const vkmoe_block LATENT[] = {{DENSE, FORMATS(Q8_0)}, {DENSE, FORMATS(Q8_0)}};
static const vkmoe_block GROUPED[] = {{DENSE, FORMATS(F16), BIASED, .window = 20},
                                      {SPARSE, FORMATS(F16), BIASED}};

const test_model TEST_MODELS[TEST_MODEL_COUNT] = {
    {"latent",
     {MODEL(LATENT, Q8_0), .attention = {LATENT_HEADS, .query_rank = 96,
                                         .rope = {.size = 16,
                                                  .base = 1000,
                                                  .scaling = VKMOE_ROPE_YARN,
                                                  .factor = 8,
                                                  .original_context = 64,
                                                  .fast = 8,
                                                  .slow = 1,
                                                  .magnitude = 1.1}}}},
    {"lite latent",
     {MODEL(LATENT, Q8_0), .attention = {LATENT_HEADS, .rope = {.size = 16, .base = 10000}}}},
    {"grouped",
     {MODEL(GROUPED, F16), .embedding_scale = 1.5F,
      .attention = {GROUPED_HEADS, .head_norm = VKMOE_HEAD_NORM_EACH, .sinks = true,
                    .rope = {.size = 16, .halves = true, .base = 1000}}}},
    {"tied",
     {MODEL(GROUPED, F16), .embedding_scale = 1.5F, .tied = true,
      .attention = {GROUPED_HEADS, .head_norm = VKMOE_HEAD_NORM_ALL,
                    .rope = {.size = 16, .base = 1000}}}},
};
