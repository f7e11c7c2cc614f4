/* A model's sequences: cuts what they are fed into steps, and delivers the results. */
#include "model/extensions.h"
#include "runtime/model/steps.h"
#include "runtime/placement/arrange.h"
#include "runtime/plans.h"
#include <math.h>
#include <string.h>

enum { MOST_CAPTURED_BYTES = 128 << 20 }; /* of one step */

static int32_t *ids_of(const vkmoe_model *model, uint32_t sequence) {
    return model->ids + (size_t)sequence * model->sizes->capacity.context;
}

static vkmoe_status check_feed(const vkmoe_model *model, const vkmoe_feed *feed, bool *taken,
                               vkmoe_error *error) {
    const vkmoe_model_capacity *capacity = &model->sizes->capacity;
    VKMOE_TRY(vkmoe_extensions_validate("the feed", feed->next, error));
    VKMOE_TRY(vkmoe_sequence_claim(feed->sequence, capacity->sequences, taken, error));
    VKMOE_TRY(vkmoe_count_validate("count", feed->count, 1, UINT32_MAX, error));
    const uint32_t length = model->lengths[feed->sequence];
    if (feed->count > capacity->context - length)
        return VKMOE_REFUSE(
            error, "sequence %u holds %u ids, and %u more would overfill the context of %u",
            feed->sequence, length, feed->count, capacity->context);
    VKMOE_TRY(vkmoe_count_validate("logit_rows", feed->logit_rows, 0, feed->count, error));
    VKMOE_TRY(vkmoe_sampling_validate(&feed->sampling, error));
    return vkmoe_ids_validate(feed->ids, 0, feed->count, model->architecture->vocabulary, error);
}

static uint32_t logit_rows(const vkmoe_feed *feed) {
    return feed->logits ? VKMOE_MAX(feed->logit_rows, 1) : 0;
}

/* The first of a feed's ids that needs the head. */
static uint32_t first_output(const vkmoe_feed *feed) {
    if (feed->log_probabilities) return 0;
    return feed->count - VKMOE_MAX(logit_rows(feed), feed->next_id != NULL);
}

/* What one layer may do in a step. A submission holds at least that, and must not be too long for a
 * watchdog. It follows from sizes alone, since the cut into steps can change a result's bits. */
static double most_flops(const vkmoe_model *model) {
    double most = INFINITY;
    for (uint32_t i = 0; i < model->share_count; i++) {
        const vkmoe_device_info *info = &model->shares[i].device->info;
        if (info->kind == VKMOE_DEVICE_DISCRETE) most = fmin(most, 64 * (double)info->memory_bytes);
        else if (info->kind != VKMOE_DEVICE_SOFTWARE) most = fmin(most, 1e11);
    }
    return most;
}

static uint32_t within(uint32_t count, double most, double each) {
    return (uint32_t)fmin(count, fmax(most / each, 1));
}

/* Fills the model's spans with the next step, and returns how many there are. */
static uint32_t next_spans(vkmoe_model *model, const vkmoe_feed *feeds, uint32_t feed_count) {
    const vkmoe_architecture *m = model->architecture;
    uint32_t count = 0, longest = 0;
    for (const vkmoe_feed *feed = feeds; feed < feeds + feed_count; feed++) {
        const uint32_t reached =
            model->progress[feed - feeds].done + model->sizes->capacity.step_tokens;
        longest =
            VKMOE_MAX(longest, model->lengths[feed->sequence] + VKMOE_MIN(feed->count, reached));
    }
    uint32_t tokens = within(model->sizes->capacity.step_tokens, most_flops(model),
                             vkmoe_model_token_flops(model, longest));
    if (model->captured_layers)
        tokens = within(tokens, MOST_CAPTURED_BYTES, 4.0 * m->hidden * model->captured_layers);
    uint32_t outputs = within(model->sizes->capacity.step_outputs, most_flops(model),
                              2.0 * m->vocabulary * m->hidden);
    for (uint32_t i = 0; i < feed_count; i++) {
        const vkmoe_feed *feed = &feeds[i];
        const uint32_t done = model->progress[i].done, length = model->lengths[feed->sequence];
        const uint32_t first = VKMOE_MAX(first_output(feed), done);
        const uint32_t end = VKMOE_MIN(VKMOE_MIN(feed->count, done + tokens), first + outputs);
        if (end == done) continue;
        vkmoe_span *span = &model->spans[count];
        *span = (vkmoe_span){feed->sequence,
                             ids_of(model, feed->sequence),
                             length + feed->count,
                             length + done,
                             end - done,
                             end - VKMOE_MIN(first, end),
                             end == feed->count ? feed->sampling : (vkmoe_sampling){0}};
        model->span_feeds[count++] = i, tokens -= span->tokens, outputs -= span->outputs;
    }
    return count;
}

