/* Random numbers and weights. Only integer steps and single IEEE operations are used, so every
 * platform gets the same bits. */
#pragma once

#include <vkmoe/matrix.h>

typedef struct vkmoe_random {
    uint64_t state;
} vkmoe_random;

/* The streams of one seed are independent of one another. */
vkmoe_random vkmoe_random_start(uint64_t seed, uint32_t stream);

uint64_t vkmoe_random_next(vkmoe_random *random);

/* Fills packed blocks with weights whose root mean square is near `size`, as far as the format
 * reaches. FP8 and FP4 get codes alone: their size comes from vkmoe_random_scales. */
void vkmoe_random_blocks(vkmoe_random *random, vkmoe_format format, double size, size_t blocks,
                         uint8_t *bytes);

/* The separate scales: F32 for FP8, and E8M0 for FP4. */
void vkmoe_random_scales(vkmoe_random *random, vkmoe_format format, double size, size_t count,
                         uint8_t *bytes);
