#include "checkpoint/outline.h"

#include "util/error.h"

#include <float.h>
#include <stdlib.h>

vkmoe_status vkmoe_outline_fill(vkmoe_outline *outline, const char *key, uint32_t count,
                                const vkmoe_description *layer, vkmoe_error *error) {
    if (count < 1 || count > VKMOE_MAX_LAYERS)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "%s is %u, but must be from 1 to %d", key,
                          count, VKMOE_MAX_LAYERS);
    outline->layers = calloc(count, sizeof *outline->layers);
    if (!outline->layers) return VKMOE_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < count; i++) outline->layers[i] = *layer;
    outline->info.layers = count;
    outline->info.family = outline->family->name;
    return VKMOE_OK;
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

vkmoe_status vkmoe_outline_settle(const vkmoe_outline *outline, vkmoe_description *layer,
                                  vkmoe_error *error) {
    if (outline->params.groups) {
        layer->groups = outline->params.groups;
        layer->groups_kept = outline->params.groups_kept;
    }
    if (layer->hash_rows) layer->selection_biased = false;
    if (layer->hash_rows || layer->groups <= 1 || layer->groups_kept == layer->groups)
        layer->groups = layer->groups_kept = 0;
    /* Only a segmented model states this: V2 ranks a group by its best expert, and V3, which
     * brought in the bias, by its best two. */
    if (!layer->group_best) layer->group_best = layer->selection_biased ? 2 : 1;
    if (!layer->shared.width) {
        layer->shared = (vkmoe_expert_description){0};
        layer->shared_gated = false;
    }
    if (vkmoe_description_validate(layer, error) == VKMOE_OK) return VKMOE_OK;
    return outline->params.groups ? VKMOE_ERROR_ARGUMENT : VKMOE_ERROR_UNSUPPORTED;
}
