/* Runs chains of layers, each feeding the next. */
#ifndef VKMOE_RUNTIME_CHAIN_H
#define VKMOE_RUNTIME_CHAIN_H

#include "runtime/slice.h"

typedef struct vkmoe_chain {
    vkmoe_layer *layers; /* as the batch varies them */
    uint32_t count;
    const vkmoe_batch *batch;
    /* The tokens between two layers, where a layer is spread and so they pass through the host. */
    float *values;
    vkmoe_slice tokens;
    /* Where experts can move: each layer's routing, which comes back when the chain has ended. */
    vkmoe_buffer routing[2];            /* by vkmoe_memory */
    VkDeviceSize routing_bytes;         /* for each layer */
    VkQueryPool queries;                /* null unless the passes are timed */
    uint32_t query_count, used_queries; /* in the pool, and by the last run */
} vkmoe_chain;

/* With `count` and `batch` set, and the rest zero. Copies the input in. */
vkmoe_status vkmoe_chain_prepare(vkmoe_chain *c, vkmoe_layer *const *layers,
                                 const vkmoe_batch *batch, vkmoe_error *error);

vkmoe_forward vkmoe_chain_forward(const vkmoe_chain *c, uint32_t index);

vkmoe_status vkmoe_chain_run(vkmoe_chain *c, vkmoe_error *error);

vkmoe_status vkmoe_chain_copy_out(const vkmoe_chain *c, vkmoe_error *error);

/* Also what a failed vkmoe_chain_prepare left. */
void vkmoe_chain_free(vkmoe_chain *c);

#endif
