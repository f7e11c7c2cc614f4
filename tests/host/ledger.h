/* Counts host memory: what goes through a host's allocator, and what goes round it. */
#pragma once

#include <stdatomic.h>
#include <vulkan/vulkan_core.h>

extern const VkAllocationCallbacks LEDGER_ALLOCATOR;

/* Atomic, because a driver may call the allocator on its own threads. */
extern struct ledger {
    atomic_uint allocations, live; /* through LEDGER_ALLOCATOR */
    atomic_uint heap_calls;        /* the core's, to malloc, calloc and realloc */
} ledger;
