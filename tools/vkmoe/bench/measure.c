#include "measure.h"

#include <math.h>
#include <stdlib.h>

#include "common/batch.h"
#include "engine.h"
#include "skew.h"
#include "common/describe.h"
#include "common/placement_report.h"
#include "common/progress.h"

enum { LEAST_CHECKED = 2, MOST_CHECKED = 16, PASS_SAMPLES = 9, SLOW_PASS_SAMPLES = 3 };

#define CHECKED_WEIGHTS 2e9 /* about half a second of the CPU reference */

void cell_withhold_time(cell *result, cell_status status, const char *why) {
    result->status = status;
    result->note = line_of("%s", why);
}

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
    const vkmoe_status status = engine_check(layers, batch, checked, result, error);
    if (status == VKMOE_OK) require_finite(layers, batch, result);
    return status;
}

/* A call copies tokens in and out, during which clocks fall. So one call must hold the warm-up and
 * all the samples, and shorter calls only show how long it has to be. */
static vkmoe_status take_samples(const chain *layers, uint32_t length, const vkmoe_batch *batch,
                                 sample_summary *summary, double *kept, cell *result,
                                 vkmoe_error *error) {
    const uint32_t least = chain_is_on_software(layers) ? 1 : 5;
    for (uint32_t runs = 1; runs; runs = summary->runs_needed) {
        double *seconds = calloc(runs, sizeof *seconds);
        if (!seconds) return batch_out_of_memory(error);
        vkmoe_device_reset_counters(layers->device);
        const vkmoe_status status =
            engine_time(layers->layers, length, batch, seconds, runs, error);
        if (placement_is_spread(layers->device))
            result->traffic = traffic_count(layers->device),
            result->forwards = (double)runs * length;
        if (status == VKMOE_OK) {
            *summary = samples_summarize(seconds, runs, least);
            for (uint32_t i = 0; i < summary->samples; i++) kept[i] = seconds[summary->first + i];
        }
        free(seconds);
        if (status != VKMOE_OK) return status;
    }
    return VKMOE_OK;
}

/* Warms up for as many runs as the whole layer did. A queue without timestamps is no failure. */
static vkmoe_status time_passes(const chain *layers, uint32_t length, const vkmoe_batch *batch,
                                const sample_summary *whole, cell *result, vkmoe_error *error) {
    const uint32_t samples = whole->samples < PASS_SAMPLES ? SLOW_PASS_SAMPLES : PASS_SAMPLES;
    const uint32_t runs = whole->first + samples;
    double *seconds = calloc(runs, VKMOE_PASS_COUNT * sizeof *seconds);
    if (!seconds) return batch_out_of_memory(error);
    const vkmoe_status status =
        engine_time_passes(layers->layers, length, batch, seconds, runs, error);
    result->has_passes = status == VKMOE_OK;
    for (uint32_t pass = 0; result->has_passes && pass < VKMOE_PASS_COUNT; pass++) {
        double times[PASS_SAMPLES];
        for (uint32_t i = 0; i < samples; i++)
            times[i] = seconds[(whole->first + i) * VKMOE_PASS_COUNT + pass];
        result->passes_us[pass] = 1e6 * samples_describe(times, samples).median_seconds / length;
    }
    free(seconds);
    if (status != VKMOE_ERROR_UNSUPPORTED) return status;
    line_add_item(&result->note, "; ", line_of("no passes: %s", error->message).text);
    return VKMOE_OK;
}

static void record_time(const chain *layers, uint32_t length, const sample_summary *summary,
                        const double *seconds, cell *result) {
    result->median_us = 1e6 * summary->median_seconds / length;
    result->p95_us = 1e6 * summary->p95_seconds / length;
    result->samples = summary->samples;
    for (uint32_t i = 0; i < summary->samples; i++)
        result->samples_us[i] = 1e6 * seconds[i] / length;
    result->settled = summary->settled;
    result->chain_layers = length;
    result->weight_copies = layers->copies;
    const line traffic = traffic_line(&result->traffic, result->forwards);
    if (traffic.text[0]) line_add_item(&result->note, "; ", traffic.text);
    const uint32_t wanted = chain_copies_wanted(layers);
    if (layers->copies < wanted)
        line_add_item(&result->note, "; ",
                      line_of("memory held %u of %u weight copies, so caches may help",
                              layers->copies, wanted)
                          .text);
}

static vkmoe_status time_cell(const chain *layers, const vkmoe_batch *tokens, cell *result,
                              vkmoe_error *error) {
    const vkmoe_batch batch = {.tokens = tokens->tokens,
                               .flags = VKMOE_FORWARD_RESIDUAL,
                               .input = tokens->input,
                               .token_ids = tokens->token_ids,
                               .output = tokens->output};
    const uint32_t length = chain_length(layers, batch.tokens);
    sample_summary summary = {0};
    double seconds[MAX_SAMPLES];
    layer_work work;
    vkmoe_status status = floor_count_work(layers, tokens, &work, error);
    if (status == VKMOE_OK)
        status = take_samples(layers, length, &batch, &summary, seconds, result, error);
    if (status != VKMOE_OK) return status;
    require_finite(layers, &batch, result);
    if (result->status != CELL_OK) return VKMOE_OK;
    if (result->wants_passes) status = time_passes(layers, length, &batch, &summary, result, error);
    if (status != VKMOE_OK) return status;
    result->work = work;
    record_time(layers, length, &summary, seconds, result);
    return VKMOE_OK;
}

static vkmoe_status attempt(chain *layers, uint32_t copies, const vkmoe_batch *batch, cell *result,
                            vkmoe_error *error) {
    const line name = line_of("%s, %s", layers->name, plural_line(batch->tokens, "token").text);
    vkmoe_status status = chain_load(layers, copies, error);
    if (status != VKMOE_OK) return status;
    progress_show(line_of("%s: checking", name.text).text);
    status = check_cell(layers, batch, result, error);
    if (status != VKMOE_OK || result->status != CELL_OK) return status;
    progress_show(line_of("%s: timing", name.text).text);
    return time_cell(layers, batch, result, error);
}

/* Other programs may hold device memory, so running out is answered with one copy fewer. */
static vkmoe_status measure(chain *layers, uint32_t copies, cell *result, vkmoe_error *error) {
    host_batch tokens;
    vkmoe_status status = batch_out_of_memory(error);
    if (batch_generate(&layers->description, result->tokens, layers->seed, &tokens))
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
        !skew_is_possible(layers, &error)) {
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
        line_add_item(&kept->note, "; ",
                      line_of("another layout failed: %s", dropped.note.text).text);
}
