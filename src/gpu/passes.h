/* Recording the passes for one chunk of tokens. */
#pragma once

#include "gpu/scratch.h"

/* What a forward has recorded so far. Barriers are placed when the next dispatch comes, so that
 * none stands first, last, or before an empty pass. */
typedef struct vkmoe_recording {
    VkCommandBuffer commands;
    bool dispatched, barrier_due;
} vkmoe_recording;

/* A checked forward, as addresses. */
typedef struct vkmoe_chunk {
    const vkmoe_plan *plan;
    vkmoe_recording *recording;
    bool passes_apart; /* no pass may do another's work */
    vkmoe_extent extent;
    vkmoe_rows input;
    vkmoe_routing routing; /* its router is 0 where the routing is given */
    vkmoe_output sum;      /* its values are 0 when routing only */
    uint64_t scores;       /* 0 unless asked for */
    uint64_t table;
    bool with_shared;
    vkmoe_scratch scratch;
    VkBuffer dispatch_buffer; /* scratch.dispatches, as vkCmdDispatchIndirect takes it */
    VkDeviceSize dispatch_offset;
} vkmoe_chunk;

void vkmoe_record_job(const vkmoe_chunk *chunk, uint32_t job, const void *push,
                      uint32_t push_bytes);
#define VKMOE_BIND(chunk, job, push) vkmoe_record_job(chunk, job, &(push), sizeof(push))

void vkmoe_record_dispatch(const vkmoe_chunk *chunk, uint32_t x, uint32_t y, uint32_t z);

/* The next dispatch must follow all before it. */
void vkmoe_require_barrier(const vkmoe_chunk *chunk);

/* A barrier before dispatches whose sizes a shader wrote. It is recorded even at the start, where
 * the host's own barrier covers only shaders. */
void vkmoe_record_indirect_barrier(const vkmoe_chunk *chunk);

const vkmoe_constants *vkmoe_constants_of(const vkmoe_chunk *chunk, uint32_t job);

static inline vkmoe_values vkmoe_values_of(vkmoe_rows rows) {
    return (vkmoe_values){rows.values, rows.scales};
}

void vkmoe_record_narrow(const vkmoe_chunk *chunk, uint32_t job, vkmoe_rows source,
                         vkmoe_rows result, uint32_t rows_a_token);

/* The logits of the shared expert's gate, where it has one and takes part. */
void vkmoe_record_shared_gate(const vkmoe_chunk *chunk);

/* Passes after the selection are not asked of a chunk that only routes. */
void vkmoe_record_few(const vkmoe_chunk *chunk, vkmoe_pass pass);
void vkmoe_record_many(const vkmoe_chunk *chunk, vkmoe_pass pass);
