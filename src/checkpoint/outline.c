#include "checkpoint/outline.h"

#include "util/error.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

vkmoe_status vkmoe_outline_fill(vkmoe_outline *outline, const char *key, uint32_t count,
                                const vkmoe_description *layer, vkmoe_error *error) {
    if (count < 1 || count > VKMOE_MAX_FILE_LAYERS)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "%s is %u, but must be from 1 to %d", key,
                          count, VKMOE_MAX_FILE_LAYERS);
    outline->layers = calloc(count, sizeof *outline->layers);
    outline->whole.blocks = calloc(count, sizeof *outline->whole.blocks);
    if (!outline->layers || !outline->whole.blocks) return VKMOE_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < count; i++) outline->layers[i] = *layer;
    outline->info.layers = count;
    outline->info.family = outline->family->name;
    return VKMOE_OK;
}

vkmoe_description vkmoe_outline_describe(const vkmoe_outline *outline, uint32_t layer) {
    const vkmoe_description *stated = &outline->layers[layer];
    if (stated->experts) return *stated;
    return (vkmoe_description){stated->hidden, 1, 1, outline->whole.dense, .scale = 1};
}

vkmoe_status vkmoe_outline_start_whole(vkmoe_outline *outline, vkmoe_error *error) {
    const unsigned traits = outline->family->whole_traits;
    if (!(traits & VKMOE_WHOLE_EITHER))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s has sparse attention, which vkmoe lacks; its MoE layers still run",
                          outline->family->name);
    outline->whole.architecture = (vkmoe_architecture){
        .hidden = outline->layers[0].hidden,
        .layers = outline->info.layers,
        .attention = {.head_norm = traits & VKMOE_WHOLE_NORM_EACH  ? VKMOE_HEAD_NORM_EACH
                                   : traits & VKMOE_WHOLE_NORM_ALL ? VKMOE_HEAD_NORM_ALL
                                                                   : VKMOE_HEAD_NORM_NONE,
                      .sinks = traits & VKMOE_WHOLE_GPT_OSS,
                      .output_scale = 1,
                      .rope = {.halves = traits & VKMOE_WHOLE_HALVES, .magnitude = 1}},
        .blocks = outline->whole.blocks,
        .embedding_scale = 1,
        .logit_scale = 1};
    return VKMOE_OK;
}

double vkmoe_yarn_magnitude(double factor, double weight) {
    return factor > 1 ? 1 + weight * log(factor) / 10 : 1;
}

vkmoe_status vkmoe_scale_convert(const char *key, double value, float *scale, vkmoe_error *error) {
    if (!(value >= FLT_MIN && value <= FLT_MAX))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s is %g, but must be positive and finite", key,
                          value);
    *scale = (float)value;
    return VKMOE_OK;
}

vkmoe_status vkmoe_clamp_convert(const char *key, double value, float *clamp, vkmoe_error *error) {
    if (!(value == 0 || value >= FLT_MIN))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s is %g, but must be positive, or 0 for none",
                          key, value);
    *clamp = value > FLT_MAX ? 0 : (float)value;
    return VKMOE_OK;
}

void vkmoe_formats_set(vkmoe_expert_description *expert, vkmoe_format format) {
    expert->gate_format = expert->up_format = expert->down_format = format;
}
