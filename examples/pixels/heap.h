/* Host memory for Vulkan and vkmoe, counted. */
#pragma once

#include <volk.h>

extern const VkAllocationCallbacks HEAP;

/* What has been allocated through HEAP and not yet freed. */
size_t heap_get_used_bytes(void);
