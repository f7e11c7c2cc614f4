/* Host memory for Vulkan and vkmoe, counted. */
#ifndef PIXELS_HEAP_H
#define PIXELS_HEAP_H

#include <volk.h>

extern const VkAllocationCallbacks HEAP;

/* What has been allocated through HEAP and not yet freed. */
size_t heap_get_used_bytes(void);

#endif
