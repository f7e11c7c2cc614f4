/* Recording the passes for one chunk of tokens. */
#pragma once

#include "gpu/recording.h"
#include "gpu/scratch.h"

/* A checked forward, as addresses. */
typedef struct vkmoe_chunk {
    const vkmoe_plan *plan;
    vkmoe_recording *recording;
    bool passes_apart; /* no pass may do another's work */
    vkmoe_extent extent;
    vkmoe_rows input;
    vkmoe_values expert_input; /* this and the norm are as in vkmoe_forward_addresses */
    vkmoe_norm norm;
    vkmoe_routing routing; /* its router is 0 where the routing is given */
    vkmoe_output sum;      /* its values are 0 when routing only */
    uint64_t scores;       /* 0 unless asked for */
    uint64_t table;
    bool with_shared;
    vkmoe_scratch scratch;
    VkBuffer dispatch_buffer; /* scratch.dispatches, as vkCmdDispatchIndirect takes it */
    VkDeviceSize dispatch_offset;
} vkmoe_chunk;

#define VKMOE_BIND(chunk, job, push)                                                               \
    vkmoe_recording_bind((chunk)->recording, (chunk)->plan->pipelines[job], &(push), sizeof(push))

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
