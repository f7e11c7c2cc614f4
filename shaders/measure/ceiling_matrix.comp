// The ceiling of the matrix units: each round, a subgroup adds to a tile of TILE_TOKENS by
// TILE_ROWS from operands in registers. Reads a few values, and writes next to nothing.
// Builds: f16, with subgroups; matrix
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

shared uvec4 stage[SHARED_QUADS];
#include "fragments.glsl"

layout(push_constant) uniform Push { vkmoe_ceiling_push push; };

const uint SLABS = TILE_TOKENS / MATRIX_M, PARTS = TILE_ROWS / MATRIX_N, PITCH = MATRIX_K / 8;

void main() {
    for (uint i = THREAD; i < SHARED_QUADS; i += THREADS) stage[i] = Quads(push.data).v[i];
    barrier();
    TokenFragment a[SLABS];
    WeightFragment b[PARTS];
    SumFragment sums[SLABS][PARTS];
    EACH(slab, SLABS) load_tokens(a[slab], slab * MATRIX_M * PITCH, PITCH);
    EACH(part, PARTS) load_weights(b[part], (TILE_TOKENS + part * MATRIX_N) * PITCH, PITCH);
    EACH(slab, SLABS) EACH(part, PARTS) clear_sums(sums[slab][part]);
    for (uint round = 0; round < push.rounds; round++)
        EACH(slab, SLABS)
            EACH(part, PARTS) multiply_add(a[slab], b[part], sums[slab][part]);

    EACH(slab, SLABS) EACH(part, PARTS) if (slab + part != 0) sums[0][0] += sums[slab][part];
    barrier();
    store_sums(sums[0][0], GROUP * MATRIX_M * (MATRIX_N / 4), MATRIX_N / 4);
    barrier();
    if (stage[THREAD % SHARED_QUADS].x == NONE) OutWords(push.data).v[0] = 0;
}
