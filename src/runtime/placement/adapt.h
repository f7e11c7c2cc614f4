/* Moves experts between host and device memory as the routing shifts. */
#pragma once

#include "runtime/placement/pool.h"

/* Starts the heat of a new set from measured loads. */
void vkmoe_set_seed(vkmoe_expert_set *set, const double *loads);

/* Counts the picks of a finished forward. `over_bus`: each miss was read from host memory. */
void vkmoe_set_count_picks(vkmoe_expert_set *set, const int32_t *expert_ids, size_t picks,
                           bool over_bus);

/* Once for each batch: heats the picked experts, and submits any exchanges that earlier picks call
 * for, without waiting for them. It fails only on a lost device. */
vkmoe_status vkmoe_set_adapt(vkmoe_expert_set *set, const int32_t *expert_ids, size_t picks,
                             vkmoe_error *error);
