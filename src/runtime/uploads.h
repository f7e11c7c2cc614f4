/* Takes the parts of a layer or of a model through a device's staging. */
#pragma once

#include "runtime/state.h"

/* The bytes of weights that a load has sent, and whom to tell. */
typedef struct vkmoe_tally {
    void (*progress)(void *user, uint64_t done_bytes, uint64_t total_bytes);
    void *user;
    uint64_t done_bytes, total_bytes;
} vkmoe_tally;

/* The first member of a larger struct. */
typedef struct vkmoe_uploads vkmoe_uploads;
struct vkmoe_uploads {
    vkmoe_tally *tally;
    /* With no destination for a part that is left out. */
    vkmoe_upload (*upload_of)(const vkmoe_uploads *uploads, uint32_t index);
    /* Into the device's open commands, as vkmoe_upload_record. */
    vkmoe_status (*record)(const vkmoe_uploads *uploads, vkmoe_upload *upload,
                           vkmoe_staging *staging, vkmoe_error *error);
};

/* Sends `count` parts that take `bytes` on the device, and waits. */
vkmoe_status vkmoe_uploads_run(const vkmoe_uploads *uploads, vkmoe_device *device, uint32_t count,
                               VkDeviceSize bytes, vkmoe_error *error);
