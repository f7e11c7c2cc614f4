/* Where a device's routed experts lie. Each is held once, in a slot in device or in host memory,
 * and its layer's table points there. All layers whose experts have one size share a pool. */
#pragma once

#include "runtime/memory.h"

typedef struct vkmoe_expert_set vkmoe_expert_set;

/* A buffer of slots. */
typedef struct vkmoe_slab {
    struct vkmoe_slab *next;
    vkmoe_buffer buffer;
    vkmoe_memory where;
    bool closing; /* only while the pool shrinks */
    uint32_t slots, free_count;
    uint32_t free_slots[];
} vkmoe_slab;

/* Picks are counted twice: to follow a sudden shift, and to find a slight but lasting skew. */
enum { VKMOE_RECENT, VKMOE_LASTING, VKMOE_HEATS };

/* One routed expert. */
typedef struct vkmoe_placed_expert {
    vkmoe_expert_set *set; /* NULL where the expert is not held here */
    vkmoe_slab *slab;      /* NULL until it has a slot */
    uint32_t slot;
    float order; /* from 0 to 1 within its layer, so that ties give each layer the same share */
    float heat[VKMOE_HEATS];
} vkmoe_placed_expert;

/* An expert's place in a ranking by heat. */
typedef struct vkmoe_rank {
    float heat;
    uint32_t index; /* among the pool's experts */
} vkmoe_rank;

typedef struct vkmoe_pool {
    struct vkmoe_pool *next;
    vkmoe_device *device;
    VkDeviceSize expert_bytes;
    bool dense; /* each is its layer's only expert. Those have pools of their own */
    vkmoe_slab *slabs;
    uint32_t slots[2], taken[2]; /* by vkmoe_memory */
    vkmoe_placed_expert **experts;
    vkmoe_rank *ranks;                   /* room for all, so that a step allocates nothing */
    uint32_t resident;                   /* how many the budget allows on the device */
    uint32_t count, sorted;              /* the first `sorted` are in order of heat */
    double picks;                        /* since heat last decayed */
    double recent_heat, recent_variance; /* of all experts, and what chance alone gives that sum */
    uint64_t lap;                        /* one pass through the layers */
} vkmoe_pool;

/* The experts that one layer has on one device. */
struct vkmoe_expert_set {
    vkmoe_pool *pool;
    const vkmoe_layer *layer;
    vkmoe_range shared;
    uint32_t count;
    uint64_t laps; /* up to the last that it ran in */
    bool stale;    /* the table is yet to follow a move */
    /* Large batches stream its experts. Only loading and destroying change this, or the order of a
     * sum would follow the routing of earlier calls. */
    bool streams;
    vkmoe_placed_expert experts[];
};

static inline bool vkmoe_expert_is_on(const vkmoe_placed_expert *expert, vkmoe_memory where) {
    return expert->slab && expert->slab->where == where;
}

static inline bool vkmoe_set_streams(const vkmoe_expert_set *set) {
    return set->streams && set->pool->taken[VKMOE_ON_HOST];
}

/* Whether one forward on `table` computes the whole layer, with no further bookkeeping. */
static inline bool vkmoe_layer_is_whole(const vkmoe_layer *layer) {
    return !layer->shard_count && !layer->set->pool->taken[VKMOE_ON_HOST];
}

/* The list's pool for the layer's experts, which is added if there is none. NULL without the
 * memory. */
vkmoe_pool *vkmoe_pool_find(vkmoe_pool **pools, const vkmoe_description *layer);

/* Their experts must have been destroyed. */
void vkmoe_pools_destroy(vkmoe_pool *pools);

/* Gives the layer a set of the experts that are `held`, as yet without slots. */
vkmoe_status vkmoe_set_create(vkmoe_layer *layer, const bool *held, vkmoe_error *error);

/* Accepts NULL. The queue must be idle. */
void vkmoe_set_destroy(vkmoe_expert_set *set);

/* None without a slot. */
vkmoe_range vkmoe_expert_range(const vkmoe_placed_expert *expert);

/* Adds slabs until there are this many slots. */
vkmoe_status vkmoe_pool_grow(vkmoe_pool *pool, vkmoe_memory where, uint32_t slots,
                             vkmoe_error *error);

/* Releases the slabs that are empty. The queue must be idle. */
void vkmoe_pool_trim(vkmoe_pool *pool);
void vkmoe_pool_trim_in(vkmoe_pool *pool, vkmoe_memory where);

/* Takes a free slot, which must exist, and leaves any that it had. Nothing is copied. */
void vkmoe_slot_take(vkmoe_placed_expert *expert, vkmoe_memory where);

/* The same, for the slot that was last left in this slab. */
void vkmoe_slot_take_in(vkmoe_placed_expert *expert, vkmoe_slab *slab);
