/* Views of the matrices in a tensor, which holds one matrix or one for each expert. */
#pragma once

#include "checkpoint/block.h"

typedef struct vkmoe_stack_shape {
    uint32_t count; /* 0: one matrix, with no dimension for it */
    uint32_t rows, columns;
} vkmoe_stack_shape;

typedef struct vkmoe_stack {
    const vkmoe_tensor *tensor, *scales; /* `scales` is NULL unless they are apart */
    vkmoe_matrix first;                  /* with every stride stated */
    size_t stride_bytes, scale_stride_bytes;
} vkmoe_stack;

/* Whether the block has the weight `name`, under that name or packed as FP4. */
bool vkmoe_stack_exists(const vkmoe_moe_block *block, const char *name);

/* The name under which the block has a weight's scales, or else the usual one. */
vkmoe_name vkmoe_stack_name_scales(const vkmoe_moe_block *block, const char *weight);

/* Weights in any format, with their scales. */
vkmoe_status vkmoe_stack_read(const vkmoe_moe_block *block, const char *name,
                              vkmoe_stack_shape shape, vkmoe_stack *stack, vkmoe_error *error);

/* F32, F16 or BF16. A shape of one column takes vectors, so that they split as weights do. */
vkmoe_status vkmoe_stack_read_floats(const vkmoe_moe_block *block, const char *name,
                                     vkmoe_stack_shape shape, vkmoe_stack *stack,
                                     vkmoe_error *error);

/* Some rows of a matrix with every stride stated. In FP8, `first` is a multiple of 8. */
vkmoe_matrix vkmoe_stack_rows(vkmoe_matrix matrix, uint32_t first, uint32_t count);

/* Leaves the gate's rows of a fused stack in it, and puts the other half in `up`. */
vkmoe_status vkmoe_stack_split(vkmoe_stack *stack, bool interleaved, vkmoe_stack *up,
                               vkmoe_error *error);

vkmoe_matrix vkmoe_stack_matrix(const vkmoe_stack *stack, uint32_t index);

/* A matrix of one column, as the row that vectors are. */
vkmoe_matrix vkmoe_stack_vector(const vkmoe_stack *stack, uint32_t index);

/* A tensor of F32, F16 or BF16 that is one vector. */
vkmoe_status vkmoe_stack_read_vector(const vkmoe_moe_block *block, const char *name,
                                     uint32_t length, vkmoe_matrix *vector, vkmoe_error *error);
