/* Runs a layer under each row's switches, and compares it with the layer as it is. */
#include "model/validate.h"
#include "runtime/state.h"
#include "shared.h"

#include <math.h>
#include <stdlib.h>
#include <vkmoe/layer_balance.h>
#include <vkmoe/measure.h>

enum { MOST_SLICE_BYTES = 64 << 20, MOST_TIMED_TOKENS = 8192, MOST_SAMPLES = 10000 };

/* Until the last slice, a row's `change` and `experts_kept` are sums, to be divided by these. */
typedef struct study {
    vkmoe_layer *layer;
    const vkmoe_batch *batch;
    vkmoe_ablate_params params;
    vkmoe_ablation *rows;
    uint32_t count, slice_tokens, most_top_k;
    uint64_t done_runs, total_runs;
    vkmoe_batch own, switched; /* of a slice */
    double own_squares, own_pairs;
    double *samples;
} study;

static void note_run(study *s) {
    if (s->params.progress) s->params.progress(s->params.user, ++s->done_runs, s->total_runs);
}

/* Valid until the next call. */
static const vkmoe_batch *batch_of(study *s, vkmoe_ablation *row) {
    row->switches.head = (vkmoe_extension){VKMOE_EXTENSION_SWITCHES, NULL};
    vkmoe_batch *batch = &s->switched;
    batch->tokens = s->own.tokens, batch->input = s->own.input, batch->token_ids = s->own.token_ids;
    batch->flags = s->own.flags | (row->no_shared ? VKMOE_FORWARD_NO_SHARED : 0);
    batch->next = &row->switches.head;
    return batch;
}

static void take_tokens(study *s, size_t first, uint32_t tokens) {
    s->own.tokens = tokens;
    s->own.input = s->batch->input + first * s->layer->description.hidden;
    s->own.token_ids = s->layer->description.hash_rows ? s->batch->token_ids + first : NULL;
}

/* `from` may be NULL, for zero. */
static double squared_distance(const float *values, const float *from, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double apart = (double)values[i] - (from ? from[i] : 0);
        sum += apart * apart;
    }
    return sum;
}

static uint32_t count_kept(const int32_t *own, uint32_t own_count, const int32_t *ids,
                           uint32_t count) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < own_count; i++) {
        uint32_t k = 0;
        while (k < count && ids[k] != own[i]) k++;
        kept += k < count;
    }
    return kept;
}

static void compare_slice(study *s, vkmoe_ablation *row) {
    const size_t hidden = s->layer->description.hidden;
    const uint32_t own_k = s->layer->description.top_k,
                   top_k = row->switches.top_k ? row->switches.top_k : own_k;
    for (size_t token = 0; token < s->own.tokens; token++) {
        const float *own = s->own.output + token * hidden;
        const double size = squared_distance(own, NULL, hidden);
        if (!isfinite(size)) continue;
        if (row == s->rows) s->own_squares += size, s->own_pairs += own_k;
        double apart = squared_distance(s->switched.output + token * hidden, own, hidden);
        if (isnan(apart)) apart = INFINITY;
        row->change += apart;
        if (apart != 0) row->worst_change = fmax(row->worst_change, sqrt(apart / size));
        row->experts_kept += count_kept(s->own.expert_ids + token * own_k, own_k,
                                        s->switched.expert_ids + token * top_k, top_k);
    }
}

static vkmoe_status compare(study *s, vkmoe_error *error) {
    for (size_t first = 0; first < s->batch->tokens; first += s->slice_tokens) {
        take_tokens(s, first, (uint32_t)VKMOE_MIN(s->slice_tokens, s->batch->tokens - first));
        VKMOE_TRY(vkmoe_layer_run(s->layer, &s->own, error));
        for (vkmoe_ablation *row = s->rows; row < s->rows + s->count; row++) {
            VKMOE_TRY(vkmoe_layer_run(s->layer, batch_of(s, row), error));
            compare_slice(s, row);
            note_run(s);
        }
    }
    if (s->own_pairs == 0)
        return VKMOE_REFUSE(error, "no token has a finite output to compare with");
    for (vkmoe_ablation *row = s->rows; row < s->rows + s->count; row++) {
        if (row->change != 0) row->change = sqrt(row->change / s->own_squares);
        row->experts_kept /= s->own_pairs;
    }
    return VKMOE_OK;
}

