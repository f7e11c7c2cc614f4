// The router's product for a few tokens, or the shared expert's gate for any number, in f32. Reads
// tokens, which it may norm; writes logits, in rows of whole vec4. A workgroup does one split of a
// band for one token.
// Builds: f32, with and without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
const uint ROW_LANES = VKMOE_BAND;
#include "common/norm.glsl"
#include "experts/matvec.glsl"

layout(push_constant) uniform Push { vkmoe_score_push push; };

// Without a branch in it, all of a thread's loads are in flight at once.
float multiply_split(uvec2 weights, uint token, uint row, bool is_normed) {
    const uint STRIDE = THREADS / ROW_LANES, split = gl_WorkGroupID.z;
    const uint first = split * PIECES / SPLITS + THREAD / ROW_LANES;
    const uint end = (split + 1) * PIECES / SPLITS;
    const vkmoe_rows tokens = vkmoe_rows(push.tokens, uvec2(0), COLUMNS, INPUT_STRIDE);
    float sum = 0;
    for (uint trip = 0; trip < VKMOE_CEIL(PIECES, SPLITS * STRIDE); trip++) {
        const bool is_there = PIECES % (SPLITS * STRIDE) == 0 || first + trip * STRIDE < end;
        const uint index = mix(0u, first + trip * STRIDE, is_there);
        Piece piece;
        load_piece(FORMAT_0, Words(weights), side_planes(0), uvec3(row, index, 0), uvec2(0), WHOLE,
                   piece);
        Activations x = load_activations(tokens, token, index, 0);
        if (is_normed)
            EACH(i, 8) x.quads[i] *= norm_weights(push.norm, index * VKMOE_PIECE + 4 * i, COLUMNS);
        sum = mix(sum, add_piece(FORMAT_0, piece, x, sum), is_there);
    }
    if (is_normed)
        share_squares(squares_of(push.tokens, token * INPUT_STRIDE, COLUMNS, LOADS_FOR(COLUMNS)));
    return sum;
}

void main() {
    const uvec2 weights = ROUTER != 0 ? push.entry : Pairs(push.entry).v[0];
    if (!exists(weights) || gl_WorkGroupID.x >= token_count_of(push.extent)) return;
    const uint token = gl_WorkGroupID.x, row = gl_WorkGroupID.y * ROW_LANES + THREAD % ROW_LANES;
    const bool is_normed = NORMED != 0 && exists(push.norm.weights);
    share_sums(vec2(is_normed ? multiply_split(weights, token, row, true)
                              : multiply_split(weights, token, row, false), 0));
    if (THREAD >= ROW_LANES || row >= ROWS) return;
    const uint at = (token * SPLITS + gl_WorkGroupID.z) * VKMOE_ROUND_UP(ROWS, 4) + row;
    const float inverse = is_normed ? inverse_size(COLUMNS, push.norm.epsilon) : 1;
    OutFloats(push.logits).v[at] = sums_of_row(THREAD).x * inverse;
}
