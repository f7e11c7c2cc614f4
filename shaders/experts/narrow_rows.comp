// Reads rows; writes them, after any norm, as the matrix kernel's f16 operand. Each is scaled by a
// power of two from its own largest value, so no range of values is too wide. A workgroup does one
// row. In the grid, x is one of a token's rows and y the token.
// Builds: f16, with subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "experts/operand_order.glsl"
#include "common/norm.glsl"
#include "common/rows.glsl"

layout(push_constant) uniform Push { vkmoe_narrow_push push; };

// A thread keeps its first values while the peak is found, and reads any others again.
const uint ROUNDS = VKMOE_CEIL(OUTPUT_STRIDE, 8 * THREADS), KEPT = VKMOE_MIN(ROUNDS, 4);
shared uint row_peak;
float squares;

#define ROW (gl_WorkGroupID.y * HEADS + gl_WorkGroupID.x)

uint column_of(uint round) { return 8 * (round * THREADS + THREAD); }

vec4[2] load_round(uint round) {
    const vkmoe_rows source = vkmoe_rows(push.source.values, uvec2(0), COLUMNS, INPUT_STRIDE);
    vec4 values[2];
    EACH(i, 2) {
        const uint column = column_of(round) + 4 * i;
        values[i] = load_values(source, ROW, column);
        squares += dot(values[i], values[i]);
        if (NORMED != 0) values[i] *= norm_weights(push.norm, column, COLUMNS);
    }
    return values;
}

float peak_of(vec4 values[2]) { return max(peak_of(values[0]), peak_of(values[1])); }

void store_round(uint round, vec4 values[2], float scale) {
    if (column_of(round) < OUTPUT_STRIDE)
        store_operand(push.result.values, ROW * OUTPUT_STRIDE, column_of(round),
                      narrowed(values, scale));
}

void main() {
    if (gl_WorkGroupID.y >= token_count_of(push.extent)) return;
    vec4 kept[KEPT][2];
    squares = 0;
    EACH(round, KEPT) kept[round] = load_round(round);
    if (THREAD == 0) row_peak = 0;
    barrier();
    float peak = 0;
    for (uint round = KEPT; round < ROUNDS; round++) peak = max(peak, peak_of(load_round(round)));
    EACH(round, KEPT) peak = max(peak, peak_of(kept[round]));
    const uint peak_bits = subgroupMax(floatBitsToUint(peak));
    if (subgroupElect()) atomicMax(row_peak, peak_bits);
    if (NORMED != 0) share_squares(squares);
    barrier();

    const vec2 scales = range_scales(uintBitsToFloat(row_peak), 15);
    const float inverse = NORMED != 0 ? inverse_size(COLUMNS, push.norm.epsilon) : 1;
    if (THREAD == 0) OutFloats(push.result.scales).v[ROW] = scales.y * inverse;
    EACH(round, KEPT) store_round(round, kept[round], scales.x);
    for (uint round = KEPT; round < ROUNDS; round++)
        store_round(round, load_round(round), scales.x);
}
