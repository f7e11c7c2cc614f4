/* Assembling a whole model's weights from its tensors. */
#pragma once

#include "checkpoint/block.h"

typedef struct vkmoe_whole {
    vkmoe_model_weights weights; /* valid after vkmoe_whole_finish, and its architecture before */
    vkmoe_block *blocks;
    vkmoe_block_weights *views;
    struct vkmoe_whole_layer *owned; /* for each layer, the memory that its views point to */
    bool finished;
} vkmoe_whole;

/* These two take a block of the model that is not placed, and whose outline has a sound `whole`. */

/* Whether every file with a tensor of the model is on the disk. */
bool vkmoe_whole_is_downloaded(vkmoe_moe_block block);

/* Reads only headers and quantised routers. */
vkmoe_status vkmoe_whole_read(vkmoe_moe_block block, vkmoe_whole **whole, vkmoe_error *error);

/* Expands what cannot be a view. The caller names the model in the message. */
vkmoe_status vkmoe_whole_finish(vkmoe_whole *whole, vkmoe_error *error);

/* Accepts NULL. */
void vkmoe_whole_free(vkmoe_whole *whole);

/* A layer's rules within the model, where its output is scaled as the attention's is. */
vkmoe_description vkmoe_whole_scale_mlp(const vkmoe_architecture *architecture,
                                        vkmoe_description mlp);

/* A model that breaks a limit is unsupported. */
vkmoe_status vkmoe_whole_validate(const char *path, const vkmoe_architecture *architecture,
                                  vkmoe_error *error);
