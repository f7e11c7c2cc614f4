#ifndef VKMOE_RUNTIME_LAYER_H
#define VKMOE_RUNTIME_LAYER_H

#include "runtime/device.h"

typedef struct vkmoe_holding vkmoe_holding;

/* A layer's part on one member. Nothing in it changes once it is loaded, so it can be copied. */
struct vkmoe_layer {
    vkmoe_device *device;
    vkmoe_description description;
    const vkmoe_plan *plan;
    vkmoe_range router, table;
    /* The router, the table and the shared expert, each if this part has its own. */
    VkDeviceSize fixed_bytes;
    vkmoe_buffer slabs[3];

    bool borrows; /* the table and all that follows are another layer's */
    vkmoe_holding *holding;
    uint32_t *homes; /* each expert's member, or VKMOE_NONE for one that is absent */
    uint32_t shard_count;
    vkmoe_layer **shards; /* the parts on other members, which are routed experts alone */
};

/* Whether one forward on `table` computes the whole layer, with no further bookkeeping. */
bool vkmoe_layer_is_whole(const vkmoe_layer *layer);

/* A stand-in for the layer, with the description and the plan that a valid batch's chain asks for.
 * It shares all else, and is not destroyed. Every run starts here, so it fails on a lost device. */
vkmoe_status vkmoe_layer_vary(const vkmoe_layer *layer, const vkmoe_extension *next,
                              vkmoe_layer *varied, vkmoe_error *error);

typedef struct vkmoe_progress {
    const vkmoe_layer_params *params;
    uint64_t done_bytes, total_bytes;
} vkmoe_progress;

/* Fills the places that one part has been given, and waits. */
vkmoe_status vkmoe_layer_upload(const vkmoe_layer *layer, const vkmoe_weights *weights,
                                vkmoe_progress *progress, vkmoe_error *error);

/* Records a forward into the commands that the layer's device has open, behind a barrier if they
 * hold another. Where they would take too long, it submits them, waits, and goes on in the same
 * command buffer. No bit of the result depends on where that happens.
 *
 * `expert_ids` is the host's copy of given routing, or NULL. Each part of the forward writes
 * VKMOE_PART_QUERIES timestamps if it has a query pool, and moves `first_query` past them. */
vkmoe_status vkmoe_pace_record(const vkmoe_layer *layer, vkmoe_forward *forward,
                               const int32_t *expert_ids, vkmoe_error *error);

#define VKMOE_PART_QUERIES (1U + VKMOE_PASS_COUNT)

uint32_t vkmoe_pace_most_parts(const vkmoe_layer *layer, const vkmoe_forward *forward);

/* Whether a chunk of this many tokens can be cut at all. */
bool vkmoe_pace_cuts(uint32_t tokens);

#endif
