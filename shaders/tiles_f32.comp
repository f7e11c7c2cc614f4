// The grouped product without matrix units, all in f32, and the router's product for many tokens.
// Reads rows and one expert's weights; writes f32 rows. A workgroup does one tile over its split
// of the columns, a piece at a time through shared memory. A thread sums 8 tokens by 2 to 8 rows.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#define VALUES float
#include "rows.glsl"
#include "tile.glsl"

const uint QUADS = VKMOE_PIECE / 4, MY_TOKENS = 8;
const uint ROW_LANES = THREADS / (TILE_TOKENS / MY_TOKENS), MY_ROWS = TILE_ROWS / ROW_LANES;
const uint TOKEN_LOADS = TILE_TOKENS * QUADS / THREADS;
shared vec4 tile_weights[QUADS][2 * TILE_ROWS], tile_tokens[TILE_TOKENS * QUADS];

// Each of the first 2 * TILE_ROWS threads stages one row.
#define MY_SIDE (THREAD / TILE_ROWS)
Piece piece;
uint token_rows[TOKEN_LOADS];
vec4 token_values[TOKEN_LOADS];

void fetch(uint index) {
    const uint row = matrix_row(MY_SIDE, THREAD % TILE_ROWS);
    EACH(side, 2) if (side == MY_SIDE) load_piece(FORMAT_OF(side), Words(weights), side_planes(side), row, index, WHOLE, piece);
    EACH(i, TOKEN_LOADS) token_values[i] = load_values(push.source, token_rows[i], index * VKMOE_PIECE + THREAD % QUADS * 4);
}

void stage_weights(uint format) {
    const Scales scales = scales_of(format, piece);
    EACH(quad, QUADS)
        tile_weights[quad][THREAD] = vec4(weight_pair(format, piece, scales, 2 * quad), weight_pair(format, piece, scales, 2 * quad + 1));
}

void main() {
    prepare_formats();
    if (!find_tile()) return;
    const uint lane = THREAD % ROW_LANES, my_token = THREAD / ROW_LANES * MY_TOKENS;
    const uint pieces = VKMOE_CEIL(push.source.columns, VKMOE_PIECE);
    const uint begin = gl_WorkGroupID.z * pieces / gl_NumWorkGroups.z, end = (gl_WorkGroupID.z + 1) * pieces / gl_NumWorkGroups.z;
    EACH(i, TOKEN_LOADS) token_rows[i] = source_row((i * THREADS + THREAD) / QUADS);
    precise float sums[MY_ROWS][MY_TOKENS][2];
    EACH(r, MY_ROWS) EACH(t, MY_TOKENS) EACH(side, 2) sums[r][t][side] = 0;

    if (AHEAD != 0) fetch(begin);
    [[dont_unroll]] for (uint index = begin; index < end; index++) {
        if (AHEAD == 0) fetch(index);
        barrier();
        if (MY_SIDE < (FORMAT_0 == FORMAT_1 ? 2 : 1)) stage_weights(FORMAT_0);
        else if (FORMAT_0 != FORMAT_1 && MY_SIDE == 1) stage_weights(FORMAT_1);
        EACH(i, TOKEN_LOADS) tile_tokens[i * THREADS + THREAD] = token_values[i];
        if (AHEAD != 0) fetch(index + 1);
        barrier();
        if (my_token >= token_count) continue;
        [[dont_unroll]] for (uint quad = 0; quad < QUADS; quad++) {
            vec4 w[MY_ROWS][2];
            EACH(r, MY_ROWS) EACH(side, 2) w[r][side] = tile_weights[quad][side * TILE_ROWS + r * ROW_LANES + lane];
            EACH(t, MY_TOKENS) {
                const vec4 x = tile_tokens[(my_token + t) * QUADS + quad];
                EACH(k, 4) EACH(r, MY_ROWS) EACH(side, 2) sums[r][t][side] = fma(w[r][side][k], x[k], sums[r][t][side]);
            }
        }
    }

    EACH(r, MY_ROWS) {
        const uint index = r * ROW_LANES + lane;
        const vec2 bias = vec2(load_bias(0, index), load_bias(1, index));
        EACH(t, MY_TOKENS) store_results(my_token + t, index, float[2](sums[r][t][0] + bias.x, sums[r][t][1] + bias.y));
    }
}
