#include "gpu/kernel.h"

#include <stdio.h>
#include <string.h>
#include <vkmoe/matrix.h>

#define SHADER_ROW(name, traits) {#name, traits},
static const struct {
    const char *name;
    uint32_t traits;
} SHADERS[] = {{"none", 0}, VKMOE_SHADERS(SHADER_ROW)};

bool vkmoe_shader_has(vkmoe_shader shader, uint32_t traits) {
    return (SHADERS[shader].traits & traits) == traits;
}

vkmoe_kernel vkmoe_kernel_of(vkmoe_shader shader, vkmoe_arithmetic arithmetic,
                             uint32_t subgroup_size, uint32_t threads) {
#define PLACEHOLDER(name, id, placeholder) .name = (placeholder),
    vkmoe_kernel kernel = {shader, arithmetic, {VKMOE_CONSTANTS(PLACEHOLDER)}};
    kernel.constants.workgroup_size = kernel.constants.THREADS = threads;
    kernel.constants.SUBGROUP_SIZE = subgroup_size;
    return kernel;
}

uint32_t vkmoe_first_kernel_like(const vkmoe_kernel *kernels, uint32_t index) {
    uint32_t first = 0;
    while (memcmp(&kernels[first], &kernels[index], sizeof *kernels) != 0) first++;
    return first;
}

/* Gate and up write the padding of their rows too. */
uint32_t vkmoe_row_blocks(const vkmoe_kernel *kernel) {
    const vkmoe_constants *c = &kernel->constants;
    if (kernel->shader == VKMOE_SHADER_fused) return 1;
    if (kernel->shader == VKMOE_SHADER_NONE) return 0;
    return VKMOE_CEIL(c->DENSE ? c->ROWS : c->OUTPUT_STRIDE, c->TILE_ROWS * (c->GATED ? 1 : 2));
}

vkmoe_kernel_name vkmoe_kernel_name_of(const vkmoe_kernel *kernel) {
    static const char *const ARITHMETICS[] = {"f32", "f16", "int8", "f16-dot"};
    const vkmoe_constants *c = &kernel->constants;
    vkmoe_kernel_name name;
    int at = snprintf(name.text, sizeof name.text, "%s %s", SHADERS[kernel->shader].name,
                      ARITHMETICS[kernel->arithmetic]);
    if (vkmoe_shader_has(kernel->shader, VKMOE_TRAIT_weights))
        at += snprintf(name.text + at, sizeof name.text - (size_t)at, " %s",
                       vkmoe_format_describe((vkmoe_format)c->FORMAT_0)->name);
    if (vkmoe_shader_has(kernel->shader, VKMOE_TRAIT_tile))
        snprintf(name.text + at, sizeof name.text - (size_t)at, " %s %ux%u",
                 c->GATED    ? "up"
                 : c->ROUTER ? "router"
                 : c->DENSE  ? "dense"
                             : "down",
                 c->TILE_TOKENS, 2 * c->TILE_ROWS);
    return name;
}
