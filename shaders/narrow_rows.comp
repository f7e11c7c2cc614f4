// Reads rows of activations; writes them as the matrix kernel's f16 operand. Each row is scaled
// by a power of two from its own largest value, so no range of values is too wide. A workgroup does
// one row.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "rows.glsl"

layout(push_constant) uniform Push { vkmoe_narrow_push push; };

shared uint row_peak;

// The column whose weight the matrix kernel has at a position of its operand. In registers, a lane
// spends its piece over several products, and K_ORDER tells for each k of one product which lane's
// element that is: a nibble of (the lane's piece) * (elements a lane) + (the element). Pairs stay together.
uint column_at(uint position) {
    if (IN_REGISTERS == 0) return position;
    const uint step = STEP_PIECES * VKMOE_PIECE, held = MATRIX_K / STEP_PIECES, k = position % MATRIX_K;
    const uint owner = (k < 8 ? K_ORDER_LOW : K_ORDER_HIGH) >> k % 8 * 4 & 0xf;
    return position / step * step + owner / held * VKMOE_PIECE + position % step / MATRIX_K * held + owner % held;
}

void main() {
    const uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x, words = push.result.stride / 2;
    if (gl_WorkGroupID.y >= token_count_of(push.extent)) return;
    if (THREAD == 0) row_peak = 0;
    barrier();
    float peak = 0;
    for (uint first = 4 * THREAD; first < push.source.columns; first += 16 * THREADS) {
        vec4 values[4];
        EACH(i, 4) values[i] = load_values(push.source, row, first + 4 * THREADS * i);
        EACH(i, 4) peak = max(peak, peak_of(values[i]));
    }
    const uint peak_bits = subgroupMax(floatBitsToUint(peak));
    if (subgroupElect()) atomicMax(row_peak, peak_bits);
    barrier();

    const vec2 scales = range_scales(uintBitsToFloat(row_peak), 15);
    if (THREAD == 0) OutFloats(push.result.scales).v[row] = scales.y;
    for (uint quad = THREAD; quad < words / 4; quad += THREADS) {
        vec2 values[4];
        EACH(i, 4) values[i] = load_pair(HALF_SOURCE != 0, push.source, row, column_at(8 * quad + 2 * i));
        uvec4 eight;
        EACH(i, 4) eight[i] = packFloat2x16(f16vec2(values[i] * scales.x));
        OutQuads(push.result.values).v[row * (words / 4) + quad] = eight;
    }
}
