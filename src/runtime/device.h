/* Creates and destroys one Vulkan device, with all that hangs off it. */
#pragma once

#include "runtime/instance.h"
#include "runtime/memory.h"
#include "runtime/plans.h"
#include "runtime/queue.h"

/* Opens the device that `vulkan` and `info` name, on an instance that stays the caller's. `extras`
 * may be NULL, or hold up to 14 further extensions and a chain of features. The probe is not run.
 */
vkmoe_status vkmoe_device_attach(const vkmoe_vulkan *vulkan, const vkmoe_device_info *info,
                                 const VkDeviceCreateInfo *extras,
                                 const vkmoe_device_params *params, vkmoe_device **device,
                                 vkmoe_error *error);
void vkmoe_device_detach(vkmoe_device *device);
vkmoe_status vkmoe_device_probe(vkmoe_device *device, vkmoe_error *error);

/* Makes an attached device the next member of another, which then detaches it. */
void vkmoe_device_join(vkmoe_device *device, vkmoe_device *member);
