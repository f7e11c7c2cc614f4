/* The one place that sees volk. */
#ifndef VKMOE_RUNTIME_LOADER_H
#define VKMOE_RUNTIME_LOADER_H

#include <vulkan/vulkan_core.h>

/* The system's Vulkan loader, or NULL where there is none. */
PFN_vkGetInstanceProcAddr vkmoe_loader_open(void);

#endif
