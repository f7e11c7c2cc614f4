/* Dispatches, and the barriers between them. */
#pragma once

#include "gpu/context.h"

/* What a call has recorded so far. Barriers are placed when the next dispatch comes, so that none
 * stands first, last, or before an empty pass. */
typedef struct vkmoe_recording {
    const vkmoe_context *context;
    VkCommandBuffer commands;
    bool dispatched, barrier_due;
} vkmoe_recording;

void vkmoe_recording_bind(vkmoe_recording *recording, VkPipeline pipeline, const void *push,
                          uint32_t push_bytes);

void vkmoe_recording_dispatch(const vkmoe_recording *recording, uint32_t x, uint32_t y, uint32_t z);

/* The next dispatch must follow all before it. */
void vkmoe_recording_require_barrier(vkmoe_recording *recording);

/* A barrier before dispatches whose sizes a shader wrote. It is recorded even at the start, where
 * the host's own barrier covers only shaders. */
void vkmoe_recording_indirect_barrier(vkmoe_recording *recording);

/* Binds and dispatches either of the kernels that narrow rows. */
void vkmoe_recording_narrow(vkmoe_recording *recording, const vkmoe_kernel *kernel,
                            VkPipeline pipeline, const vkmoe_narrow_push *push,
                            uint32_t rows_a_token);

/* These do nothing without debug utils. The label is "vkmoe" and the name. */
void vkmoe_recording_begin_label(const vkmoe_recording *recording, const char *name);
void vkmoe_recording_end_label(const vkmoe_recording *recording);
