#include "feeds.h"

#include <math.h>
#include <stdlib.h>

#include "util/error.h"

enum { CONTEXT = 400, MOST_ROWS = 128 /* that one test judges */ };

/* A near tie in routing may go the other way, so a few positions may be far off. */
#define NINE_IN_TEN_TOLERANCE 2e-2

/* Many tokens take tiles, and a few the mat-vec. A long context is split among workgroups. */
const test_feed TEST_FEEDS[TEST_FEED_COUNT] = {
    {"prompt", .calls = 2, {0}, {45}},
    {"few tokens", .calls = 4, {0}, {5}},
    {"decoding", .calls = 24, {0}, {1}},
    {"long context", .calls = 10, {CONTEXT - 10}, {1}},
    {"sequences", .calls = 4, {300, 0, 30}, {1, 3, 1}},
    {"sampling", .calls = 10, {9, 9, 9}, {1, 1, 1}, {.temperature = 4, .top_k = 6, .seed = 1}},
};

struct model_trial {
    vkmoe_model *model;
    size_t vocabulary;
    int32_t ids[TEST_SEQUENCES][CONTEXT];
    float *expected; /* [TEST_SEQUENCES, CONTEXT, vocabulary], as far as any test goes */
    float *found;    /* [MOST_ROWS, vocabulary] */
};

typedef struct tally {
    double errors[MOST_ROWS];
    uint32_t rows, worst_row;
    uint32_t wrong_ids;  /* that the rules of sampling exclude */
    uint32_t runners_up; /* drawn ids that were not the likeliest */
} tally;

static float *expected_row(const model_trial *trial, size_t sequence, size_t position) {
    return trial->expected + (sequence * CONTEXT + position) * trial->vocabulary;
}

static vkmoe_status run_reference(model_trial *trial, const vkmoe_model_weights *weights,
                                  uint32_t sequence, vkmoe_error *error) {
    uint32_t length = 0;
    for (const test_feed *test = TEST_FEEDS; test < TEST_FEEDS + TEST_FEED_COUNT; test++) {
        const uint32_t end = test->before[sequence] + test->calls * test->tokens[sequence];
        if (end > length) length = end;
    }
    float draws[CONTEXT];
    vkmoe_values_generate(sequence, draws, CONTEXT);
    for (size_t i = 0; i < CONTEXT; i++)
        trial->ids[sequence][i] = (int32_t)((size_t)fabsf(draws[i] * 1e6F) % trial->vocabulary);
    return vkmoe_reference_run_model(weights, trial->ids[sequence], length,
                                     expected_row(trial, sequence, 0), error);
}

vkmoe_status model_trial_create(vkmoe_device *device, const vkmoe_architecture *architecture,
                                model_trial **trial, vkmoe_error *error) {
    model_trial *made = *trial = calloc(1, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->vocabulary = architecture->vocabulary;
    made->expected = calloc(made->vocabulary * TEST_SEQUENCES * CONTEXT, sizeof(float));
    made->found = calloc(made->vocabulary * MOST_ROWS, sizeof(float));
    if (!made->expected || !made->found) return VKMOE_FAIL_MEMORY(error);
    vkmoe_model_weights *weights;
    VKMOE_TRY(vkmoe_model_weights_generate(architecture, 0, &weights, error));
    const vkmoe_model_params params = {.capacity = {.context = CONTEXT, TEST_SEQUENCES}};
    vkmoe_status status = vkmoe_model_load(device, weights, &params, &made->model, error);
    for (uint32_t i = 0; status == VKMOE_OK && i < TEST_SEQUENCES; i++)
        status = run_reference(made, weights, i, error);
    vkmoe_model_weights_destroy(weights);
    return status;
}

void model_trial_destroy(model_trial *trial) {
    if (!trial) return;
    vkmoe_model_destroy(trial->model);
    free(trial->expected);
    free(trial->found);
    free(trial);
}

static void judge_row(const float *found, const float *expected, size_t count, tally *all) {
    double distance = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        const double difference = (double)found[i] - expected[i];
        distance += difference * difference, size += (double)expected[i] * expected[i];
    }
    all->errors[all->rows] = isfinite(distance) ? sqrt(distance / size) : INFINITY;
    if (all->errors[all->rows] > all->errors[all->worst_row]) all->worst_row = all->rows;
    all->rows++;
}

