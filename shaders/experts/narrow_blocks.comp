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

vec4 values[SCALE_BLOCKS][4];

#define EACH_FOUR(column) \
    EACH(b, SCALE_BLOCKS) [[unroll]] for (uint i = 0, column = (first + b) * VKMOE_BLOCK; i < 4; \
                                          i++, column += 4)

void load_normed(uint row, uint first) {
    const uint columns = push.source.columns;
    EACH_FOUR(column) {
        values[b][i] =
            load_values(push.source, row, column) * norm_weights(push.norm, column, columns);
    }
    share_squares(squares_of(push.source.values, row * push.source.stride, columns, 8));
    barrier();
    const float inverse = inverse_size(columns, push.norm.epsilon);
    EACH_FOUR(column) values[b][i] *= inverse;
}

void main() {
    const uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    const uint first = (gl_WorkGroupID.z * THREADS + THREAD) * SCALE_BLOCKS,
               blocks = push.result.stride / VKMOE_BLOCK;
    if (gl_WorkGroupID.y >= token_count_of(push.extent)) return;
    if (NORMED != 0 && exists(push.norm.weights)) load_normed(row, first);
    else if (first < blocks) EACH_FOUR(column) values[b][i] = load_values(push.source, row, column);
    if (first >= blocks) return;
    uint peak = 0;
    EACH(b, SCALE_BLOCKS) peak = max(peak, block_peak(values[b]));
    EACH(b, SCALE_BLOCKS) store_block(push.result.values, push.result.scales,
                                      row * blocks + first + b, narrow_block(values[b], peak));
}
