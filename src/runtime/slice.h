/* A run of a batch's tokens that is on a device at once, and the copies there and back. */
#pragma once

#include "runtime/memory.h"

enum {
    VKMOE_INPUT,
    VKMOE_TOKEN_IDS,
    VKMOE_OUTPUT,
    VKMOE_EXPERT_IDS,
    VKMOE_EXPERT_WEIGHTS,
    VKMOE_ARRAY_COUNT
};

/* Sets of arrays are masks of these bits. */
#define VKMOE_ARRAY(name) (1U << VKMOE_##name)
#define VKMOE_ROUTING_ARRAYS (VKMOE_ARRAY(EXPERT_IDS) | VKMOE_ARRAY(EXPERT_WEIGHTS))

typedef struct vkmoe_array {
    void *host; /* the whole batch's. NULL where only the runtime uses the array */
    size_t token_bytes;
    VkDeviceSize staged, on_device; /* offsets in the device's `staging` and `tokens` */
} vkmoe_array;

typedef struct vkmoe_slice {
    vkmoe_device *device;
    uint32_t flags, first, tokens;
    uint32_t inputs, outputs; /* the arrays that it has */
    vkmoe_array arrays[VKMOE_ARRAY_COUNT];
    vkmoe_matrix input; /* the whole batch's, in any plain format */
    vkmoe_format output_format;
    bool keeps_input;    /* otherwise the output takes its place */
    bool uncounted;      /* its copies are left out of the device's counters */
    uint64_t submission; /* the number of the last that works on it */
} vkmoe_slice;

vkmoe_slice vkmoe_slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch);

/* The size of the nearly equal slices into which one member cuts this many tokens. */
uint32_t vkmoe_slice_tokens(const vkmoe_layer *layer, uint32_t tokens, bool streamed);

/* Places arrays for this many tokens from `offset` on, and returns their end. */
VkDeviceSize vkmoe_slice_lay_out(vkmoe_slice *s, uint32_t tokens, VkDeviceSize offset);

/* Makes room for arrays that end at `bytes`, and for the layer's scratch for `tokens`. Buffers that
 * grow lose their contents, so no slice may be in flight. */
vkmoe_status vkmoe_slices_reserve(const vkmoe_layer *layer, uint32_t tokens, VkDeviceSize bytes,
                                  vkmoe_error *error);

/* The scratch that the layer would have alone: earlier calls must not change its chunks. */
vkmoe_range vkmoe_slices_scratch(const vkmoe_layer *layer);

static inline void *vkmoe_slice_staged(const vkmoe_slice *s, uint32_t array) {
    return s->device->staging.mapped + s->arrays[array].staged;
}

/* The routing that the slice sends, or NULL. */
static inline const int32_t *vkmoe_slice_given(const vkmoe_slice *s) {
    return s->flags & VKMOE_FORWARD_GIVEN_ROUTING ? vkmoe_slice_staged(s, VKMOE_EXPERT_IDS) : NULL;
}

/* Stages those of the arrays that the batch has, and records the copies of all to the device. */
void vkmoe_slice_send(const vkmoe_slice *s, uint32_t arrays);

/* Records the copies of these arrays back to the staging, and submits all that is recorded. */
vkmoe_status vkmoe_slice_submit(vkmoe_slice *s, uint32_t arrays, vkmoe_error *error);

/* Copies those of the arrays that the batch has from the staging to it. */
void vkmoe_slice_deliver(const vkmoe_slice *s, uint32_t arrays);

vkmoe_forward vkmoe_slice_forward(const vkmoe_slice *s, const vkmoe_layer *layer);