/* The results of the id at `index` of a feed. */
static vkmoe_status deliver(const vkmoe_model *model, const vkmoe_feed *feed, uint32_t index,
                            vkmoe_prediction prediction, const float *logits, vkmoe_error *error) {
    const size_t vocabulary = model->architecture->vocabulary;
    const uint32_t left = feed->count - index;
    if (left <= logit_rows(feed))
        memcpy(feed->logits + (logit_rows(feed) - left) * vocabulary, logits,
               vocabulary * sizeof *logits);
    if (left > 1 && feed->log_probabilities)
        feed->log_probabilities[index] = prediction.log_probability;
    if (!isnan(prediction.log_probability) ||
        !(left > 1 ? feed->log_probabilities != NULL : feed->next_id != NULL))
        return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "the logits at position %u of sequence %u are not finite: the weights hold "
                      "NaN or infinity, or a key, query or value is past f16's 65504",
                      model->lengths[feed->sequence] + index, feed->sequence);
}

static void choose_captured(vkmoe_model *model, const vkmoe_feed *feeds, uint32_t feed_count) {
    model->captured_layers = 0;
    for (uint32_t i = 0; i < model->architecture->layers; i++) {
        bool wanted = false;
        for (const vkmoe_feed *feed = feeds; feed < feeds + feed_count; feed++)
            wanted |= feed->mlp_inputs && feed->mlp_inputs[i];
        model->captured_layers += model->layers[i].captured = wanted;
    }
}

/* Of a span whose tokens come after `before` others in the step. */
static void deliver_captured(const vkmoe_model *model, const vkmoe_feed *feed,
                             const vkmoe_span *span, uint32_t before) {
    const size_t hidden = model->architecture->hidden;
    for (uint32_t i = 0; feed->mlp_inputs && i < model->architecture->layers; i++) {
        const vkmoe_model_layer *layer = &model->layers[i];
        const float *rows =
            (const float *)(layer->loaded->device->staging.mapped + layer->input_at);
        if (feed->mlp_inputs[i])
            memcpy(feed->mlp_inputs[i] + (span->first - model->lengths[feed->sequence]) * hidden,
                   rows + before * hidden, span->tokens * hidden * sizeof *rows);
    }
}

static vkmoe_status run_step(vkmoe_model *model, const vkmoe_feed *feeds, uint32_t count,
                             vkmoe_error *error) {
    bool with_logits = false;
    for (uint32_t i = 0; i < count; i++) {
        const vkmoe_feed *feed = &feeds[model->span_feeds[i]];
        const uint32_t done = model->progress[model->span_feeds[i]].done += model->spans[i].tokens;
        with_logits |= feed->count - done < logit_rows(feed);
    }
    vkmoe_step_results results;
    VKMOE_TRY(vkmoe_model_step(model, count, with_logits, &results, error));
    for (uint32_t i = 0, row = 0, before = 0; i < count; before += model->spans[i++].tokens) {
        deliver_captured(model, &feeds[model->span_feeds[i]], &model->spans[i], before);
        vkmoe_progress *progress = &model->progress[model->span_feeds[i]];
        for (uint32_t left = model->spans[i].outputs; left; left--, row++) {
            const float *logits =
                results.rows + (with_logits ? (size_t)row * model->sizes->logit_stride : 0);
            progress->next_id = results.predictions[row].id;
            VKMOE_TRY(deliver(model, &feeds[model->span_feeds[i]], progress->done - left,
                              results.predictions[row], logits, error));
        }
    }
    return VKMOE_OK;
}

