/* The tensors of one layer's MoE block, by their names within it. With a layout that owns no names,
 * a block serves to take any tensors that share a prefix. */
#pragma once

#include "checkpoint/outline.h"
#include "checkpoint/store.h"

/* Names are built from the layouts' patterns, never from files, so they fit. */
typedef struct vkmoe_name {
    char text[128];
} vkmoe_name;

typedef struct vkmoe_moe_block {
    const char *path; /* of the model, for messages */
    vkmoe_store *store;
    const vkmoe_outline *outline;
    uint32_t layer;
    const vkmoe_layout *layout; /* this and the prefix are set by vkmoe_block_locate */
    vkmoe_name prefix;
} vkmoe_moe_block;

/* The pattern with `number` in place of its '#', if it has one. */
vkmoe_name vkmoe_name_expand(const char *pattern, uint32_t number);

/* The name of a tensor that goes with a weight: `suffix` replaces any ".weight". */
vkmoe_name vkmoe_name_relate(const char *weight, const char *suffix);

vkmoe_name vkmoe_name_bias(const char *weight);

/* What stands before `name` in the store, and so before the whole language model, or else NULL. */
const char *vkmoe_root_find(const vkmoe_store *store, const char *name);

/* Sets the layout, and the prefix that the layer has in it. */
void vkmoe_block_place(vkmoe_moe_block *block, const vkmoe_layout *layout, const char *root);

/* Finds the layout under which the layer has a router. Opens no file. */
vkmoe_status vkmoe_block_locate(vkmoe_moe_block *block, vkmoe_error *error);

/* Whether every file with a tensor of the block is on the disk. */
bool vkmoe_block_is_downloaded(const vkmoe_moe_block *block);

bool vkmoe_block_has(const vkmoe_moe_block *block, const char *name);

/* Refuses a block with a name that its layout has no place for. Opens no file. */
vkmoe_status vkmoe_block_check_names(const vkmoe_moe_block *block, vkmoe_error *error);

/* A tensor that must be there. */
vkmoe_status vkmoe_block_take(const vkmoe_moe_block *block, const char *name,
                              const vkmoe_tensor **tensor, vkmoe_error *error);

/* Refuses a block with values that were not taken: ignoring them would change the result. */
vkmoe_status vkmoe_block_check_all_taken(const vkmoe_moe_block *block, vkmoe_error *error);
