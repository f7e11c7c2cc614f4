// Reads rows of activations; writes them as blocks of f16 or bytes. A thread does the SCALE_BLOCKS
// blocks that share a scale. In the grid, x is one of a token's rows, y the token, and z a part of
// the row.
// Builds: f16 int8, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "experts/blocks.glsl"
#include "common/rows.glsl"

layout(push_constant) uniform Push { vkmoe_narrow_push push; };

void main() {
    const uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    const uint first = (gl_WorkGroupID.z * THREADS + THREAD) * SCALE_BLOCKS,
               blocks = push.result.stride / VKMOE_BLOCK;
    if (first >= blocks || gl_WorkGroupID.y >= token_count_of(push.extent)) return;
    vec4 values[SCALE_BLOCKS][4];
    uint peak = 0;
    EACH(b, SCALE_BLOCKS) EACH(i, 4)
        values[b][i] = load_values(push.source, row, (first + b) * VKMOE_BLOCK + 4 * i);
    EACH(b, SCALE_BLOCKS) peak = max(peak, block_peak(values[b]));
    EACH(b, SCALE_BLOCKS) store_block(push.result.values, push.result.scales,
                                      row * blocks + first + b, values[b], peak);
}
