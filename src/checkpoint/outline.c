#include "checkpoint/outline.h"

#include "util/error.h"

#include <float.h>
#include <stdlib.h>

vkmoe_status vkmoe_outline_fill(vkmoe_outline *outline, const char *key, uint32_t count,
                                const vkmoe_description *layer, vkmoe_error *error) {
    if (count < 1 || count > VKMOE_MAX_FILE_LAYERS)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "%s is %u, but must be from 1 to %d", key,
                          count, VKMOE_MAX_FILE_LAYERS);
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

void vkmoe_formats_set(vkmoe_expert_description *expert, vkmoe_format format) {
    expert->gate_format = expert->up_format = expert->down_format = format;
}
