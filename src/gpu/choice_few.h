/* The mat-vec kernels, and up to how many tokens they serve. */
#pragma once

#include "gpu/choosing.h"

/* Follows vkmoe_choose_tiles. */
void vkmoe_choose_few(const vkmoe_choosing *in);

/* The fastest that the device has, for a layer that allows it. */
vkmoe_arithmetic vkmoe_device_arithmetic(const vkmoe_capabilities *device);

const char *vkmoe_few_path_name(vkmoe_arithmetic arithmetic);
