/* The device-memory allocator: it cuts ranges from large blocks, and frees them all at once. */
#pragma once

#include "gpu.h"

/* Set the first two fields and zero the rest. */
typedef struct arena {
    const gpu *gpu;
    bool host_visible; /* mapped and coherent; otherwise device-local */
    struct block *blocks;
} arena;

typedef struct allocation {
    vkmoe_range range;
    VkDeviceAddress address;
    void *mapped; /* NULL unless the arena is host-visible */
} allocation;

/* Both queues may use the memory, with no transfer of ownership. */
allocation arena_take(arena *self, VkDeviceSize bytes);

/* The arena can be used again afterwards. */
void arena_release(arena *self);
