// The router's product for a few tokens, or the shared expert's gate for any number, in f32.
// Reads tokens; writes logits, in rows of whole vec4. A workgroup does one band for one token.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
const uint ROWS = VKMOE_BAND;
#define SUMS float
#include "matvec.glsl"

layout(push_constant) uniform Push { vkmoe_score_push push; };

void main() {
    const uvec2 weights = ROUTER != 0 ? push.entry : Pairs(push.entry).v[0];
    if (!exists(weights) || gl_WorkGroupID.x >= token_count_of(push.extent)) return;
    const uint token = gl_WorkGroupID.x, row = gl_WorkGroupID.y * ROWS + THREAD % ROWS;
    const vkmoe_planes planes = vkmoe_planes_of(FORMAT_0, push.rows, COLUMNS_0, push.matrix_at);
    const vkmoe_rows tokens = vkmoe_rows(push.tokens, uvec2(0), COLUMNS_0, INPUT_STRIDE);
    float sum = 0;
    for (uint index = THREAD / ROWS; index < planes.pieces; index += THREADS / ROWS) {
        Piece piece;
        load_piece(FORMAT_0, Words(weights), planes, row, index, WHOLE, piece);
        sum += piece_dot(FORMAT_0, piece, load_activations(tokens, token, index));
    }
    sum = sum_rows(sum);
    if (THREAD < ROWS && row < push.rows) OutFloats(push.logits).v[token * VKMOE_ROUND_UP(push.rows, 4) + row] = sum;
}
