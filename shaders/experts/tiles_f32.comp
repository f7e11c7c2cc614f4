// The grouped product without matrix units, all in f32, and the router's product for many tokens.
// Reads rows and one expert's weights; writes f32 rows. A workgroup does one tile over its split
// of the columns, STEP_PIECES pieces at a time through shared memory.
// Builds: f32, without subgroups; tile weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#define VALUES float
#include "common/rows.glsl"
#include "experts/tile.glsl"
#include "experts/tile_sums.glsl"

const uint QUADS = STEP_COLUMNS / 4, TOKEN_LOADS = TILE_TOKENS * QUADS / THREADS;
shared vec4 tile_weights[QUADS][2 * TILE_ROWS];
shared vec4 tile_tokens[TILE_TOKENS / MY_TOKENS][MY_TOKENS * QUADS + 1];

uint token_rows[TOKEN_LOADS];
vec4 token_values[TOKEN_LOADS];

uint my_column(uint index) { return index * VKMOE_PIECE + THREAD % QUADS * 4; }

void fetch(uint index) {
    EACH_PIECE(kind, mine) fetch_piece(kind, mine, index, pieces[kind][mine]);
    const vkmoe_rows source = rows_of(push.source, COLUMNS, INPUT_STRIDE);
    EACH(i, TOKEN_LOADS)
        token_values[i] = load_any_four(HALF_SOURCE != 0, source, token_rows[i], my_column(index));
}

// Tokens are zero from piece `end` on, and past their own end.
void stage(uint index, uint end) {
    EACH_PIECE(kind, mine) if (is_mine(mine)) {
        const Piece piece = pieces[kind][mine];
        const uvec2 place = place_of(kind, mine);
        EACH(quad, 8) {
            tile_weights[8 * place.y + quad][place.x] =
                vec4(float_pair(FORMAT_OF(kind), piece, 1, 2 * quad),
                     float_pair(FORMAT_OF(kind), piece, 1, 2 * quad + 1));
        }
    }
    const bool is_there = COLUMNS % (SPLITS * STEP_COLUMNS) == 0 ||
                          my_column(index) < min(end * VKMOE_PIECE, COLUMNS);
    EACH(i, TOKEN_LOADS) {
        const uint at = i * THREADS + THREAD;
        tile_tokens[at / (MY_TOKENS * QUADS)][at % (MY_TOKENS * QUADS)] =
            mix(vec4(0), token_values[i], bvec4(is_there));
    }
}

// Every size of tile uses a fused multiply-add, so that a token's bits do not depend on its tile.
void add_product(float weight, float value, inout float sum) {
    precise const float fused = fma(weight, value, sum);
    sum = fused;
}

void multiply() {
    // A thread with few sums takes several quads in a trip, so that their loads overlap.
    const uint AT_ONCE = MY_TOKENS * MY_ROWS < 8 ? 8 / (MY_TOKENS * MY_ROWS) : 1;
    [[dont_unroll]] for (uint first = 0; first < QUADS; first += AT_ONCE) EACH(i, AT_ONCE) {
        const uint quad = first + i;
        vec4 w[MY_ROWS][2];
        EACH(r, MY_ROWS) EACH(side, 2)
            w[r][side] = tile_weights[quad][side * TILE_ROWS + my_row(r)];
        EACH(t, MY_TOKENS) {
            const vec4 x = tile_tokens[MY_TOKEN / MY_TOKENS][t * QUADS + quad];
            EACH(k, 4) EACH(r, MY_ROWS) EACH(side, 2)
                add_product(w[r][side][k], x[k], sums[r][t][side]);
        }
    }
}

void main() {
    prepare_formats();
    if (!find_tile()) return;
    const uint split = SPLITS == 1 ? 0 : gl_WorkGroupID.z;
    const uint begin = split * PIECES / SPLITS, end = (split + 1) * PIECES / SPLITS;
    EACH(i, TOKEN_LOADS) token_rows[i] = source_row((i * THREADS + THREAD) / QUADS);
    clear_sums();

    if (AHEAD != 0) fetch(begin);
    [[dont_unroll]] for (uint index = begin; index < end; index += STEP_PIECES) {
        if (AHEAD == 0) fetch(index);
        barrier();
        stage(index, end);
        if (AHEAD != 0) fetch(index + STEP_PIECES < end ? index + STEP_PIECES : index);
        barrier();
        if (MY_TOKEN < token_count) multiply();
    }
    store_sums();
}
