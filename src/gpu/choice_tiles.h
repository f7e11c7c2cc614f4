/* Which kernel does the expert products of many tokens, and its tiles without matrix units. */
#pragma once

#include "gpu/choosing.h"

void vkmoe_choose_tiles(const vkmoe_choosing *in);

/* The fastest that the device has, for a layer that allows it. */
vkmoe_tiling vkmoe_device_tiling(const vkmoe_capabilities *device);

const char *vkmoe_many_path_name(vkmoe_tiling tiling);
bool vkmoe_tiling_uses_matrices(vkmoe_tiling tiling);

/* The f32 tile of `tokens` that wastes least on a product with this many rows in each side. */
vkmoe_kernel vkmoe_plain_tile(const vkmoe_choosing *in, uint32_t tokens, uint32_t side_rows);

/* The most tokens times rows of a side for which that tile has registers. */
uint32_t vkmoe_plain_tile_area(const vkmoe_choosing *in);
