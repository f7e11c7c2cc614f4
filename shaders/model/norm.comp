// Reads rows of f32; writes them normed. A workgroup does one row: its own, or that of a draw.
// Builds: f32, with and without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "common/norm.glsl"
#include "model_interface.h"

layout(push_constant) uniform Push { vkmoe_norm_push push; };

void main() {
    const uint row = gl_WorkGroupID.x;
    const uint from = exists(push.draws) ? Words(push.draws).v[row * VKMOE_DRAW_WORDS] : row;
    share_squares(squares_of(push.source, from * COLUMNS, COLUMNS, LOADS_FOR(COLUMNS)));
    barrier();
    const float inverse = inverse_size(COLUMNS, push.norm.epsilon);
    const uint LOADS = LOADS_FOR(COLUMNS), QUADS = COLUMNS / 4;
    [[dont_unroll]] for (uint first = THREAD; first < QUADS; first += LOADS * THREADS) {
        vec4 values[LOADS];
        EACH(i, LOADS) {
            const uint quad = min(first + i * THREADS, QUADS - 1);
            values[i] = Float4s(push.source).v[from * QUADS + quad] * inverse *
                        norm_weights(push.norm, 4 * quad, COLUMNS);
        }
        EACH(i, LOADS) {
            const uint quad = first + i * THREADS;
            if (quad < QUADS) OutFloat4s(push.result).v[row * QUADS + quad] = values[i];
        }
    }
}
