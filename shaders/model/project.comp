// One matrix, or one for each head, times a few rows of f32, with a norm before it or the residual
// after it. Writes f32. A workgroup does two bands for one row. It narrows that row for itself, a
// round at a time through shared memory, since a step of its own would cost a barrier.
// Builds: f32 f16 int8, with and without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
const uint ROW_LANES = VKMOE_BAND;
#include "common/norm.glsl"
#include "experts/matvec.glsl"
#include "model_interface.h"

layout(push_constant) uniform Push { vkmoe_project_push push; };

// A thread stages one block of a round at most.
const uint STRIDE = THREADS / ROW_LANES, ROUND_PIECES = AHEAD * STRIDE, BLOCKS = 2 * ROUND_PIECES;

#if FLOAT16 || INT8
#include "experts/blocks.glsl"
shared uvec4 staged[ROUND_PIECES][PIECE_QUADS + 1];
shared vec2 staged_scales[BLOCKS];

void stage_block(vec4 values[4]) {
    const Block block = narrow_block(values, block_peak(values));
    EACH(i, BLOCK_QUADS) staged[THREAD / 2][THREAD % 2 * BLOCK_QUADS + i] = block.quads[i];
    staged_scales[THREAD] = block.scales;
}

Activations staged_piece(uint index) {
    Activations x;
    EACH(i, PIECE_QUADS) x.quads[i] = staged[index][i];
    x.blocks = vec4(staged_scales[2 * index], staged_scales[2 * index + 1]);
    return x;
}
#else
shared vec4 staged[ROUND_PIECES][9];

void stage_block(vec4 values[4]) { EACH(i, 4) staged[THREAD / 2][THREAD % 2 * 4 + i] = values[i]; }

Activations staged_piece(uint index) {
    Activations x;
    EACH(i, 8) x.quads[i] = staged[index][i];
    return x;
}
#endif

void main() {
    prepare_formats();
    const uint source_row = gl_WorkGroupID.x * HEADS + gl_WorkGroupID.z;
    const uint first_row = gl_WorkGroupID.y * 2 * ROW_LANES, row = first_row + THREAD % ROW_LANES;
    const uint my_row = min(first_row + THREAD % (2 * ROW_LANES), ROWS - 1);
    const uint at = source_row * OUTPUT_STRIDE + my_row;
    const uvec2 weights = advanced(push.weights, gl_WorkGroupID.z * 4 * HEAD_WORDS);
    const vkmoe_rows source = vkmoe_rows(push.source, uvec2(0), COLUMNS, INPUT_STRIDE);
    const float bias = BIAS_AT_0 != NONE ? Floats(weights).v[BIAS_AT_0 + my_row] : 0;
    float residual = 0, squares = 0;
    if (ADDS != 0 && THREAD < 2 * ROW_LANES) residual = Floats(push.result).v[at];

    vec2 sums = vec2(0);
    [[dont_unroll]] for (uint first = 0; first < PIECES; first += ROUND_PIECES) {
        vec4 values[4], gains[4];
        EACH(i, 4) {
            const uint column = first * VKMOE_PIECE + THREAD % BLOCKS * VKMOE_BLOCK + 4 * i;
            values[i] = load_values(source, source_row, column);
            gains[i] = NORMED != 0 ? norm_weights(push.norm, column, COLUMNS) : vec4(1);
        }
        // Past the row's end the last piece is repeated, and the activations are zero.
        Piece pieces[AHEAD][2];
        EACH(i, AHEAD) EACH(side, 2) {
            const bool is_whole = PIECES % ROUND_PIECES == 0;
            const uint index = first + THREAD / ROW_LANES;
            load_piece(FORMAT_0, Words(weights), side_planes(0),
                       uvec3(row, is_whole ? index : min(index + i * STRIDE, PIECES - 1), 0),
                       uvec2(side * ROW_LANES, is_whole ? i * STRIDE : 0), WHOLE, pieces[i][side]);
        }
        if (PIECES > ROUND_PIECES) barrier();
        if (THREAD < BLOCKS) {
            EACH(i, 4) squares += dot(values[i], values[i]), values[i] *= gains[i];
            stage_block(values);
        }
        barrier();
        EACH(i, AHEAD) {
            const Activations x = staged_piece(THREAD / ROW_LANES + i * STRIDE);
            EACH(side, 2) sums[side] = add_piece(FORMAT_0, pieces[i][side], x, sums[side]);
        }
    }
    if (NORMED != 0) share_squares(squares);
    share_sums(sums);
    if (THREAD >= 2 * ROW_LANES || first_row + THREAD >= ROWS) return;
    const float inverse = NORMED != 0 ? inverse_size(COLUMNS, push.norm.epsilon) : 1;
    const float product = sums_of_row(THREAD % ROW_LANES)[THREAD / ROW_LANES] * inverse;
    OutFloats(push.result).v[at] = (product + bias) * SCALE + residual;
}
