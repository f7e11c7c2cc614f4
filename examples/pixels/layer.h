/* The MoE layer on the device: what an engine does with vkmoe while it loads. */
#pragma once

#include "arena.h"

typedef struct layer {
    vkmoe_plan *plan; /* for packed f16 tokens */
    arena memory;
    vkmoe_range router, table;
} layer;

/* The layer is ready for the compute queue on return. */
layer layer_create(const gpu *gpu, const vkmoe_weights *weights);
void layer_destroy(layer *self);
