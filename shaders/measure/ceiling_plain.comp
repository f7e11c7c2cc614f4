// The ceiling of f32 arithmetic: each round, a thread does VKMOE_CEILING_SUMS multiply-adds that do
// not wait for one another. Reads a few values, and writes next to nothing.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

layout(push_constant) uniform Push { vkmoe_ceiling_push push; };

void main() {
    const vec2 noise = unpackHalf2x16(Words(push.data).v[THREAD]);
    precise float sums[VKMOE_CEILING_SUMS];
    EACH(i, VKMOE_CEILING_SUMS) sums[i] = noise.x * (i + 1);
    for (uint round = 0; round < push.rounds; round += 4)
        EACH(repeat, 4) EACH(i, VKMOE_CEILING_SUMS) sums[i] = fma(sums[i], noise.x, noise.y);
    float total = 0;
    EACH(i, VKMOE_CEILING_SUMS) total += sums[i];
    if (total > 1e9) OutWords(push.data).v[0] = 0;
}
