#include "scripted_device.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

struct vkmoe_layer {
    vkmoe_device *device;
    vkmoe_weights weights;
    const vkmoe_layer *owner; /* of its experts */
    float router_start;
    float router[]; /* a copy with the biases after it, since views do not outlive a load */
};

vkmoe_sizes vkmoe_description_get_sizes(const vkmoe_description *description) {
    return (vkmoe_sizes){.expert_bytes = SCRIPTED_EXPERT_BYTES,
                         .total_bytes = (uint64_t)SCRIPTED_EXPERT_BYTES * description->experts};
}

const vkmoe_device_info *vkmoe_device_get_info(const vkmoe_device *device) { return &device->info; }

uint32_t vkmoe_device_count_members(const vkmoe_device *device) { return (void)device, 1; }
vkmoe_device *vkmoe_device_get_member(vkmoe_device *device, uint32_t index) {
    return index ? NULL : device;
}
vkmoe_room vkmoe_device_get_room(const vkmoe_device *member) {
    /* Like the runtime, it keeps a margin. The host's memory counts only under a budget. */
    return (vkmoe_room){member->info.memory_bytes / 16 * 15, UINT64_C(1) << 40};
}
vkmoe_status vkmoe_fit_estimate(const vkmoe_description *layers, uint32_t layer_count,
                                const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                uint32_t members, vkmoe_fit *fits, vkmoe_error *error) {
    (void)budget, (void)members, (void)fits, (void)error;
    const uint64_t bytes = layer_count * vkmoe_description_get_sizes(layers).total_bytes;
    return bytes <= rooms->device_bytes + rooms->host_bytes ? VKMOE_OK : VKMOE_ERROR_MEMORY;
}
vkmoe_fit vkmoe_device_get_fit(const vkmoe_device *member) {
    return (vkmoe_fit){.host_bytes = member->spills && !member->free_copies};
}
vkmoe_counters vkmoe_device_get_counters(const vkmoe_device *member) {
    return (void)member, (vkmoe_counters){0};
}
void vkmoe_device_reset_counters(vkmoe_device *device) { (void)device; }

/* Returns the end of the copy of an F32 matrix. */
static float *keep(vkmoe_matrix *matrix, float *room) {
    const size_t count = (size_t)matrix->rows * matrix->columns;
    matrix->data = memcpy(room, matrix->data, count * sizeof *room);
    return room + count;
}

vkmoe_status vkmoe_layer_load(vkmoe_device *device, const vkmoe_weights *weights,
                              const vkmoe_layer_params *params, vkmoe_layer **layer,
                              vkmoe_error *error) {
    VKMOE_TRY(vkmoe_weights_validate(weights, error));
    if (!params->experts_of && !device->free_copies)
        return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "out of device memory");
    const vkmoe_description *d = &weights->description;
    vkmoe_layer *made = malloc(sizeof *made + sizeof(float) * d->experts * (d->hidden + 2));
    if (!made) return VKMOE_FAIL_MEMORY(error);
    *made = (vkmoe_layer){device, *weights, params->experts_of ? params->experts_of : made,
                          *(const float *)weights->router.data};
    float *room = keep(&made->weights.router, made->router);
    if (d->router_biased) room = keep(&made->weights.router_bias, room);
    if (d->selection_biased) keep(&made->weights.selection_bias, room);
    device->free_copies -= made->owner == made;
    *layer = made;
    return VKMOE_OK;
}

void vkmoe_layer_destroy(vkmoe_layer *layer) {
    if (layer) layer->device->free_copies += layer->owner == layer;
    free(layer);
}

const char *vkmoe_layer_get_path(const vkmoe_layer *layer, uint32_t tokens) {
    (void)layer, (void)tokens;
    return "scripted";
}

const char *vkmoe_device_why_not_fast(const vkmoe_device *device,
                                      const vkmoe_description *description, uint32_t tokens) {
    (void)device, (void)description, (void)tokens;
    return NULL;
}

vkmoe_status vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_reference_run(&layer->weights, batch, error));
    if (batch->flags & VKMOE_FORWARD_ROUTE_ONLY) return VKMOE_OK;
    const size_t hidden = layer->weights.description.hidden;
    float *last = batch->output + (batch->tokens - 1) * hidden;
    const float *residual = batch->input + (batch->tokens - 1) * hidden;
    for (size_t i = 0; i < hidden; i++) {
        const float kept = batch->flags & VKMOE_FORWARD_RESIDUAL ? residual[i] : 0;
        last[i] = kept + (last[i] - kept) * layer->device->last_token_factor;
    }
    return VKMOE_OK;
}

static void record_chain(vkmoe_layer *const *layers, uint32_t count, vkmoe_device *device) {
    device->distinct_routers = 0;
    device->rotation = count;
    for (uint32_t i = 0; i < count; i++) {
        bool distinct = true;
        for (uint32_t before = 0; before < i; before++) {
            distinct &= layers[i]->router_start != layers[before]->router_start;
            if (layers[i]->owner == layers[before]->owner && i - before < device->rotation)
                device->rotation = i - before;
        }
        device->distinct_routers += distinct;
    }
}

/* Every call starts on idle clocks, and one run in seven is disturbed. */
vkmoe_status vkmoe_chain_time(vkmoe_layer *const *layers, uint32_t layer_count,
                              const vkmoe_batch *batch, double *seconds, uint32_t samples,
                              vkmoe_error *error) {
    (void)error;
    vkmoe_device *device = layers[0]->device;
    record_chain(layers, layer_count, device);
    device->chain_flags = batch->flags;
    batch->output[0] = device->chain_output;
    double elapsed = 0;
    for (uint32_t i = 0; i < samples; i++) {
        seconds[i] = layer_count * SCRIPTED_LAYER_SECONDS * (elapsed < 0.39 || i % 7 == 0 ? 5 : 1);
        seconds[i] *= 1 + device->noise * (i * 37 % 101) / 100;
        elapsed += seconds[i];
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_chain_time_passes(vkmoe_layer *const *layers, uint32_t layer_count,
                                     const vkmoe_batch *batch, double *seconds, uint32_t samples,
                                     vkmoe_error *error) {
    (void)batch;
    if (layers[0]->device->untimed) return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "no clock");
    for (uint32_t i = 0; i < samples * VKMOE_PASS_COUNT; i++)
        seconds[i] = 1e-6 * layer_count * (i < samples ? 100 : i % VKMOE_PASS_COUNT);
    return VKMOE_OK;
}
