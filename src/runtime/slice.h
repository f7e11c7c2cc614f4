/* Moving a batch's arrays to the device and back. */
#ifndef VKMOE_RUNTIME_SLICE_H
#define VKMOE_RUNTIME_SLICE_H

#include "runtime/layer.h"

#define VKMOE_COMPUTE VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define VKMOE_TRANSFER VK_PIPELINE_STAGE_TRANSFER_BIT

enum {
    VKMOE_INPUT,
    VKMOE_TOKEN_IDS,
    VKMOE_OUTPUT,
    VKMOE_EXPERT_IDS,
    VKMOE_EXPERT_WEIGHTS,
    VKMOE_ARRAY_COUNT
};

/* One of a batch's arrays. It has the same offset in the staging and in the device's tokens. */
typedef struct vkmoe_array {
    const void *from; /* set where it goes to the device */
    void *to;         /* set where it comes back */
    size_t token_bytes;
    VkDeviceSize offset;
} vkmoe_array;

/* A run of a batch's tokens that is on the device at once. */
typedef struct vkmoe_slice {
    vkmoe_device *device;
    uint32_t flags, tokens;
    size_t first;
    vkmoe_array arrays[VKMOE_ARRAY_COUNT];
    vkmoe_matrix input;
    vkmoe_format output_format;
} vkmoe_slice;

vkmoe_slice vkmoe_slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch);

vkmoe_status vkmoe_slice_reserve(vkmoe_slice *s, uint32_t tokens, vkmoe_error *error);
vkmoe_status vkmoe_scratch_reserve(const vkmoe_layer *layer, uint32_t tokens, vkmoe_error *error);

void vkmoe_slice_copy_in(const vkmoe_slice *s, VkCommandBuffer commands);

/* Submits the commands, which are slot 0's, and waits. */
vkmoe_status vkmoe_slice_copy_out(const vkmoe_slice *s, VkCommandBuffer commands,
                                  vkmoe_error *error);

/* The layer on the slice, reading the array `input`. */
vkmoe_forward vkmoe_slice_forward(const vkmoe_slice *s, const vkmoe_layer *layer, uint32_t input);

#endif
