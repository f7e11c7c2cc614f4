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
    bool sent, fetched; /* it travels even without those, from or to the staging alone */
} vkmoe_array;

/* A run of a batch's tokens that is on the device at once. */
typedef struct vkmoe_slice {
    vkmoe_device *device;
    uint32_t flags, tokens;
    size_t first;
    vkmoe_array arrays[VKMOE_ARRAY_COUNT];
    vkmoe_matrix input;
    vkmoe_format output_format;
    bool in_place; /* the output takes the place of the input */
} vkmoe_slice;

vkmoe_slice vkmoe_slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch);

/* The size of the nearly equal slices into which one member cuts this many tokens. */
uint32_t vkmoe_slice_tokens(const vkmoe_layer *layer, uint32_t tokens, bool streamed);

/* Places the arrays from `offset` on, and returns their end. */
VkDeviceSize vkmoe_slice_lay_out(vkmoe_slice *s, uint32_t tokens, VkDeviceSize offset);
vkmoe_status vkmoe_arrays_reserve(vkmoe_device *device, VkDeviceSize bytes, vkmoe_error *error);

/* Both of those, from offset 0. */
vkmoe_status vkmoe_slice_reserve(vkmoe_slice *s, uint32_t tokens, vkmoe_error *error);
vkmoe_status vkmoe_scratch_reserve(const vkmoe_layer *layer, uint32_t tokens, vkmoe_error *error);

void vkmoe_slice_copy_in(const vkmoe_slice *s, VkCommandBuffer commands);

static inline void *vkmoe_slice_staged(const vkmoe_slice *s, uint32_t array) {
    return s->device->staging.mapped + s->arrays[array].offset;
}

/* The routing that the slice sends, or NULL. */
static inline const int32_t *vkmoe_slice_given(const vkmoe_slice *s) {
    return s->flags & VKMOE_FORWARD_GIVEN_ROUTING ? vkmoe_slice_staged(s, VKMOE_EXPERT_IDS) : NULL;
}

/* Records the copies back to the staging. */
void vkmoe_slice_fetch(const vkmoe_slice *s, VkCommandBuffer commands);

/* From the staging to the batch's arrays. */
void vkmoe_slice_deliver(const vkmoe_slice *s);

/* Both, and between them submits the commands, which are slot 0's, and waits. */
vkmoe_status vkmoe_slice_copy_out(const vkmoe_slice *s, VkCommandBuffer commands,
                                  vkmoe_error *error);

/* The layer on the slice, reading the array `input`. */
vkmoe_forward vkmoe_slice_forward(const vkmoe_slice *s, const vkmoe_layer *layer, uint32_t input);

/* Runs all of the tokens of `s`, on a layer as `next` has varied it, wherever its experts are. */
vkmoe_status vkmoe_slices_run(const vkmoe_layer *layer, const vkmoe_extension *next, vkmoe_slice s,
                              vkmoe_error *error);

#endif
