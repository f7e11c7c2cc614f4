#include "gpu/tuning.h"

#include "gpu/choice.h"
#include <string.h>

#define VALUES(...)                                                                                \
    sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t), { __VA_ARGS__ }

_Static_assert(VKMOE_TILES_END - 1 <= VKMOE_MAX_KNOB_VALUES, "a knob cannot list all tilings");

static const struct {
    vkmoe_knob_info info;
    bool carries_over; /* to layers of other sizes */
} KNOBS[VKMOE_KNOB_COUNT] = {
    [VKMOE_KNOB_UP_THREADS] = {{"up_threads", VALUES(64, 128, 256, 512)}, false},
    [VKMOE_KNOB_DOWN_THREADS] = {{"down_threads", VALUES(64, 128, 256, 512, 1024)}, false},
    [VKMOE_KNOB_SELECT_APART] = {{"select_apart", VALUES(1, 2, 3, 5, 9)}, false},
    [VKMOE_KNOB_TILING] = {{"tiling",
                            VKMOE_TILES_END - 1,
                            {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}},
                           true},
    [VKMOE_KNOB_TILE_TOKENS] = {{"tile_tokens", VALUES(16, 32, 64, 128)}, true},
    [VKMOE_KNOB_TILE_STRIPS] = {{"tile_strips", VALUES(2, 4, 8)}, true},
    [VKMOE_KNOB_STAGE_COLUMNS] = {{"stage_columns", VALUES(32, 64)}, true},
    [VKMOE_KNOB_FEW_TOKENS] = {{"few_tokens", VALUES(1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)},
                               false},
};

const vkmoe_knob_info *vkmoe_knob_describe(vkmoe_knob knob) {
    return (uint32_t)knob < VKMOE_KNOB_COUNT ? &KNOBS[knob].info : NULL;
}

vkmoe_status vkmoe_knob_validate(vkmoe_knob knob, uint32_t value, vkmoe_error *error) {
    const vkmoe_knob_info *info = vkmoe_knob_describe(knob);
    if (!value) return VKMOE_OK;
    if (!info)
        return VKMOE_REFUSE(error, "knob %d is set, but there are only %d", (int)knob,
                            VKMOE_KNOB_COUNT);
    for (uint32_t i = 0; i < info->value_count; i++)
        if (info->values[i] == value) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u, which is not one of its values from %u to %u", info->name,
                        value, info->values[0], info->values[info->value_count - 1]);
}

vkmoe_tuned_layer vkmoe_tuned_layer_of(const vkmoe_context *context,
                                       const vkmoe_description *description) {
    const vkmoe_capabilities *device = &context->capabilities;
    const vkmoe_description *d = description;
    return (vkmoe_tuned_layer){
        .sizes = {d->hidden, d->routed.width, d->experts, d->top_k, d->shared.width},
        .format = d->routed.gate_format,
        .features = (device->matrix.m ? VKMOE_FEATURE_MATRIX : 0) |
                    (device->int8 ? VKMOE_FEATURE_INT8_DOT : 0) |
                    (device->float16 ? VKMOE_FEATURE_FLOAT16 : 0) |
                    (device->subgroup_size ? VKMOE_FEATURE_SUBGROUPS : 0)};
}

static bool is_same(const vkmoe_tuned_layer *a, const vkmoe_tuned_layer *b) {
    return !memcmp(a->sizes, b->sizes, sizeof a->sizes) && a->format == b->format &&
           a->features == b->features;
}

static bool is_small(const vkmoe_tuned_layer *layer) {
    return vkmoe_layer_is_small(&(vkmoe_description){.hidden = layer->sizes[0],
                                                     .routed.width = layer->sizes[1],
                                                     .shared.width = layer->sizes[4]});
}

/* The best tile depends on the device and on the registers that a piece of weights takes. */
static bool tiles_alike(const vkmoe_tuned_layer *a, const vkmoe_tuned_layer *b) {
    const vkmoe_format_bits x = vkmoe_bits_of(a->format), y = vkmoe_bits_of(b->format);
    return a->features == b->features && !is_small(a) && !is_small(b) && x.code / 8 == y.code / 8 &&
           !((x.traits ^ y.traits) & VKMOE_CODE_E4M3);
}

static void suggest(const vkmoe_context *context, const vkmoe_tuned_layer *wanted,
                    uint32_t *knobs) {
    const vkmoe_tuned_layer *found = NULL;
    bool same = false;
    for (uint32_t i = 0; i < context->tuned.count && !same; i++) {
        const vkmoe_tuned_layer *layer = &context->tuned.layers[i];
        same = is_same(layer, wanted);
        if (same || tiles_alike(layer, wanted)) found = layer;
    }
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++)
        knobs[knob] = found && (same || KNOBS[knob].carries_over) ? found->knobs[knob] : 0;
}

vkmoe_status vkmoe_knobs_find(const vkmoe_context *context, const vkmoe_description *description,
                              const vkmoe_tuning *asked, uint32_t *knobs, vkmoe_error *error) {
    if (!asked) {
        const vkmoe_tuned_layer wanted = vkmoe_tuned_layer_of(context, description);
        suggest(context, &wanted, knobs);
        return VKMOE_OK;
    }
    for (uint32_t knob = 0; knob < VKMOE_MAX_KNOBS; knob++)
        VKMOE_TRY(vkmoe_knob_validate((vkmoe_knob)knob, asked->knobs[knob], error));
    memcpy(knobs, asked->knobs, VKMOE_KNOB_COUNT * sizeof *knobs);
    return VKMOE_OK;
}

vkmoe_status vkmoe_tuned_add(vkmoe_context *context, const vkmoe_tuned_layer *layer,
                             vkmoe_error *error) {
    vkmoe_tuned_layers *tuned = &context->tuned;
    if (!tuned->layers)
        tuned->layers = vkmoe_allocate(context->allocator, VKMOE_MAX_TUNING_LAYERS * sizeof *layer);
    if (!tuned->layers) return VKMOE_FAIL_MEMORY(error);
    uint32_t old = 0;
    while (old < tuned->count && !is_same(&tuned->layers[old], layer)) old++;
    old %= VKMOE_MAX_TUNING_LAYERS;
    if (old == tuned->count) tuned->count++;
    memmove(&tuned->layers[old], &tuned->layers[old + 1], (tuned->count - old - 1) * sizeof *layer);
    tuned->layers[tuned->count - 1] = *layer;
    return VKMOE_OK;
}

void vkmoe_tuned_clear(vkmoe_context *context) {
    vkmoe_free(context->allocator, context->tuned.layers);
    context->tuned = (vkmoe_tuned_layers){0};
}
