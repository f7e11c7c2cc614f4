/* Uploads a layer's weights to the places that they have been given. */
#include "runtime/placement/cache.h"

#include "shared.h"

enum { SLOT_STAGING_BYTES = 4 * VKMOE_STAGING_BYTES };

enum { ROUTER, SHARED, FIRST_EXPERT };

static uint32_t count_parts(const vkmoe_layer *layer) {
    return layer->borrows ? SHARED : FIRST_EXPERT + layer->description.experts;
}

/* With no destination where the layer lacks the part. */
static vkmoe_upload upload_of(const vkmoe_layer *layer, const vkmoe_weights *weights,
                              uint32_t index) {
    vkmoe_upload upload = {.weights = weights, .part = index - FIRST_EXPERT};
    if (index == count_parts(layer)) return upload;
    if (index == ROUTER) upload.part = VKMOE_PART_ROUTER, upload.destination = layer->router;
    else if (index == SHARED)
        upload.part = VKMOE_PART_SHARED, upload.destination = layer->holding->shared;
    else upload.destination = vkmoe_tenant_range(&layer->holding->experts[upload.part]);
    return upload;
}

/* The host fills one slot's staging while the device repacks the other's. */
vkmoe_status vkmoe_layer_upload(const vkmoe_layer *layer, const vkmoe_weights *weights,
                                vkmoe_progress *progress, vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    const uint32_t parts = count_parts(layer);
    VkDeviceSize bytes = layer->fixed_bytes;
    if (!layer->borrows) bytes += layer->holding->count * layer->holding->pool->expert_bytes;
    /* No part is larger in the staging than twice its size on the device. */
    const VkDeviceSize slot_bytes =
        VKMOE_MIN(VKMOE_ROUND_UP(2 * bytes, VKMOE_ATOM_BYTES), SLOT_STAGING_BYTES);
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, VKMOE_SLOTS * slot_bytes,
                                   VKMOE_FOR_STAGING, error));
    uint32_t index = 0;
    vkmoe_upload upload = upload_of(layer, weights, index);
    for (uint32_t round = 0; index < parts; round++) {
        const uint32_t slot = round % VKMOE_SLOTS;
        vkmoe_staging staging = {vkmoe_buffer_part(&device->staging, slot * slot_bytes, slot_bytes),
                                 device->staging.mapped + slot * slot_bytes, 0};
        VkCommandBuffer commands;
        VKMOE_TRY(vkmoe_queue_begin(device, slot, &commands, error));
        if (!round && !layer->borrows) {
            VKMOE_TRY(vkmoe_holding_record_table(layer->holding, commands, error));
            progress->done_bytes += layer->table.bytes;
        }
        for (; index < parts; upload = upload_of(layer, weights, ++index)) {
            if (!upload.destination.buffer) continue;
            VKMOE_TRY(vkmoe_upload_record(layer->plan, commands, &upload, &staging, error));
            if (!upload.done) break;
            progress->done_bytes += upload.destination.bytes;
        }
        vkmoe_queue_share(device, &device->staging, staging.range.offset, staging.used_bytes,
                          false);
        VKMOE_TRY(vkmoe_queue_submit(device, slot, error));
        if (progress->params->progress)
            progress->params->progress(progress->params->user, progress->done_bytes,
                                       progress->total_bytes);
    }
    return vkmoe_queue_wait(device, error);
}
