#include "skew.h"

#include <string.h>

#include "common/batch.h"

enum { TRIAL_TOKENS = 2048, TRIALS = 10 };

#define MOST_BIAS 8.0F /* against logits of variance 1 */

vkmoe_status skew_validate(const chain *layers, vkmoe_error *error) {
    const vkmoe_description *layer = &layers->description;
    const double most = (double)layer->experts / layer->top_k;
    if (layers->skew > 1 && layer->hash_rows)
        return VKMOE_REFUSE(error, "a router cannot skew a hash layer");
    if (layers->skew > most)
        return VKMOE_REFUSE(error, "an expert with every token has only %.4g times the mean load",
                            most);
    return VKMOE_OK;
}

void skew_attach_bias(vkmoe_weights *weights, float *bias) {
    vkmoe_description *layer = &weights->description;
    if (layer->router_biased) vkmoe_matrix_decode_row(&weights->router_bias, 0, bias);
    else memset(bias, 0, layer->experts * sizeof *bias);
    layer->router_biased = true;
    weights->router_bias = (vkmoe_matrix){
        .data = bias, .format = VKMOE_FORMAT_F32, .rows = 1, .columns = layer->experts};
}

double skew_measure(const vkmoe_description *layer, const vkmoe_batch *batch) {
    const size_t pairs = (size_t)batch->tokens * layer->top_k;
    size_t hot = 0;
    for (size_t i = 0; i < pairs; i++) hot += batch->expert_ids[i] == HOT_EXPERT;
    return (double)hot * layer->experts / (double)pairs;
}

static vkmoe_status route(const chain *layers, const vkmoe_weights *weights,
                          const vkmoe_batch *batch, vkmoe_error *error) {
    const vkmoe_layer_params borrowing = {.experts_of = layers->layers[0]};
    engine_layer *trial;
    VKMOE_TRY(engine_load(layers, weights, &borrowing, &trial, error));
    const vkmoe_status status = engine_route(trial, batch, error);
    engine_destroy(trial);
    return status;
}

/* The load rises with the bias under every scoring rule, so halving the step finds it. */
vkmoe_status skew_tune_bias(const chain *layers, const vkmoe_weights *weights, float *bias,
                            vkmoe_error *error) {
    host_batch tokens;
    vkmoe_status status =
        batch_generate(&layers->description, TRIAL_TOKENS, layers->seed, &tokens, error);
    float step = MOST_BIAS / 2;
    bias[HOT_EXPERT] = 0;
    for (int trial = 0; status == VKMOE_OK && trial < TRIALS; trial++) {
        status = route(layers, weights, &tokens.batch, error);
        const bool too_light = skew_measure(&layers->description, &tokens.batch) < layers->skew;
        bias[HOT_EXPERT] += too_light ? step : -step;
        step /= 2;
    }
    batch_free(&tokens);
    return status;
}
