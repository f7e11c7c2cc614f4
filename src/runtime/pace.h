/* Records forwards in submissions that are short enough for a driver's watchdog. */
#pragma once

#include "runtime/state.h"

/* Records a forward into the commands that the layer's device has open, behind a barrier if they
 * hold another. Where they would take too long, it submits them, waits, and goes on in new ones. No
 * bit of the result depends on where that happens.
 *
 * `expert_ids` is the host's copy of given routing, or NULL. Each part of the forward writes
 * VKMOE_PART_QUERIES timestamps if it has a query pool, and moves `first_query` past them. */
vkmoe_status vkmoe_pace_record(const vkmoe_layer *layer, vkmoe_forward *forward,
                               const int32_t *expert_ids, vkmoe_error *error);

/* Counts a forward of a whole model's layer, and the work beside it, into the commands that its
 * device has open. False, with nothing counted, if they hold another and would take too long. */
bool vkmoe_pace_admit(const vkmoe_layer *layer, uint32_t tokens, vkmoe_work beside);

#define VKMOE_PART_QUERIES (1U + VKMOE_PASS_COUNT)

uint32_t vkmoe_pace_most_parts(const vkmoe_layer *layer, const vkmoe_forward *forward);

/* Whether a chunk of this many tokens can be cut at all. */
bool vkmoe_pace_cuts(uint32_t tokens);
