/* Judging a finished batch against the reference. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/reference.h>

#include "model/evaluation.h"
#include "model/margin.h"
#include "util/error.h"

/* How far rounding may move a product, in tolerances of the root-sum-square of its terms. The
 * coarsest arithmetic that is allowed, f16 sums of 16 terms, moves it by 6.4e-4 of that (root mean
 * square), so this is about ten standard deviations. The fast precision's bytes are some ten times
 * as coarse, and so is its tolerance. */
#define REACH 1.25

static bool is_expert(const vkmoe_description *layer, int32_t id) {
    return id >= 0 && (uint32_t)id < layer->experts;
}

/* Here and below, `token` counts from the start of the block. Given weights are input too. */
static bool is_finite_token(const vkmoe_evaluation *work, size_t token) {
    const vkmoe_description *layer = &work->weights->description;
    for (size_t i = token * layer->hidden; i < (token + 1) * layer->hidden; i++)
        if (!isfinite(work->input[i])) return false;
    if (work->batch->flags & VKMOE_FORWARD_GIVEN_ROUTING)
        for (size_t i = token * layer->top_k; i < (token + 1) * layer->top_k; i++)
            if (is_expert(layer, work->expert_ids[i]) && !isfinite(work->expert_weights[i]))
                return false;
    return true;
}

static uint32_t count_id(const int32_t *ids, uint32_t count, int32_t id) {
    uint32_t found = 0;
    for (uint32_t k = 0; k < count; k++) found += ids[k] == id;
    return found;
}

/* Only a hash table may name an expert twice. */
static bool are_valid_experts(const vkmoe_description *layer, const int32_t *ids) {
    for (uint32_t k = 0; k < layer->top_k; k++)
        if (!is_expert(layer, ids[k]) || (!layer->hash_rows && count_id(ids, k, ids[k])))
            return false;
    return true;
}

static bool are_same_experts(const int32_t *ids, const int32_t *others, uint32_t count) {
    for (uint32_t k = 0; k < count; k++)
        if (count_id(ids, count, ids[k]) != count_id(others, count, ids[k])) return false;
    return true;
}

/* Whether the batch's routing is acceptable. Acceptable experts replace the reference's. */
static bool adopt_routing(vkmoe_evaluation *work, vkmoe_margin *margin, size_t token) {
    const vkmoe_description *layer = &work->weights->description;
    const size_t in_block = token * layer->top_k, in_batch = (work->first + token) * layer->top_k;
    const int32_t *chosen = work->batch->expert_ids + in_batch;
    int32_t *expected = work->expert_ids + in_block;
    if (!are_valid_experts(layer, chosen)) return false;
    if (!is_finite_token(work, token)) return true;

    vkmoe_margin_measure(margin, work->logits + token * layer->experts,
                         work->logit_sizes + token * layer->experts);
    if (layer->hash_rows ? !are_same_experts(chosen, expected, layer->top_k)
                         : !vkmoe_margin_allows_experts(margin, chosen))
        return false;
    memcpy(expected, chosen, layer->top_k * sizeof *chosen);
    return vkmoe_margin_allows_weights(margin, chosen, work->batch->expert_weights + in_batch,
                                       work->expert_weights + in_block);
}

typedef struct judge {
    double tolerance;
    vkmoe_margin margin;
    vkmoe_verdict verdict;
    /* The squares of all tokens' distances, and of what they are relative to. */
    double distance, size;
} judge;

static double output_error(const vkmoe_evaluation *work, size_t token, judge *j) {
    const size_t hidden = work->weights->description.hidden;
    const double *expected = work->output + token * hidden;
    const float *output = work->batch->output + (work->first + token) * hidden;
    double distance = 0, norm = 0;
    for (size_t i = 0; i < hidden; i++) {
        const double difference = output[i] - expected[i];
        if (!isfinite(difference)) return INFINITY;
        /* A device may flush what is below f32's normal range. */
        if (fabs(difference) >= FLT_MIN) distance += difference * difference;
        norm += expected[i] * expected[i];
    }
    const double tolerance = work->reach / REACH;
    const double size = fmax(fmax(sqrt(norm), work->term_norms[token] / 10),
                             sqrt(work->slack_squares[token]) / tolerance);
    j->distance += distance, j->size += size * size;
    return distance == 0 ? 0 : size == 0 ? INFINITY : sqrt(distance) / size;
}

static void judge_block(vkmoe_evaluation *work, void *user) {
    judge *j = user;
    vkmoe_verdict *verdict = &j->verdict;
    j->margin.router = &work->router;
    for (uint32_t token = 0; token < work->tokens; token++) {
        if (work->batch->flags & VKMOE_FORWARD_GIVEN_ROUTING ||
            adopt_routing(work, &j->margin, token))
            continue;
        if (!verdict->misrouted) verdict->first_misrouted = work->first + token;
        verdict->misrouted++;
    }
    if (work->batch->flags & VKMOE_FORWARD_ROUTE_ONLY) return;
    work->reach = REACH * j->tolerance;
    vkmoe_evaluation_combine(work);
    for (uint32_t token = 0; token < work->tokens; token++) {
        const double error = is_finite_token(work, token) ? output_error(work, token, j) : 0;
        if (error <= verdict->error) continue;
        verdict->error = error;
        verdict->worst_token = work->first + token;
    }
}

vkmoe_status vkmoe_reference_verify(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                    vkmoe_verdict *verdict, vkmoe_error *error) {
    return vkmoe_reference_verify_at(weights, batch, VKMOE_PRECISION_DEFAULT, verdict, error);
}

vkmoe_status vkmoe_reference_verify_at(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                       vkmoe_precision precision, vkmoe_verdict *verdict,
                                       vkmoe_error *error) {
    VKMOE_REQUIRE(verdict, error);
    *verdict = (vkmoe_verdict){0};
    if (batch && batch->tokens && batch->input) { /* the evaluation refuses a batch without input */
        VKMOE_REQUIRE(batch->expert_ids, error);
        VKMOE_REQUIRE(batch->expert_weights, error);
        if (batch->output == batch->input && !(batch->flags & VKMOE_FORWARD_ROUTE_ONLY))
            return VKMOE_REFUSE(error, "the output has replaced the input, which verifying needs");
    }
    judge *j = calloc(1, sizeof *j);
    if (!j) return VKMOE_FAIL_MEMORY(error);
    const bool fast = precision == VKMOE_PRECISION_FAST;
    j->tolerance = fast ? VKMOE_FAST_TOLERANCE : VKMOE_TOLERANCE;
    const vkmoe_status status = vkmoe_evaluate(weights, batch, judge_block, j, error);
    j->verdict.passed = !j->verdict.misrouted && j->verdict.error <= j->tolerance &&
                        (!fast || sqrt(j->distance) <= VKMOE_FAST_BATCH_TOLERANCE * sqrt(j->size));
    if (status == VKMOE_OK) *verdict = j->verdict;
    free(j);
    return status;
}
