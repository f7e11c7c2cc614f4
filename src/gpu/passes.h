/* Recording the passes for one chunk of tokens. */
#ifndef VKMOE_GPU_PASSES_H
#define VKMOE_GPU_PASSES_H

#include "gpu/scratch.h"

/* A checked forward, as addresses. */
typedef struct vkmoe_chunk {
    const vkmoe_plan *plan;
    VkCommandBuffer commands;
    uint32_t tokens;
    vkmoe_rows input;
    vkmoe_routing routing; /* its router is 0 where the routing is given */
    vkmoe_output sum;      /* its values are 0 when routing only */
    uint64_t table;
    bool with_shared;
    vkmoe_scratch scratch;
    VkBuffer dispatch_buffer; /* scratch.dispatches, as vkCmdDispatchIndirect takes it */
    VkDeviceSize dispatch_offset;
} vkmoe_chunk;

#define VKMOE_BIND(chunk, job, push)                                                               \
    vkmoe_record_bind((chunk)->plan->context, (chunk)->commands, (chunk)->plan->pipelines[job],    \
                      &(push), sizeof(push))

void vkmoe_record_dispatch(const vkmoe_chunk *chunk, uint32_t x, uint32_t y, uint32_t z);

/* The workgroups that give a job one thread for each of `items`. */
uint32_t vkmoe_workgroups(const vkmoe_chunk *chunk, uint32_t job, uint32_t items);

/* Orders the next passes after those so far; `indirect` where they read dispatches too. */
void vkmoe_record_barrier(const vkmoe_chunk *chunk, bool indirect);

vkmoe_product vkmoe_product_of(const vkmoe_plan *plan, uint32_t bank, uint32_t product);

/* The logits of the shared expert's gate, where it has one and takes part. */
void vkmoe_record_shared_gate(const vkmoe_chunk *chunk);

void vkmoe_record_few(const vkmoe_chunk *chunk);
void vkmoe_record_many(const vkmoe_chunk *chunk);

#endif
