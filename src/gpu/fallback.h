/* Doing without a kernel that the driver cannot build. */
#pragma once

#include "gpu/capabilities.h"
#include "gpu/kernel.h"

/* Takes from the device the most particular thing that the kernel uses, so that the next choice is
 * the next path, and tells of the `failure` in `warning` if that is empty. False where the kernel
 * uses nothing that can be done without. */
bool vkmoe_fall_back(vkmoe_capabilities *device, const vkmoe_kernel *failed,
                     const vkmoe_error *failure, vkmoe_error *warning);
