/* Turns the spans of a step into what the device reads, and into the step's shape. */
#include "gpu/model_plan.h"

#include "model/random.h"
#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(sizeof(vkmoe_draw) == VKMOE_DRAW_WORDS * sizeof(uint32_t), "the shaders differ");

static bool penalises(const vkmoe_sampling *sampling) {
    return vkmoe_or_one(sampling->repetition_penalty) != 1;
}

static vkmoe_status check_span(const vkmoe_model_plan *plan, const vkmoe_span *span,
                               vkmoe_error *error) {
    const vkmoe_model_capacity *capacity = &plan->sizes.capacity;
    VKMOE_TRY(vkmoe_count_validate("first", span->first, 0, capacity->context - 1, error));
    VKMOE_TRY(
        vkmoe_count_validate("tokens", span->tokens, 1, capacity->context - span->first, error));
    const uint32_t end = span->first + span->tokens;
    VKMOE_TRY(vkmoe_count_validate("length", span->length, end, UINT32_MAX, error));
    VKMOE_TRY(vkmoe_count_validate("outputs", span->outputs, 0, span->tokens, error));
    VKMOE_TRY(vkmoe_sampling_validate(&span->sampling, error));
    return vkmoe_ids_validate(span->ids, penalises(&span->sampling) ? 0 : span->first,
                              VKMOE_MIN(end + 1, span->length), plan->architecture.vocabulary,
                              error);
}

static vkmoe_status find_shape(const vkmoe_model_plan *plan, const vkmoe_span *spans,
                               uint32_t count, vkmoe_step_shape *shape, vkmoe_error *error) {
    const vkmoe_model_capacity *capacity = &plan->sizes.capacity;
    VKMOE_REQUIRE(spans, error);
    VKMOE_TRY(vkmoe_count_validate("span_count", count, 1, capacity->sequences, error));
    bool taken[VKMOE_MAX_SEQUENCES] = {false};
    uint32_t keys = 1;
    for (uint32_t i = 0; i < count; i++) {
        const vkmoe_span *span = &spans[i];
        VKMOE_TRY_IN(vkmoe_sequence_claim(span->sequence, capacity->sequences, taken, error),
                     "span %u", i);
        VKMOE_TRY_IN(check_span(plan, span, error), "span %u", i);
        shape->tokens += span->tokens, shape->outputs += span->outputs;
        keys = vkmoe_doubled(keys, span->first + span->tokens, UINT32_MAX);
    }
    shape->attention[VKMOE_SHAPE_DECODING] = shape->tokens == count;
    shape->attention[VKMOE_SHAPE_KEYS] = keys;
    VKMOE_TRY(
        vkmoe_count_validate("the spans' tokens", shape->tokens, 1, capacity->step_tokens, error));
    return vkmoe_count_validate("the spans' outputs", shape->outputs, 0, capacity->step_outputs,
                                error);
}

/* A span's last tiles have the most keys, and go first. Returns the end of those written. */
static vkmoe_step_tile *write_tiles(const vkmoe_model_plan *plan, const vkmoe_span *span,
                                    uint32_t first_token, vkmoe_step_tile *tile) {
    const uint32_t size = plan->kernels[VKMOE_MODEL_ATTEND].constants.TILE_TOKENS;
    const uint32_t group = vkmoe_group_heads(&plan->architecture.attention);
    const uint32_t rows = span->tokens * group;
    for (uint32_t index = VKMOE_CEIL(rows, size); index-- > 0;) {
        const uint32_t row = index * size;
        *tile++ = (vkmoe_step_tile){first_token + row / group, row % group,
                                    VKMOE_MIN(size, rows - row), 0};
    }
    return tile;
}

static float in_range(double value) { return (float)fmin(fmax(value, FLT_MIN), 1 / FLT_MIN); }

static vkmoe_draw draw_of(const vkmoe_span *span, uint32_t position, uint32_t token) {
    const vkmoe_sampling *s = &span->sampling;
    const uint64_t key = vkmoe_random_start(s->seed, position).state;
    return (vkmoe_draw){.token = token,
                        .target = position + 1 < span->length ? (uint32_t)span->ids[position + 1]
                                                              : VKMOE_NONE,
                        .top_k = s->top_k,
                        .penalty = in_range(vkmoe_or_one(s->repetition_penalty)),
                        .top_p = s->top_p < 1 ? s->top_p : 0,
                        .min_p = s->min_p,
                        .rate = s->temperature > 0 ? in_range(1 / (s->temperature * log(2))) : 0,
                        .keys = {(uint32_t)key, (uint32_t)(key >> 32)}};
}

static void mark_seen(const vkmoe_span *span, uint32_t end, uint32_t *seen, uint32_t words) {
    const uint32_t window = span->sampling.repetition_window;
    memset(seen, 0, words * sizeof *seen);
    for (uint32_t i = window && window < end ? end - window : 0; i < end; i++)
        seen[span->ids[i] / 32] |= 1U << span->ids[i] % 32;
}

/* Returns the words that they take. */
static uint32_t write_draws(const vkmoe_model_plan *plan, const vkmoe_span *spans, uint32_t count,
                            uint32_t outputs, vkmoe_draw *draws) {
    const uint32_t seen_words = vkmoe_seen_words(&plan->architecture);
    uint32_t words = outputs * VKMOE_DRAW_WORDS, token = 0;
    vkmoe_draw *draw = draws;
    for (const vkmoe_span *span = spans; span < spans + count; token += span++->tokens)
        for (uint32_t i = span->tokens - span->outputs; i < span->tokens; i++, draw++) {
            *draw = draw_of(span, span->first + i, token + i);
            if (!penalises(&span->sampling)) continue;
            mark_seen(span, span->first + i + 1, (uint32_t *)draws + words, seen_words);
            draw->seen_at = words, words += seen_words;
        }
    return words;
}

vkmoe_status vkmoe_step_prepare(const vkmoe_model_plan *plan, const vkmoe_span *spans,
                                uint32_t span_count, void *inputs, vkmoe_step_shape *shape,
                                vkmoe_error *error) {
    VKMOE_REQUIRE(inputs, error);
    VKMOE_REQUIRE(shape, error);
    vkmoe_step_shape found = {0};
    VKMOE_TRY(find_shape(plan, spans, span_count, &found, error));
    vkmoe_step_token *tokens = inputs;
    vkmoe_step_tile *tiles = (vkmoe_step_tile *)(tokens + found.tokens), *end = tiles;
    uint32_t token = 0;
    for (const vkmoe_span *span = spans; span < spans + span_count; span++) {
        if (!found.attention[VKMOE_SHAPE_DECODING]) end = write_tiles(plan, span, token, end);
        for (uint32_t at = span->first; at < span->first + span->tokens; at++)
            tokens[token++] = (vkmoe_step_token){(uint32_t)span->ids[at], at, span->sequence, 0};
    }
    const uint32_t tile_count = found.attention[VKMOE_SHAPE_TILES] = (uint32_t)(end - tiles);
    found.input_bytes = vkmoe_input_layout_of(found.tokens, tile_count, found.outputs).draws +
                        4 * write_draws(plan, spans, span_count, found.outputs, (vkmoe_draw *)end);
    *shape = found;
    return VKMOE_OK;
}
