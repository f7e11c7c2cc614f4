/* Layers that are larger than one device: experts in host memory, and over several devices. The
 * calls of <vkmoe/runtime.h> work on every placement. */
#ifndef VKMOE_PLACEMENT_H
#define VKMOE_PLACEMENT_H

#include <vkmoe/runtime.h>

typedef enum vkmoe_budget {
    VKMOE_BUDGET_FREE = 0, /* what the driver says is free, less a margin for working memory */
    VKMOE_BUDGET_BYTES,    /* of all weights: routers, shared experts and routed ones */
    VKMOE_BUDGET_SHARE,    /* of the routed experts */
} vkmoe_budget;

/* Chain it to vkmoe_device_params. The budget is for all of a device's layers together, and holds
 * for each member of a list. It never exceeds what is free. Routed experts beyond it lie in host
 * memory. An integrated GPU has one memory, and ignores the budget. */
typedef struct vkmoe_memory_params {
    vkmoe_extension head; /* VKMOE_EXTENSION_MEMORY */
    vkmoe_budget budget;
    uint64_t bytes;
    double share; /* from 0 to 1 */
    bool pinned;  /* experts stay where loading put them, however the routing shifts */
} vkmoe_memory_params;

/* Fills all of `params` from a share, as in "25%", or a size, as in "12G" or "1.5GiB". The units
 * B, K, M, G and T are powers of 1024. */
VKMOE_API vkmoe_status vkmoe_memory_parse(const char *text, vkmoe_memory_params *params,
                                          vkmoe_error *error);

/* Chain it to vkmoe_layer_params. Each array has one entry for each routed expert, or is NULL. */
typedef struct vkmoe_placement_params {
    vkmoe_extension head; /* VKMOE_EXTENSION_PLACEMENT */
    /* How often each is picked, in any unit. They even out the members' work, and choose the
     * experts that start in device memory. */
    const double *loads;
    const uint32_t *homes; /* the member that holds each, in place of vkmoe_homes_choose's table */
} vkmoe_placement_params;

#define VKMOE_MAX_PLACES 65536U

/* The placement table: which of `places` devices or ranks holds each routed expert. Each gets a
 * number of experts in proportion to its `memory_bytes`, and whole routing groups if there are no
 * more places than groups. Within those bounds `loads`, which may be NULL, are evened out. */
VKMOE_API vkmoe_status vkmoe_homes_choose(const vkmoe_description *description,
                                          const uint64_t *memory_bytes, uint32_t places,
                                          const double *loads, uint32_t *homes, vkmoe_error *error);

/* Opens devices as one, as a list in vkmoe_device_params does, but each with parameters of its own.
 */
VKMOE_API vkmoe_status vkmoe_device_open_members(const vkmoe_device_params *members, uint32_t count,
                                                 vkmoe_device **device, vkmoe_error *error);

/* How many devices this one stands for: 1 unless it was opened from a list. */
VKMOE_API uint32_t vkmoe_device_count_members(const vkmoe_device *device);

/* Member 0 is the device itself, and holds the routers and the shared experts. NULL past the last.
 * The others belong to it: ask about them, but neither load layers on them nor close them. */
VKMOE_API vkmoe_device *vkmoe_device_get_member(vkmoe_device *device, uint32_t index);

typedef struct vkmoe_seat {
    uint32_t member;
    bool resident; /* in device memory, until the next load or run */
} vkmoe_seat;

/* Where a routed expert is now. One that was not loaded is on member 0, and not resident. */
VKMOE_API vkmoe_seat vkmoe_layer_get_seat(const vkmoe_layer *layer, uint32_t expert);

/* The most that weights can take, those already loaded included, whatever the budget. */
typedef struct vkmoe_room {
    uint64_t device_bytes, host_bytes;
} vkmoe_room;

/* Of this member alone. All members draw on the same host memory. */
VKMOE_API vkmoe_room vkmoe_device_get_room(const vkmoe_device *member);

/* How weights divide between one device and the host. */
typedef struct vkmoe_fit {
    uint64_t fixed_bytes;                /* of all other weights, which are always on the device */
    uint64_t resident_bytes, host_bytes; /* of routed experts, and of dense MLPs */
    uint64_t resident_experts, experts;
} vkmoe_fit;

/* Of the layers that are loaded, on this member alone. */
VKMOE_API vkmoe_fit vkmoe_device_get_fit(const vkmoe_device *member);

/* What loading these layers would give on each of `members` devices, without opening any. `budget`
 * may be NULL, and `rooms` too, for memory without end. Where they do not fit it fails with
 * VKMOE_ERROR_MEMORY and the sizes, and still fills in `fits`. Members get experts in proportion
 * to their rooms here, and to their whole memory in a load, so unevenly used cards differ. */
VKMOE_API vkmoe_status vkmoe_fit_estimate(const vkmoe_description *layers, uint32_t layer_count,
                                          const vkmoe_memory_params *budget,
                                          const vkmoe_room *rooms, uint32_t members,
                                          vkmoe_fit *fits, vkmoe_error *error);

/* What one member has done since it was opened or its counters were reset. A layer that lies whole
 * in one device's memory never shows its routing to the host, and so adds only to the last three.
 */
typedef struct vkmoe_counters {
    uint64_t hits, misses; /* picks of an expert in device memory, and in host memory */
    /* Weights that crossed the bus for the misses: an expert for each miss of a few tokens, and for
     * a large batch each missed expert once. */
    uint64_t missed_bytes;
    uint64_t promotions;     /* of an expert to device memory, each in exchange for another */
    uint64_t moved_bytes;    /* by those, both ways */
    uint64_t readback_waits; /* times that the host needed the routing before it could go on */
    uint64_t tokens;         /* with an expert on this member, where a layer has several */
    uint64_t most_members;   /* that one token had experts on. Member 0 counts it */
    uint64_t sent_bytes, returned_bytes; /* of tokens, routing and sums */
    uint64_t submissions;
} vkmoe_counters;

VKMOE_API vkmoe_counters vkmoe_device_get_counters(const vkmoe_device *member);

/* Those of all members. */
VKMOE_API void vkmoe_device_reset_counters(vkmoe_device *device);

#endif
