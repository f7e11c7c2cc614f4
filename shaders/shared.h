/* Lets one header be compiled as C and as GLSL. */
#ifndef VKMOE_SHADERS_SHARED_H
#define VKMOE_SHADERS_SHARED_H

/* clang-format off */
#ifdef VULKAN
#define VKMOE_UINT uint
#define VKMOE_ADDRESS uvec2 /* so that no shader needs 64-bit integers */
#define VKMOE_STRUCT(name) struct name
#define VKMOE_FUNCTION
#else
#include <stdint.h>
#define VKMOE_UINT uint32_t
#define VKMOE_ADDRESS uint64_t
#define VKMOE_STRUCT(name) typedef struct name name; struct name
#define VKMOE_FUNCTION static inline
#endif
/* clang-format on */

#define VKMOE_NONE 0xffffffffU
#define VKMOE_CEIL(count, unit) (((count) + (unit)-1U) / (unit))
#define VKMOE_ROUND_UP(count, unit) (VKMOE_CEIL(count, unit) * (unit))
#define VKMOE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VKMOE_MAX(a, b) ((a) > (b) ? (a) : (b))

#endif
