/* The one rule for what fits, which a load and an estimate share. Nothing here needs a device. */
#pragma once

#include "runtime/placement/pool.h"

vkmoe_status vkmoe_budget_validate(const vkmoe_memory_params *budget, vkmoe_error *error);

/* The weights that one member is to hold, and the memory that it has for them. */
typedef struct vkmoe_demand {
    uint64_t fixed_bytes;
    uint64_t working_bytes; /* which come off the room, and are no part of the budget */
    vkmoe_pool *pools;
    vkmoe_memory_params budget;
    vkmoe_room room;
    bool one_heap; /* what is on the device takes host memory too */
} vkmoe_demand;

/* What its weights may take on the device. */
uint64_t vkmoe_demand_device_bytes(const vkmoe_demand *demand);

/* Sets each pool's `resident`. Dense MLPs, which every token reads, come first, and all other pools
 * get the same share of their experts. */
vkmoe_fit vkmoe_fit_divide(const vkmoe_demand *demand);

/* Refuses what does not fit, with the sizes. All members draw on the same host memory, so each adds
 * its part to `host_taken`. */
vkmoe_status vkmoe_fit_check(const vkmoe_demand *demand, const vkmoe_fit *fit, uint64_t *host_taken,
                             vkmoe_error *error);

void vkmoe_fit_add(vkmoe_fit *fit, const vkmoe_pool *pool, uint64_t resident);

/* An estimate starts with empty demands, and counts layers into them as loading would. Judging them
 * fills in `fits` and frees their pools, and passes on a failed `status` of the counting. */
vkmoe_status vkmoe_demands_start(const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                 uint32_t members, vkmoe_demand *demands, vkmoe_error *error);
vkmoe_status vkmoe_demands_add(vkmoe_demand *demands, uint32_t members,
                               const vkmoe_description *layer, vkmoe_error *error);
vkmoe_status vkmoe_demands_judge(vkmoe_demand *demands, uint32_t members, vkmoe_status status,
                                 vkmoe_fit *fits, vkmoe_error *error);
