/* The one rule for what fits, which a load and an estimate share. Nothing here needs a device. */
#pragma once

#include "runtime/placement/pool.h"

vkmoe_status vkmoe_budget_validate(const vkmoe_memory_params *budget, vkmoe_error *error);

/* The weights that one member is to hold, and the memory that it has for them. */
typedef struct vkmoe_demand {
    uint64_t fixed_bytes;
    vkmoe_pool *pools;
    vkmoe_memory_params budget;
    vkmoe_room room;
    bool one_heap; /* what is on the device takes host memory too */
} vkmoe_demand;

/* Gives every pool the same share of its experts on the device, and sets its `resident`. */
vkmoe_fit vkmoe_fit_divide(const vkmoe_demand *demand);

/* Refuses what does not fit, with the sizes. All members draw on the same host memory, so each adds
 * its part to `host_taken`. */
vkmoe_status vkmoe_fit_check(const vkmoe_demand *demand, const vkmoe_fit *fit, uint64_t *host_taken,
                             vkmoe_error *error);

void vkmoe_fit_add(vkmoe_fit *fit, const vkmoe_pool *pool, uint64_t resident);
