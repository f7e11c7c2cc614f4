/* A model's capacity, with its defaults and limits, and the memory that follows from it. */
#include "gpu/model_layout.h"
#include "util/error.h"

#include <inttypes.h>
#include <vkmoe/core_model.h>

enum {
    USUAL_CONTEXT = 4096,
    USUAL_STEP_TOKENS = 4096,
    USUAL_SCRATCH_WORDS = 1 << 27,
    MLP_BYTES_A_WORD = 4 * 64, /* or a 64th of the MLPs, which every step reads once */
    USUAL_LOGITS = 1 << 23,
    MOST_ARRAY_WORDS = 1 << 29, /* so that no index in a shader overflows */
    MOST_TILES = 65535,         /* in a grid */
};

/* A step's sizes only bound the work that is done at once, so those too large are cut down. */
static uint32_t step_tokens_of(const vkmoe_architecture *m, const vkmoe_model_capacity *c,
                               uint64_t mlp_bytes) {
    const uint64_t usual = VKMOE_MAX(mlp_bytes / MLP_BYTES_A_WORD, (uint64_t)USUAL_SCRATCH_WORDS);
    const uint64_t words =
        c->step_tokens ? MOST_ARRAY_WORDS : VKMOE_MIN(usual, (uint64_t)MOST_ARRAY_WORDS);
    uint32_t tokens = (uint32_t)VKMOE_MIN(c->step_tokens ? c->step_tokens : USUAL_STEP_TOKENS,
                                          (uint64_t)c->context * c->sequences);
    while (tokens > 1 &&
           (vkmoe_step_scratch_of(m, tokens).end > words ||
            vkmoe_most_attention_tiles(&m->attention, tokens, c->sequences) > MOST_TILES))
        tokens /= 2;
    return tokens;
}

/* The weights so far are those of the MLPs. */
static vkmoe_status resolve(const vkmoe_architecture *m, vkmoe_model_sizes *sizes,
                            vkmoe_error *error) {
    vkmoe_model_capacity *c = &sizes->capacity;
    VKMOE_TRY(vkmoe_count_validate("context", c->context, 0, VKMOE_MAX_CONTEXT, error));
    VKMOE_TRY(vkmoe_count_validate("sequences", c->sequences, 0, VKMOE_MAX_SEQUENCES, error));
    VKMOE_TRY(vkmoe_count_validate("step_tokens", c->step_tokens, 0, VKMOE_MAX_STEP_TOKENS, error));
    if (!c->context)
        c->context = m->trained_context ? VKMOE_MIN(m->trained_context, (uint32_t)USUAL_CONTEXT)
                                        : USUAL_CONTEXT;
    c->sequences = VKMOE_MAX(c->sequences, 1);
    c->step_tokens = step_tokens_of(m, c, sizes->weight_bytes);
    if (!c->step_outputs)
        c->step_outputs = VKMOE_MAX(c->sequences, USUAL_LOGITS / sizes->logit_stride);
    c->step_outputs = VKMOE_MIN(VKMOE_MIN(c->step_outputs, c->step_tokens),
                                MOST_ARRAY_WORDS / sizes->logit_stride);
    const vkmoe_attention *a = &m->attention;
    sizes->cache_bytes = 2ULL * c->sequences * c->context * a->kv_heads * vkmoe_cached_columns(a);
    if (sizes->cache_bytes <= VKMOE_MAX_LAYER_CACHE_BYTES) return VKMOE_OK;
    return VKMOE_REFUSE(error,
                        "%u sequences with a context of %u need %" PRIu64
                        " bytes of cache for each layer, but may take at most %llu",
                        c->sequences, c->context, sizes->cache_bytes, VKMOE_MAX_LAYER_CACHE_BYTES);
}

vkmoe_status vkmoe_architecture_get_sizes(const vkmoe_architecture *architecture,
                                          const vkmoe_model_capacity *capacity,
                                          vkmoe_model_sizes *sizes, vkmoe_error *error) {
    VKMOE_REQUIRE(sizes, error);
    VKMOE_TRY(vkmoe_architecture_validate(architecture, error));
    const vkmoe_architecture *m = architecture;
    vkmoe_model_sizes s = {.logit_stride = vkmoe_run_of(m, true, 0).product.output_stride,
                           .parts = vkmoe_run_of(m, true, vkmoe_count_runs(m) - 1).part + 1};
    if (capacity) s.capacity = *capacity;
    for (uint32_t layer = 0; layer < m->layers; layer++)
        s.weight_bytes += vkmoe_description_get_sizes(&m->blocks[layer].mlp).total_bytes;
    VKMOE_TRY(resolve(m, &s, error));
    const uint32_t tokens = s.capacity.step_tokens, outputs = s.capacity.step_outputs;
    const uint32_t tiles = vkmoe_most_attention_tiles(&m->attention, tokens, s.capacity.sequences);
    s.input_bytes =
        vkmoe_input_layout_of(tokens, tiles, outputs).seen + 4ULL * outputs * vkmoe_seen_words(m);
    s.state_bytes = 4ULL * tokens * m->hidden;
    s.scratch_bytes = 4 * vkmoe_step_scratch_of(m, tokens).end;
    s.logit_bytes = 4ULL * outputs * s.logit_stride;
    s.prediction_bytes = outputs * sizeof(vkmoe_prediction);
    for (uint32_t part = 0; part < s.parts; part++) s.weight_bytes += vkmoe_part_bytes(m, &s, part);
    *sizes = s;
    return VKMOE_OK;
}
