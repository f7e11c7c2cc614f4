/* Assembling one layer's weights from the tensors of its block. */
#pragma once

#include "checkpoint/block.h"

/* Takes a located block, and reads only headers and a quantised router: the hash table's entries
 * are not checked. The weights have a valid description, and one free() releases them.
 * A dense layer's block must be placed in a dense layout instead. */
vkmoe_status vkmoe_block_read(const vkmoe_moe_block *block, vkmoe_weights **weights,
                              vkmoe_error *error);

/* The names that the routed experts have. With none there, those of the tensor that is missing. */
const vkmoe_mlp_names *vkmoe_block_find_routed(const vkmoe_moe_block *block);

/* Applies the caller's groups, clears what has no effect, and validates the result. */
vkmoe_status vkmoe_block_settle(const vkmoe_moe_block *block, vkmoe_description *layer,
                                vkmoe_error *error);
