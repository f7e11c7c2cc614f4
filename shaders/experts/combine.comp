// Reads each pair's down product, and writes each token's weighted sum, taken in the order of its
// slots. A thread does four values of one token, and a workgroup some of TILE_TOKENS tokens.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "common/rows.glsl"
#include "experts/output.glsl"

layout(push_constant) uniform Push { vkmoe_combine_push push; };

const uint ACROSS = THREADS / TILE_TOKENS, SLOTS_AT_ONCE = VKMOE_MIN(TOP_K, 8);
const uint UNIT = VKMOE_MAX(RUN_COLUMNS, 4), UNITS = VKMOE_CEIL(ROWS, UNIT); // of a row of results

vec4 load_result(uint bank, uint row, uint quad) {
    const vkmoe_values results = push.results[bank];
    const uint at = row * (UNITS * UNIT / 4) + quad;
    if (RUN_COLUMNS == 0) return Float4s(results.values).v[at];
    const uvec2 words = Pairs(results.values).v[at];
    // Subnormal values may be flushed, because the largest value of their run is near 2^15.
    return vec4(normal_halves(words.x), normal_halves(words.y)) *
           Floats(results.scales).v[at / (UNIT / 4)];
}

void main() {
    const uint token = gl_WorkGroupID.y * TILE_TOKENS + THREAD / ACROSS;
    const uint quad = gl_WorkGroupID.x * ACROSS + THREAD % ACROSS;
    if (4 * quad >= ROWS || token >= token_count_of(push.extent)) return;
    const vec4 residual = load_residual(push.sum, token, 4 * quad);
    vec4 sum = vec4(0);
    // The loads are outside any branch, so that they can all be in flight at once.
    [[dont_unroll]] for (uint first = 0; first < TOP_K; first += SLOTS_AT_ONCE)
    EACH(i, SLOTS_AT_ONCE) {
        const bool is_slot = TOP_K % SLOTS_AT_ONCE == 0 || first + i < TOP_K;
        const uint pair = token * TOP_K + min(first + i, TOP_K - 1);
        const uint row = Words(push.pair_rows).v[pair];
        const vec4 term =
            load_result(0, mix(row, 0u, row == NONE), quad) * Floats(push.sum.weights).v[pair];
        sum += mix(vec4(0), term, bvec4(is_slot && row != NONE));
    }
    if (SHARED_COLUMNS != 0 && exists(shared_address(push.sum)))
        sum += load_result(1, token, quad) * shared_weight(push.sum, token);
    store_output(push.sum, token, 4 * quad, sum + residual);
}
