/* Copies experts between slots. Every move is a copy on the device's queue, with the tables that
 * it changes, so it falls between two forwards. */
#pragma once

#include "runtime/placement/pool.h"

/* An expert's move from a slab, or its exchange with another. */
typedef struct vkmoe_move {
    vkmoe_placed_expert *expert, *other;
    vkmoe_slab *from;
} vkmoe_move;

/* A run of moves in one pool. Set `pool`, and zero the rest. After a failure, the moves that were
 * not submitted are undone, so that every expert is listed where its weights are. */
typedef struct vkmoe_mover {
    vkmoe_pool *pool;
    double bytes;
    uint32_t count;
    vkmoe_move moves[512]; /* of the submission that is being recorded */
} vkmoe_mover;

/* Moves the expert to a free slot. No slot that the run has freed may be among them. */
vkmoe_status vkmoe_mover_move(vkmoe_mover *mover, vkmoe_placed_expert *expert, vkmoe_memory where,
                              vkmoe_error *error);

/* Exchanges the slots of two experts. */
vkmoe_status vkmoe_mover_swap(vkmoe_mover *mover, vkmoe_placed_expert *promoted,
                              vkmoe_placed_expert *evicted, vkmoe_error *error);

/* Submits what is recorded, and does not wait. */
vkmoe_status vkmoe_mover_finish(vkmoe_mover *mover, vkmoe_error *error);

/* Makes the device's window at least this large. */
vkmoe_status vkmoe_window_reserve(vkmoe_device *device, VkDeviceSize bytes, vkmoe_error *error);

/* Records the write of the layer's table. */
vkmoe_status vkmoe_set_record_table(const vkmoe_expert_set *set, vkmoe_error *error);
