#include "measure.h"

#include <math.h>
#include <stdlib.h>

#include "common/batch.h"
#include "common/describe.h"
#include "common/placement_report.h"
#include "floor.h"
#include "skew.h"

enum { LEAST_CHECKED = 2, MOST_CHECKED = 16, PASS_SAMPLES = 9, SLOW_PASS_SAMPLES = 3 };

#define CHECKED_WEIGHTS 2e9 /* about half a second of the CPU reference */

static void require_finite(const chain *layers, const vkmoe_batch *batch, cell *result) {
    const size_t count = (size_t)batch->tokens * layers->description.hidden;
    size_t finite = 0;
    while (finite < count && isfinite(batch->output[finite])) finite++;
    if (finite < count) cell_withhold_time(result, CELL_FAILED, "the output is not finite");
}

/* Runs without the residual, beside which the layer's own output would be too small to judge. */
static vkmoe_status check_cell(const chain *layers, const vkmoe_batch *batch, cell *result,
                               vkmoe_error *error) {
    const double affordable = CHECKED_WEIGHTS / floor_token_weights(&layers->description);
    const uint32_t checked = (uint32_t)fmin(fmax(affordable, LEAST_CHECKED), MOST_CHECKED);
    VKMOE_TRY(engine_check(layers, batch, checked, result, error));
    require_finite(layers, batch, result);
    return VKMOE_OK;
}

/* Warms up for as many runs as the whole layer did. A queue without timestamps is no failure. */
static vkmoe_status time_passes(const chain *layers, uint32_t length, const vkmoe_batch *batch,
                                const timing *whole, cell *result, vkmoe_error *error) {
    const uint32_t samples = whole->samples < PASS_SAMPLES ? SLOW_PASS_SAMPLES : PASS_SAMPLES;
    const uint32_t runs = whole->first + samples;
    double *seconds = calloc(runs, VKMOE_PASS_COUNT * sizeof *seconds);
    if (!seconds) return VKMOE_FAIL_MEMORY(error);
    const vkmoe_status status =
        engine_time_passes(layers->layers, length, batch, seconds, runs, error);
    result->has_passes = status == VKMOE_OK;
    for (uint32_t pass = 0; result->has_passes && pass < VKMOE_PASS_COUNT; pass++) {
        double times[PASS_SAMPLES];
        for (uint32_t i = 0; i < samples; i++)
            times[i] = seconds[(whole->first + i) * VKMOE_PASS_COUNT + pass];
        result->passes_us[pass] = 1e6 * median_sort(times, samples) / length;
    }
    free(seconds);
    if (status != VKMOE_ERROR_UNSUPPORTED) return status;
    line_add_item(&result->note, "; ", "no passes: %s", error->message);
    return VKMOE_OK;
}

void cell_count_traffic(cell *result, vkmoe_device *device, double forwards) {
    if (placement_is_spread(device))
        result->traffic = traffic_count(device), result->forwards = forwards;
}

void cell_record_time(cell *result, const timing *timed, uint32_t length) {
    result->median_us = 1e6 * timed->median_seconds / length;
    result->p95_us = 1e6 * timed->p95_seconds / length;
    result->samples = timed->samples;
    for (uint32_t i = 0; i < timed->samples; i++)
        result->samples_us[i] = 1e6 * timed->seconds[timed->first + i] / length;
    result->settled = timed->settled;
    const line traffic = traffic_line(&result->traffic, result->forwards);
    if (traffic.text[0]) line_add_item(&result->note, "; ", "%s", traffic.text);
}

static void record_chain(const chain *layers, uint32_t length, cell *result) {
    result->chain_layers = length;
    result->weight_copies = layers->copies;
    const uint32_t wanted = chain_copies_wanted(layers);
    if (layers->copies < wanted)
        line_add_item(&result->note, "; ", "memory held %u of %u weight copies, so caches may help",
                      layers->copies, wanted);
}

