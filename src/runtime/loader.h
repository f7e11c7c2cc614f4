/* The one place that sees volk. */
#pragma once

#include <vulkan/vulkan_core.h>

/* The system's Vulkan loader, or NULL where there is none. */
PFN_vkGetInstanceProcAddr vkmoe_loader_open(void);