static int shortest_first(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The rows take turns, so that a drift in the device's speed touches them alike. */
static vkmoe_status time_rows(study *s, vkmoe_error *error) {
    const size_t samples = s->params.samples;
    take_tokens(s, 0, VKMOE_MIN(s->slice_tokens, MOST_TIMED_TOKENS));
    for (size_t sample = 0; sample < samples; sample++)
        for (size_t row = 0; row < s->count; row++) {
            double cold_and_warm[2];
            VKMOE_TRY(vkmoe_chain_time(&s->layer, 1, batch_of(s, &s->rows[row]), cold_and_warm, 2,
                                       error));
            s->samples[row * samples + sample] = cold_and_warm[1];
            note_run(s);
        }
    for (size_t row = 0; row < s->count; row++) {
        double *seconds = s->samples + row * samples;
        qsort(seconds, samples, sizeof *seconds, shortest_first);
        s->rows[row].seconds = (seconds[(samples - 1) / 2] + seconds[samples / 2]) / 2;
        s->rows[row].timed_tokens = s->own.tokens;
    }
    return VKMOE_OK;
}

/* Every row is checked before any runs. */
static vkmoe_status check(study *s, vkmoe_error *error) {
    const vkmoe_description *layer = &s->layer->description;
    VKMOE_TRY(vkmoe_extensions_validate("the batch", s->batch->next, error));
    VKMOE_TRY(vkmoe_extensions_validate("params", s->params.next, error));
    float unused;
    const vkmoe_batch checked = {.tokens = s->batch->tokens,
                                 .input = s->batch->input,
                                 .token_ids = s->batch->token_ids,
                                 .output = &unused};
    VKMOE_TRY(vkmoe_batch_validate(layer, &checked, error));
    if (!s->batch->tokens) return VKMOE_REFUSE(error, "an ablation needs at least one token");
    if (s->params.samples > MOST_SAMPLES)
        return VKMOE_REFUSE(error, "samples is %u, but must be at most %d", s->params.samples,
                            MOST_SAMPLES);
    s->most_top_k = layer->top_k;
    for (vkmoe_ablation *row = s->rows; row < s->rows + s->count; row++) {
        vkmoe_description switched;
        VKMOE_TRY(vkmoe_switches_apply(&row->switches, layer, &switched, error));
        s->most_top_k = VKMOE_MAX(s->most_top_k, switched.top_k);
        *row = (vkmoe_ablation){.switches = row->switches, .no_shared = row->no_shared};
    }
    return VKMOE_OK;
}

static bool make_room(const study *s, vkmoe_batch *batch) {
    batch->output = calloc(s->slice_tokens, s->layer->description.hidden * sizeof(float));
    batch->expert_ids = calloc(s->slice_tokens, s->most_top_k * sizeof(int32_t));
    return batch->output && batch->expert_ids;
}

vkmoe_status vkmoe_layer_ablate(vkmoe_layer *layer, const vkmoe_batch *batch,
                                const vkmoe_ablate_params *params, vkmoe_ablation *ablations,
                                uint32_t count, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_REQUIRE(batch, error);
    if (!count) return VKMOE_OK;
    VKMOE_REQUIRE(ablations, error);
    study s = {.layer = layer, .batch = batch, .rows = ablations, .count = count};
    if (params) s.params = *params;
    VKMOE_TRY(check(&s, error));
    const size_t widest = VKMOE_MAX(layer->description.hidden, s.most_top_k);
    s.slice_tokens = (uint32_t)VKMOE_MIN(batch->tokens, MOST_SLICE_BYTES / (4 * widest));
    s.total_runs = count * ((batch->tokens - 1ULL) / s.slice_tokens + 1 + s.params.samples);
    s.own.flags = batch->flags & VKMOE_FORWARD_RESIDUAL;
    s.samples = calloc(count, (s.params.samples + 1) * sizeof *s.samples);
    vkmoe_status status = s.samples && make_room(&s, &s.own) && make_room(&s, &s.switched)
                              ? compare(&s, error)
                              : VKMOE_FAIL_MEMORY(error);
    if (status == VKMOE_OK && s.params.samples) status = time_rows(&s, error);
    free(s.samples);
    free(s.own.output), free(s.own.expert_ids);
    free(s.switched.output), free(s.switched.expert_ids);
    return status;
}
