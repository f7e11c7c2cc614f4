/* The mat-vec kernels, and up to how many tokens they serve. */
#pragma once

#include "gpu/choosing.h"

/* Follows vkmoe_choose_tiles. */
void vkmoe_choose_few(const vkmoe_choosing *in);

/* The mat-vec of a whole model's dense product, for rows and a format like those of the layer's up.
 */
vkmoe_kernel vkmoe_projection_kernel(const vkmoe_choosing *in);

/* The fastest that the device has, for a layer that allows it. */
vkmoe_arithmetic vkmoe_device_arithmetic(const vkmoe_capabilities *device);

const char *vkmoe_few_path_name(vkmoe_arithmetic arithmetic);