static vkmoe_status time_cell(const chain *layers, const vkmoe_batch *tokens, cell *result,
                              vkmoe_error *error) {
    const vkmoe_batch batch = {.tokens = tokens->tokens,
                               .flags = VKMOE_FORWARD_RESIDUAL,
                               .input = tokens->input,
                               .token_ids = tokens->token_ids,
                               .output = tokens->output};
    const uint32_t length = chain_length(layers, batch.tokens);
    layer_work work;
    VKMOE_TRY(floor_count_work(layers, tokens, &work, error));
    timing timed = timing_start(BENCH_TIMING(chain_is_on_software(layers) ? 1 : 5));
    do {
        vkmoe_device_reset_counters(layers->device);
        VKMOE_TRY(engine_time(layers->layers, length, &batch, timed.seconds, timed.runs, error));
    } while (timing_needs_more(&timed));
    cell_count_traffic(result, layers->device, (double)timed.runs * length);
    require_finite(layers, &batch, result);
    if (result->status != CELL_OK) return VKMOE_OK;
    if (result->wants_passes) VKMOE_TRY(time_passes(layers, length, &batch, &timed, result, error));
    result->work = work;
    cell_record_time(result, &timed, length);
    record_chain(layers, length, result);
    return VKMOE_OK;
}

static vkmoe_status attempt(chain *layers, uint32_t copies, const vkmoe_batch *batch, cell *result,
                            vkmoe_error *error) {
    const line name = line_of("%s, %s", layers->name, plural_line(batch->tokens, "token").text);
    VKMOE_TRY(chain_load(layers, copies, error));
    progress_show("%s: checking", name.text);
    VKMOE_TRY(check_cell(layers, batch, result, error));
    if (result->status != CELL_OK) return VKMOE_OK;
    progress_show("%s: timing", name.text);
    return time_cell(layers, batch, result, error);
}

/* Other programs may hold device memory, so running out is answered with one copy fewer. */
static vkmoe_status measure(chain *layers, uint32_t copies, cell *result, vkmoe_error *error) {
    host_batch tokens;
    vkmoe_status status = VKMOE_ERROR_MEMORY;
    if (batch_generate(&layers->description, result->tokens, layers->seed, &tokens, error) ==
        VKMOE_OK)
        for (; copies && status == VKMOE_ERROR_MEMORY; copies--)
            status = attempt(layers, copies, &tokens.batch, result, error);
    batch_free(&tokens);
    return status;
}

void cell_measure(chain *layers, cell *result) {
    vkmoe_error error;
    result->error = result->median_us = result->p95_us = NAN;
    result->work = (layer_work){NAN, NAN, NAN};
    if (vkmoe_description_validate(&layers->description, &error) != VKMOE_OK ||
        skew_validate(layers, &error) != VKMOE_OK) {
        cell_withhold_time(result, CELL_SKIPPED, error.message);
        return;
    }
    const uint32_t copies = layers->copies ? layers->copies : chain_copies_fitting(layers);
    if (!copies) {
        const line size = bytes_line(vkmoe_description_get_sizes(&layers->description).total_bytes);
        cell_withhold_time(result, CELL_SKIPPED,
                           line_of("a layer of %s does not fit the device", size.text).text);
        return;
    }
    const vkmoe_status status = measure(layers, copies, result, &error);
    if (status == VKMOE_OK) return;
    const bool too_large = status == VKMOE_ERROR_MEMORY || status == VKMOE_ERROR_UNSUPPORTED;
    cell_withhold_time(result, too_large ? CELL_SKIPPED : CELL_FAILED, error.message);
    chain_unload(layers); /* so that the next cell starts with every copy again */
}

void cell_keep_better(cell *kept, const cell *other) {
    static const int RANKS[] = {[CELL_OK] = 2, [CELL_FAILED] = 1, [CELL_SKIPPED] = 0};
    const bool replace =
        RANKS[other->status] > RANKS[kept->status] || other->median_us < kept->median_us;
    const cell dropped = replace ? *kept : *other;
    if (replace) *kept = *other;
    if (dropped.status == CELL_FAILED && kept->status == CELL_OK)
        line_add_item(&kept->note, "; ", "another layout failed: %s", dropped.note.text);
}
