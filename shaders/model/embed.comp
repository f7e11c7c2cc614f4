// Reads ids and a run of the embedding's rows; writes f32 rows for the ids in that run. A thread
// does one piece of a token.
// Builds: f32, without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "formats/weights.glsl"
#include "model_interface.h"

layout(push_constant) uniform Push { vkmoe_embed_push push; };

void main() {
    prepare_formats();
    const uint token = gl_WorkGroupID.x, index = gl_WorkGroupID.y * THREADS + THREAD;
    const uint row = Quads(push.tokens).v[token].x - push.first_id;
    if (row >= ROWS || index >= PIECES) return;
    Piece piece;
    load_piece(FORMAT_0, Words(push.weights), side_planes(0), uvec3(row, index, 0), uvec2(0), WHOLE,
               piece);
    EACH(quad, 8) {
        const uint column = index * VKMOE_PIECE + 4 * quad;
        const vec4 values = vec4(float_pair(FORMAT_0, piece, 1, 2 * quad),
                                 float_pair(FORMAT_0, piece, 1, 2 * quad + 1));
        if (column < COLUMNS)
            OutFloat4s(push.result).v[(token * COLUMNS + column) / 4] = values * SCALE;
    }
}
