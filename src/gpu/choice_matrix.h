/* The kernels for matrix units, and the sizes of their tiles. */
#pragma once

#include "gpu/choosing.h"

/* One with the shape of the device's matrix units for that arithmetic. */
vkmoe_kernel vkmoe_matrix_kernel(const vkmoe_capabilities *device, vkmoe_shader shader,
                                 vkmoe_arithmetic arithmetic, uint32_t subgroups);

bool vkmoe_can_fuse(const vkmoe_capabilities *device);
void vkmoe_choose_fused(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic);
void vkmoe_choose_matrix(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic);
