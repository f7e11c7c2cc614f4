#include "runtime/uploads.h"

#include "runtime/memory.h"
#include "runtime/queue.h"
#include "shared.h"

enum { HALF_STAGING_BYTES = 4 * VKMOE_STAGING_BYTES };

/* The host fills one half of the staging while the device repacks the other. */
vkmoe_status vkmoe_uploads_run(const vkmoe_uploads *uploads, vkmoe_device *device, uint32_t count,
                               VkDeviceSize bytes, vkmoe_error *error) {
    vkmoe_tally *tally = uploads->tally;
    /* No part is larger in the staging than twice its size on the device. */
    const VkDeviceSize half =
        VKMOE_MIN(VKMOE_ROUND_UP(2 * bytes, VKMOE_ATOM_BYTES), HALF_STAGING_BYTES);
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, 2 * half, VKMOE_FOR_STAGING, error));
    vkmoe_upload upload = {.done = true};
    for (uint32_t round = 0, next = 0; next < count || !upload.done; round++) {
        const VkDeviceSize offset = round % 2 * half;
        vkmoe_staging staging = {vkmoe_buffer_part(&device->staging, offset, half),
                                 device->staging.mapped + offset, 0};
        if (round > 1) VKMOE_TRY(vkmoe_queue_wait_for(device, device->last_submission - 1, error));
        VKMOE_TRY(vkmoe_queue_begin(device, error));
        do {
            if (upload.done) upload = uploads->upload_of(uploads, next++);
            upload.done = !upload.destination.buffer;
            if (upload.done) continue;
            VKMOE_TRY(uploads->record(uploads, &upload, &staging, error));
            if (upload.done) tally->done_bytes += upload.destination.bytes;
        } while (upload.done && next < count);
        vkmoe_queue_share(device, &device->staging, offset, staging.used_bytes, false);
        VKMOE_TRY(vkmoe_queue_submit(device, error));
        if (tally->progress) tally->progress(tally->user, tally->done_bytes, tally->total_bytes);
    }
    return vkmoe_queue_wait(device, error);
}