/* By the device's own logits, so that no near tie matters. */
static void judge_id(const vkmoe_feed *feed, size_t vocabulary, tally *all) {
    const float *logits = feed->logits + (feed->count - 1) * vocabulary;
    const size_t id = (size_t)*feed->next_id;
    uint32_t likelier = 0;
    for (size_t i = 0; i < vocabulary; i++) likelier += id >= vocabulary || logits[i] > logits[id];
    all->wrong_ids += likelier >= (feed->sampling.top_k ? feed->sampling.top_k : 1);
    all->runners_up += likelier > 0;
}

static vkmoe_status feed_once(const test_feed *test, uint32_t call, model_trial *trial, tally *all,
                              vkmoe_error *error) {
    vkmoe_feed feeds[TEST_SEQUENCES];
    int32_t next_ids[TEST_SEQUENCES];
    uint32_t count = 0;
    for (float *logits = trial->found; count < TEST_SEQUENCES && test->tokens[count]; count++) {
        const uint32_t tokens = test->tokens[count];
        feeds[count] = (vkmoe_feed){.sequence = count,
                                    .ids = &trial->ids[count][test->before[count] + call * tokens],
                                    .count = tokens,
                                    .sampling = test->sampling,
                                    .next_id = &next_ids[count],
                                    .logits = logits,
                                    .logit_rows = tokens};
        logits += tokens * trial->vocabulary;
    }
    VKMOE_TRY(vkmoe_model_feed(trial->model, feeds, count, error));
    for (const vkmoe_feed *feed = feeds; feed < feeds + count; feed++) {
        const size_t first = (size_t)(feed->ids - trial->ids[feed->sequence]);
        for (size_t i = 0; i < feed->count; i++)
            judge_row(feed->logits + i * trial->vocabulary,
                      expected_row(trial, feed->sequence, first + i), trial->vocabulary, all);
        judge_id(feed, trial->vocabulary, all);
    }
    return VKMOE_OK;
}

static vkmoe_status start_sequences(const test_feed *test, model_trial *trial, vkmoe_error *error) {
    for (uint32_t i = 0; i < TEST_SEQUENCES; i++) {
        const uint32_t kept =
            vkmoe_model_keep_prefix(trial->model, i, trial->ids[i], test->before[i]);
        const vkmoe_feed rest = {
            .sequence = i, .ids = trial->ids[i] + kept, .count = test->before[i] - kept};
        if (rest.count) VKMOE_TRY(vkmoe_model_feed(trial->model, &rest, 1, error));
    }
    return VKMOE_OK;
}

static int compare_errors(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

vkmoe_status test_feed_check(const test_feed *test, model_trial *trial, vkmoe_precision precision,
                             vkmoe_verdict *verdict, line *words, vkmoe_error *error) {
    tally all = {0};
    VKMOE_TRY(start_sequences(test, trial, error));
    for (uint32_t call = 0; call < test->calls; call++)
        VKMOE_TRY(feed_once(test, call, trial, &all, error));
    qsort(all.errors, all.rows, sizeof *all.errors, compare_errors);
    const double median = all.errors[all.rows / 2], most = all.errors[(9 * all.rows - 1) / 10];
    const bool finite = isfinite(all.errors[all.rows - 1]);
    const bool stuck = test->sampling.top_k > 1 && !all.runners_up;
    const bool fast = precision == VKMOE_PRECISION_FAST;
    const double median_limit = fast ? VKMOE_FAST_BATCH_TOLERANCE : VKMOE_TOLERANCE,
                 most_limit = fast ? VKMOE_FAST_TOLERANCE : NINE_IN_TEN_TOLERANCE;
    *verdict = (vkmoe_verdict){.passed = median <= median_limit && most <= most_limit && finite &&
                                         !all.wrong_ids && !stuck,
                               .error = median,
                               .worst_token = all.worst_row};
    *words = line_of("median error %.1e (limit %.1e), 9 in 10 %.1e (limit %.1e)", median,
                     median_limit, most, most_limit);
    if (!finite) line_append(words, ", logits that are not finite");
    if (all.wrong_ids) line_append(words, ", %s", plural_line(all.wrong_ids, "wrong id").text);
    if (stuck) line_append(words, ", only the likeliest id is ever drawn");
    return VKMOE_OK;
}
