// The grouped product without matrix units, on pairs of f16 or fours of bytes. Reads rows that
// narrow_blocks.comp wrote, and one expert's weights; writes f32 rows. A workgroup does one tile,
// STEP_PIECES pieces at a time through shared memory.
// Builds: f16 int8, without subgroups; tile weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#define VALUES float
#include "experts/tile.glsl"
#include "experts/dots.glsl"
#include "experts/tile_sums.glsl"

const uint STEP_QUADS = STEP_PIECES * PIECE_QUADS;
const uint TOKEN_LOADS = VKMOE_CEIL(TILE_TOKENS * STEP_QUADS, THREADS);
const uint MY_QUADS = MY_TOKENS * STEP_QUADS;
shared uvec4 weight_quads[STEP_QUADS][2 * TILE_ROWS];
shared uvec4 token_quads[TILE_TOKENS / MY_TOKENS][MY_QUADS + 1];
shared vec2 weight_runs[2 * STEP_PIECES][2 * TILE_ROWS], token_runs[2 * TILE_TOKENS * STEP_PIECES];

// How many partial sums a piece needs. Both blocks of its activations have the same scale.
uint runs() { return has_half_scales(FORMAT_0) || has_half_scales(FORMAT_1) ? 2 : 1; }

// The tokens that this thread has loaded and not yet staged, and where its loads start.
uvec4 quads[TOKEN_LOADS];
vec4 blocks;
uint quad_places[TOKEN_LOADS], blocks_place;

void fetch(uint first_piece) {
    EACH_PIECE(kind, mine) fetch_piece(kind, mine, first_piece, pieces[kind][mine]);
    EACH(i, TOKEN_LOADS)
        quads[i] = Quads(push.source.values).v[quad_places[i] + first_piece * PIECE_QUADS];
    blocks = Float4s(push.source.scales).v[blocks_place + first_piece];
}

void stage_weights(uint format, Piece piece, uvec2 place) {
    EACH(quad, PIECE_QUADS) {
        uvec4 words;
        EACH(word, 4) words[word] = code_word(format, piece, 4 * quad + word);
        weight_quads[place.y * PIECE_QUADS + quad][place.x] = words;
    }
    const Scales scales = word_scales(format, piece);
    EACH(block, 2) {
        if (block < runs())
            weight_runs[2 * place.y + block][place.x] =
                vec2(scales.scale[block], scales.offset[block]);
    }
}

void stage() {
    EACH_PIECE(kind, mine)
        if (is_mine(mine)) stage_weights(FORMAT_OF(kind), pieces[kind][mine], place_of(kind, mine));
    EACH(i, TOKEN_LOADS) {
        const uint at = i * THREADS + THREAD;
        if (at < TILE_TOKENS * STEP_QUADS) token_quads[at / MY_QUADS][at % MY_QUADS] = quads[i];
    }
    if (THREAD < TILE_TOKENS * STEP_PIECES) {
        // The two scales are equal. Reading both keeps the compiler from splitting their load.
        const vec2 both = vec2(max(blocks.x, blocks.z), blocks.y + blocks.w);
        token_runs[2 * THREAD] = runs() == 1 ? both : blocks.xy;
        if (runs() == 2) token_runs[2 * THREAD + 1] = blocks.zw;
    }
}

// `codes` is the run's scale and offset, and `values` its scale and sum.
float add_partial(uint format, PARTIAL partial, vec2 codes, vec2 values, float total) {
    precise float sum = fma(widened(partial) * codes.x, values.x, total);
    if (adds_offset(format)) sum = fma(codes.y, values.y, sum);
    return sum;
}

// One run, for HELD of this thread's rows from `first`.
const uint HELD = VKMOE_MIN(HELD_ROWS, MY_ROWS);
void multiply(uint index, uint run, uint first) {
    PARTIAL partials[HELD][MY_TOKENS][2];
    EACH(r, HELD) EACH(t, MY_TOKENS) EACH(side, 2) partials[r][t][side] = PARTIAL(0);
    const uint length = PIECE_QUADS / runs(), begin = index * PIECE_QUADS + run * length;
    [[dont_unroll]] for (uint quad = begin; quad < begin + length; quad++) {
        uvec4 codes[HELD][2];
        EACH(r, HELD) EACH(side, 2)
            codes[r][side] = weight_quads[quad][side * TILE_ROWS + my_row(first + r)];
        EACH(t, MY_TOKENS) {
            const uvec4 x = token_quads[MY_TOKEN / MY_TOKENS][t * STEP_QUADS + quad];
            EACH(k, 4) EACH(r, HELD) EACH(side, 2)
                partials[r][t][side] = add_product(codes[r][side][k], x[k], partials[r][t][side]);
        }
    }
    EACH(r, HELD) EACH(side, 2) {
        const vec2 codes = weight_runs[2 * index + run][side * TILE_ROWS + my_row(first + r)];
        EACH(t, MY_TOKENS) {
            const vec2 values = token_runs[2 * ((MY_TOKEN + t) * STEP_PIECES + index) + run];
            sums[first + r][t][side] = add_partial(FORMAT_OF(side), partials[r][t][side], codes,
                                                   values, sums[first + r][t][side]);
        }
    }
}

void main() {
    prepare_formats();
    if (!find_tile()) return;
    const uint end = INPUT_STRIDE / VKMOE_PIECE;
    EACH(i, TOKEN_LOADS) quad_places[i] =
        source_row((i * THREADS + THREAD) / STEP_QUADS) * end * PIECE_QUADS + THREAD % STEP_QUADS;
    blocks_place = source_row(THREAD / STEP_PIECES) * end + THREAD % STEP_PIECES;
    clear_sums();

    if (AHEAD != 0) fetch(0);
    [[dont_unroll]] for (uint first = 0; first < end; first += STEP_PIECES) {
        if (AHEAD == 0) fetch(first);
        barrier();
        stage();
        if (AHEAD != 0) fetch(min(first + STEP_PIECES, end - STEP_PIECES));
        barrier();
        if (MY_TOKEN < token_count) {
            [[dont_unroll]] for (uint run = 0; run < STEP_PIECES * runs(); run++)
                EACH(round, MY_ROWS / HELD) multiply(run / runs(), run % runs(), round * HELD);
        }
    }
    store_sums();
}
