/* Finding Vulkan and its devices. */
#pragma once

#include "gpu/functions.h"
#include <vkmoe/runtime.h>

/* Fills in all but the physical device. `extras` may be NULL, or hold layers, extensions and a
 * chain. */
vkmoe_status vkmoe_instance_create(const VkInstanceCreateInfo *extras, vkmoe_vulkan *vulkan,
                                   vkmoe_error *error);

void vkmoe_instance_destroy(const vkmoe_vulkan *vulkan);

/* Sets the physical device that `wanted` names, as vkmoe_device_params has it. */
vkmoe_status vkmoe_instance_pick(vkmoe_vulkan *vulkan, const char *wanted, vkmoe_device_info *info,
                                 vkmoe_error *error);
