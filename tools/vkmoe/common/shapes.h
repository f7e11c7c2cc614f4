/* The layers that bench knows by name. */
#pragma once

#include <vkmoe/vkmoe.h>

enum { MAX_SHAPES = 32, SUITE_LAYERS = 6 };

/* NULL past the last shape. */
const char *shape_name(uint32_t index);

/* With every matrix in F32. */
vkmoe_description shape_describe(uint32_t index);

typedef struct suite_layer {
    const char *shape;
    vkmoe_format type;
} suite_layer;

extern const suite_layer SUITE[SUITE_LAYERS];
