/* A kernel: one build of a shader, with its constants. */
#pragma once

#include "interface.h"
#include "shader_builds.h"
#include <stdbool.h>
#include <stddef.h>

#define VKMOE_NAME_SHADER(name, traits) VKMOE_SHADER_##name,
typedef enum vkmoe_shader {
    VKMOE_SHADER_NONE,
    VKMOE_SHADERS(VKMOE_NAME_SHADER) VKMOE_SHADER_COUNT
} vkmoe_shader;

/* The traits on a shader's "Builds" line; see cmake/Shaders.cmake. */
enum { VKMOE_TRAIT_matrix = 1, VKMOE_TRAIT_tile = 2, VKMOE_TRAIT_weights = 4 };

/* Whether it has all of these. */
bool vkmoe_shader_has(vkmoe_shader shader, uint32_t traits);

static inline bool vkmoe_is_matrix_tile(vkmoe_shader shader) {
    return vkmoe_shader_has(shader, VKMOE_TRAIT_matrix | VKMOE_TRAIT_tile);
}

/* What a kernel multiplies in. Sums are f32 or int32 in each. */
typedef enum vkmoe_arithmetic {
    VKMOE_IN_F32,
    VKMOE_IN_F16,
    VKMOE_IN_INT8,
    VKMOE_IN_PAIR_DOTS, /* of f16, added to f32 by one instruction */
    VKMOE_ARITHMETICS
} vkmoe_arithmetic;

/* The members are in the order of their constant ids. */
typedef struct vkmoe_constants {
    uint32_t workgroup_size;
#define VKMOE_DECLARE_CONSTANT(name, id, placeholder) uint32_t name;
    VKMOE_CONSTANTS(VKMOE_DECLARE_CONSTANT)
#undef VKMOE_DECLARE_CONSTANT
} vkmoe_constants;

/* Without padding, so that two can be compared as bytes. */
typedef struct vkmoe_kernel {
    vkmoe_shader shader;
    vkmoe_arithmetic arithmetic;
    vkmoe_constants constants;
} vkmoe_kernel;

/* Its other constants have their placeholders. */
vkmoe_kernel vkmoe_kernel_of(vkmoe_shader shader, vkmoe_arithmetic arithmetic,
                             uint32_t subgroup_size, uint32_t threads);

/* The first of these kernels that equals the one at `index`, and so shares its pipeline. */
uint32_t vkmoe_first_kernel_like(const vkmoe_kernel *kernels, uint32_t index);

/* The workgroups across a product's rows, for a tile kernel. */
uint32_t vkmoe_row_blocks(const vkmoe_kernel *kernel);

/* Such as "tiles_f32 f32 q4_k up 64x128": its shader and arithmetic, and any format and tile. */
typedef struct vkmoe_kernel_name {
    char text[64];
} vkmoe_kernel_name;

vkmoe_kernel_name vkmoe_kernel_name_of(const vkmoe_kernel *kernel);

typedef struct vkmoe_spirv {
    const uint32_t *words;
    size_t bytes;
} vkmoe_spirv;

/* The embedded builds, by [shader][arithmetic][subgroups]. */
typedef struct vkmoe_shader_table {
    vkmoe_spirv builds[VKMOE_SHADER_COUNT][VKMOE_ARITHMETICS][2];
} vkmoe_shader_table;

extern const vkmoe_shader_table vkmoe_shaders;
