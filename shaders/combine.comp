// Reads each pair's down product, and writes each token's weighted sum, taken in the order of its
// slots. A thread does four values of one token, and a workgroup some of TILE_TOKENS tokens.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "rows.glsl"
#include "output.glsl"

layout(push_constant) uniform Push { vkmoe_combine_push push; };

void main() {
    const uint ACROSS = THREADS / TILE_TOKENS, quads = VKMOE_CEIL(push.hidden, 4);
    const uint token = gl_WorkGroupID.y * TILE_TOKENS + THREAD / ACROSS, quad = gl_WorkGroupID.x * ACROSS + THREAD % ACROSS;
    if (quad >= quads || token >= token_count_of(push.extent)) return;
    vec4 sum = vec4(0);
    for (uint pair = token * TOP_K; pair != token * TOP_K + TOP_K; pair++) {
        const uint row = Words(push.pair_rows).v[pair];
        // A load under no condition lets the loads of all slots be in flight at once.
        const vec4 term = Float4s(push.routed_results).v[(row == NONE ? 0 : row) * quads + quad] * Floats(push.sum.weights).v[pair];
        sum += row == NONE ? vec4(0) : term;
    }
    if (exists(shared_address(push.sum)))
        sum += Float4s(push.shared_results).v[token * quads + quad] * shared_weight(push.sum, token);
    store_output(push.sum, push.hidden, token, 4 * quad, sum);
}
