// Reads rows of activations; writes them, after any norm, as blocks of f16 or bytes. A thread does
// the SCALE_BLOCKS blocks that share a scale. In the grid, x is one of a token's rows, y the token,
// and z a part of the row.
// Builds: f16 int8, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "experts/blocks.glsl"
#include "common/norm.glsl"
#include "common/rows.glsl"

layout(push_constant) uniform Push { vkmoe_narrow_push push; };

void main() {
    const uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    const uint first = (gl_WorkGroupID.z * THREADS + THREAD) * SCALE_BLOCKS,
               blocks = push.result.stride / VKMOE_BLOCK;
    if (gl_WorkGroupID.y >= token_count_of(push.extent)) return;
    vec4 values[SCALE_BLOCKS][4];
    uint peak = 0;
    EACH(b, SCALE_BLOCKS) EACH(i, 4)
        values[b][i] = load_values(push.source, row, (first + b) * VKMOE_BLOCK + 4 * i);
    if (exists(push.norm.weights)) {
        const uint columns = push.source.columns;
        EACH(b, SCALE_BLOCKS) EACH(i, 4)
            values[b][i] *= norm_weights(push.norm, (first + b) * VKMOE_BLOCK + 4 * i, columns);
        share_squares(squares_of(push.source.values, row * push.source.stride, columns, 8));
        barrier();
        const float inverse = inverse_size(columns, push.norm.epsilon);
        EACH(b, SCALE_BLOCKS) EACH(i, 4) values[b][i] *= inverse;
    }
    if (first >= blocks) return;
    EACH(b, SCALE_BLOCKS) peak = max(peak, block_peak(values[b]));
    EACH(b, SCALE_BLOCKS) store_block(push.result.values, push.result.scales,
                                      row * blocks + first + b, narrow_block(values[b], peak));
}
