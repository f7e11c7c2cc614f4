/* Judging ggml by the CPU reference. ggml may round the router's product to f16, and then rightly
 * choose other experts than the reference would. So each step is judged on ggml's own result of
 * the step before: the logits, then the experts and their weights, then the output. */
#include <math.h>
#include <stdlib.h>

#include "forward.h"

/* Activations of 8 bits cost about 1e-2, and sums in f16 some more. */
#define TOLERANCE 5e-2

typedef struct judge {
    const vkmoe_weights *weights;
    const vkmoe_batch *batch;
    float *logits;      /* ggml's, of every token */
    float *row, *zeros; /* of the hidden size */
    double error;
    uint32_t misrouted;
} judge;

static vkmoe_batch one_token(const judge *check, size_t token, uint32_t flags) {
    const vkmoe_batch *all = check->batch;
    const size_t hidden = check->weights->description.hidden,
                 top_k = check->weights->description.top_k;
    return (vkmoe_batch){.tokens = 1,
                         .flags = flags,
                         .input = all->input + token * hidden,
                         .token_ids = all->token_ids + token,
                         .output = all->output + token * hidden,
                         .expert_ids = all->expert_ids + token * top_k,
                         .expert_weights = all->expert_weights + token * top_k};
}

/* Relative to the logits' norm, or to the norm that they usually have: 1 for each. */
static double logit_error(const judge *check, const float *input, const float *logits) {
    const vkmoe_description *layer = &check->weights->description;
    float bias[VKMOE_MAX_EXPERTS] = {0};
    if (layer->router_biased) vkmoe_matrix_decode_row(&check->weights->router_bias, 0, bias);
    double distance = 0, norm = 0;
    for (uint32_t e = 0; e < layer->experts; e++) {
        vkmoe_matrix_decode_row(&check->weights->router, e, check->row);
        double logit = bias[e];
        for (uint32_t i = 0; i < layer->hidden; i++) logit += (double)check->row[i] * input[i];
        distance += (logits[e] - logit) * (logits[e] - logit);
        norm += logit * logit;
    }
    return isfinite(distance) ? sqrt(distance / fmax(norm, layer->experts)) : INFINITY;
}

static bool has_other_group_rule(const vkmoe_description *layer) {
    return layer->groups_kept < layer->groups && layer->group_best != 2;
}

/* With ggml's logits as the router's bias, a token of zeros has just those logits. */
static vkmoe_status judge_choice(judge *check, size_t token, const float *logits,
                                 vkmoe_error *error) {
    vkmoe_weights weights = *check->weights;
    weights.description.router_biased = true;
    weights.router_bias = (vkmoe_matrix){
        .data = logits, .format = VKMOE_FORMAT_F32, .rows = 1, .columns = weights.router.rows};
    if (has_other_group_rule(&weights.description)) weights.description.group_best = 2;
    vkmoe_batch batch = one_token(check, token, VKMOE_FORWARD_ROUTE_ONLY);
    batch.input = check->zeros;
    vkmoe_verdict verdict;
    const vkmoe_status status = vkmoe_reference_verify(&weights, &batch, &verdict, error);
    check->misrouted += verdict.misrouted;
    return status;
}

static vkmoe_status judge_token(judge *check, size_t token, vkmoe_error *error) {
    const float *logits = check->logits + token * check->weights->description.experts;
    const vkmoe_batch routed = one_token(check, token, VKMOE_FORWARD_GIVEN_ROUTING);
    check->error = fmax(check->error, logit_error(check, routed.input, logits));
    vkmoe_verdict verdict;
    const vkmoe_status status = vkmoe_reference_verify(check->weights, &routed, &verdict, error);
    check->error = fmax(check->error, verdict.error);
    return status == VKMOE_OK ? judge_choice(check, token, logits, error) : status;
}

static void record(const judge *check, cell *result) {
    result->error = check->error;
    result->note = (line){""};
    if (check->error > TOLERANCE || check->misrouted) {
        line why =
            line_of("%s: worst error %.1e (limit %.0e)", result->path, check->error, TOLERANCE);
        if (check->misrouted)
            line_append(&why, ", %s misrouted", plural_line(check->misrouted, "token").text);
        cell_withhold_time(result, CELL_FAILED, why.text);
    } else if (has_other_group_rule(&check->weights->description))
        result->note = line_of("unchecked against this layer's group rule: ggml ranks a group by "
                               "its best two experts, and is checked by that rule");
}

vkmoe_status engine_check(const chain *layers, const vkmoe_batch *batch, uint32_t most,
                          cell *result, vkmoe_error *error) {
    const vkmoe_description *layer = &layers->description;
    judge check = {.weights = layers->weights,
                   .batch = batch,
                   .logits = calloc(batch->tokens, layer->experts * sizeof(float)),
                   .row = calloc(layer->hidden, sizeof(float)),
                   .zeros = calloc(layer->hidden, sizeof(float))};
    const bool allocated = check.logits && check.row && check.zeros;
    vkmoe_status status = allocated ? forward_layer(layers->layers[0], batch, check.logits, error)
                                    : VKMOE_FAIL_MEMORY(error);
    const size_t count = batch->tokens < most ? batch->tokens : most;
    for (size_t i = 0; allocated && status == VKMOE_OK && i < count; i++)
        status = judge_token(&check, i ? i * (batch->tokens - 1) / (count - 1) : 0, error);
    if (status == VKMOE_OK) {
        result->path = peer_is_merged(layers) ? "merged" : "separate";
        record(&check, result);
    }
    free(check.logits);
    free(check.row);
    free(check.zeros);
    return status;
}
