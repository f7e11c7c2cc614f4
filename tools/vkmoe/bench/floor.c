#include "floor.h"

#include <math.h>

#include "skew.h"

/* Of the router's weights and of tokens: the least that an implementation would store them in. */
enum { VALUE_BYTES = 2 };

/* As a checkpoint stores it, so that padding on the device counts against vkmoe. FP8's scales are
 * too few to matter. */
static double weight_bytes(vkmoe_format format) {
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    return (double)info->block_bytes / info->block_weights +
           (format == VKMOE_FORMAT_FP4 ? 1.0 / 32 : 0);
}

static double expert_bytes(uint32_t hidden, const vkmoe_expert_description *expert) {
    if (!expert->width) return 0;
    return (weight_bytes(expert->gate_format) + weight_bytes(expert->up_format) +
            weight_bytes(expert->down_format)) *
           hidden * expert->width;
}

double floor_token_weights(const vkmoe_description *layer) {
    const double widths = (double)layer->top_k * layer->routed.width + layer->shared.width;
    return (3 * widths + layer->experts) * layer->hidden;
}

static uint32_t count_touched(const vkmoe_description *layer, const vkmoe_batch *batch) {
    bool touched[VKMOE_MAX_EXPERTS] = {false};
    uint32_t count = 0;
    for (size_t i = 0; i < (size_t)batch->tokens * layer->top_k; i++) {
        const uint32_t expert = (uint32_t)batch->expert_ids[i];
        if (expert >= layer->experts || touched[expert]) continue;
        touched[expert] = true;
        count++;
    }
    return count;
}

/* A layer of the chain changes its tokens so little that the chain's input stands for them all. */
vkmoe_status floor_count_work(const chain *layers, const vkmoe_batch *tokens, layer_work *work,
                              vkmoe_error *error) {
    const vkmoe_description *layer = &layers->description;
    const uint32_t length = chain_length(layers, tokens->tokens);
    double touched = 0, skew = 0;
    for (uint32_t i = 0; i < length; i++) {
        VKMOE_TRY(engine_route(layers->layers[i], tokens, error));
        touched += count_touched(layer, tokens);
        skew += skew_measure(layer, tokens);
    }
    *work =
        (layer_work){.bytes = touched / length * expert_bytes(layer->hidden, &layer->routed) +
                              expert_bytes(layer->hidden, &layer->shared) +
                              (layer->experts + 2.0 * tokens->tokens) * layer->hidden * VALUE_BYTES,
                     .flops = 2 * floor_token_weights(layer) * tokens->tokens,
                     .skew = skew / length};
    return VKMOE_OK;
}

double floor_seconds(const layer_work *work, const vkmoe_ceilings *ceilings) {
    return fmax(work->bytes / ceilings->read_bytes_per_second,
                work->flops / fmax(ceilings->plain_flops, ceilings->matrix_flops));
}