/* Layers with one expert have no routing to switch. */
static vkmoe_status vary_layers(vkmoe_model *model, const vkmoe_switches *switches,
                                vkmoe_error *error) {
    for (uint32_t i = 0; i < model->architecture->layers; i++) {
        vkmoe_model_layer *layer = &model->layers[i];
        const bool routes = switches && layer->loaded->description.experts > 1;
        VKMOE_TRY_IN(
            vkmoe_layer_vary(layer->loaded, routes ? &switches->head : NULL, &layer->varied, error),
            "layer %u", i);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_model_feed(vkmoe_model *model, const vkmoe_feed *feeds, uint32_t feed_count,
                              vkmoe_error *error) {
    VKMOE_REQUIRE(model, error);
    if (feed_count) VKMOE_REQUIRE(feeds, error);
    VKMOE_TRY(
        vkmoe_count_validate("feed_count", feed_count, 0, model->sizes->capacity.sequences, error));
    bool taken[VKMOE_MAX_SEQUENCES] = {false};
    for (uint32_t i = 0; i < feed_count; i++) {
        const vkmoe_status status = check_feed(model, &feeds[i], taken, error);
        if (status != VKMOE_OK && feed_count > 1) vkmoe_error_prefix(error, "feed %u", i);
        VKMOE_TRY(status);
    }
    VKMOE_TRY(vkmoe_experts_prepare(model->device, error));
    VKMOE_TRY(vary_layers(model, model->switched ? &model->switches : NULL, error));
    choose_captured(model, feeds, feed_count);
    /* The ids lie past each sequence's end until all has gone well. */
    for (const vkmoe_feed *feed = feeds; feed < feeds + feed_count; feed++) {
        memmove(ids_of(model, feed->sequence) + model->lengths[feed->sequence], feed->ids,
                feed->count * sizeof *feed->ids);
        model->progress[feed - feeds].done = 0;
    }
    for (uint32_t count; (count = next_spans(model, feeds, feed_count));)
        VKMOE_TRY(run_step(model, feeds, count, error));
    for (uint32_t i = 0; i < feed_count; i++) {
        model->lengths[feeds[i].sequence] += feeds[i].count;
        if (feeds[i].next_id) *feeds[i].next_id = model->progress[i].next_id;
    }
    return VKMOE_OK;
}

const int32_t *vkmoe_model_get_ids(const vkmoe_model *model, uint32_t sequence, uint32_t *count) {
    const bool exists = sequence < model->sizes->capacity.sequences;
    *count = exists ? model->lengths[sequence] : 0;
    return ids_of(model, exists ? sequence : 0);
}

uint32_t vkmoe_model_keep_prefix(vkmoe_model *model, uint32_t sequence, const int32_t *ids,
                                 uint32_t count) {
    uint32_t length, kept = 0;
    const int32_t *held = vkmoe_model_get_ids(model, sequence, &length);
    while (ids && kept < VKMOE_MIN(length, count) && held[kept] == ids[kept]) kept++;
    if (length) model->lengths[sequence] = kept;
    return kept;
}

vkmoe_status vkmoe_model_switch(vkmoe_model *model, const vkmoe_switches *switches, bool no_shared,
                                vkmoe_error *error) {
    VKMOE_REQUIRE(model, error);
    if (switches) VKMOE_TRY(vkmoe_extensions_validate("the switches", switches->head.next, error));
    vkmoe_switches given = switches ? *switches : (vkmoe_switches){0};
    given.head.type = VKMOE_EXTENSION_SWITCHES;
    VKMOE_TRY(vary_layers(model, switches ? &given : NULL, error));
    model->switched = switches, model->switches = given, model->no_shared = no_shared;
    memset(model->lengths, 0, sizeof model->lengths);
    for (uint32_t i = 0; i < model->share_count; i++) model->shares[i].device->repeatable = NULL;
    return VKMOE_OK;
}
