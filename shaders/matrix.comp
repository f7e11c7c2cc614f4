// The grouped product on matrix units: f16 operands and f32 sums. Reads narrowed rows and one
// expert's weights; writes f32 rows. A workgroup does one tile, and a subgroup one strip of both sides
// for its share of the tokens. A step covers STEP_PIECES pieces of every row, loaded one step ahead,
// while the tokens pass through shared memory in stages.
//
// IN_REGISTERS, a lane decodes its piece straight into its elements of operand B. That needs the
// device's lane map, from which narrow_rows.comp has ordered the tokens to match. Otherwise pieces are
// decoded into shared memory, which assumes nothing, and a step is one stage. That variant may also
// do without loading AHEAD, to save registers.
#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#include "common.glsl"
#define VALUES vec4
#include "tile.glsl"

shared uvec4 stage[SHARED_QUADS];
shared float token_scales[TILE_TOKENS];
#include "fragments.glsl"
#include "operands.glsl"

const uint STRIPS = TILE_ROWS / STRIP, LANES = THREADS / (STRIPS * TOKEN_GROUPS);
const uint MY_TOKENS = TILE_TOKENS / TOKEN_GROUPS, SLABS = MY_TOKENS / MATRIX_M, PARTS = STRIP / MATRIX_N;
const uint STAGES = STEP_PIECES * VKMOE_PIECE / STAGE_COLUMNS, STAGE_QUADS = STAGE_COLUMNS / 8;
const uint PITCH = VKMOE_PITCH_QUADS(STAGE_COLUMNS), TOKEN_QUADS = TILE_TOKENS * PITCH;
const uint TOKEN_LOADS = VKMOE_CEIL(TILE_TOKENS * STAGE_QUADS, THREADS);
const uint LANE_PAIRS = MATRIX_K / STEP_PIECES / 2;
const uint MY_PIECES = IN_REGISTERS != 0 ? PARTS : VKMOE_CEIL(TILE_ROWS * STEP_PIECES, THREADS); // of a side

#define MY_STRIP (GROUP % STRIPS * STRIP)
#define MY_TOKEN (GROUP / STRIPS * MY_TOKENS)

SumFragment sums[SLABS][2][PARTS];
Piece pieces[2][MY_PIECES], next_pieces[2][MY_PIECES];
float weight_scales[2][MY_PIECES];
uint token_places[TOKEN_LOADS];
uvec4 token_quads[TOKEN_LOADS];

// Which row of a side one of this thread's pieces belongs to, and which piece of the step it is.
uvec2 place_of(uint mine) {
    if (IN_REGISTERS != 0)
        return uvec2(MY_STRIP + mine * MATRIX_N + (LANE >> LANE_ROW_SHIFT) % MATRIX_N, (LANE >> LANE_PIECE_SHIFT) % STEP_PIECES);
    const uint at = mine * THREADS + THREAD;
    return uvec2(at % TILE_ROWS, at / TILE_ROWS);
}

bool is_mine(uint mine) { return IN_REGISTERS != 0 || TILE_ROWS * STEP_PIECES % THREADS == 0 || place_of(mine).y < STEP_PIECES; }

vec2 side_scales(uint side, uint index) { return band_scales(FORMAT_OF(side), side_planes(side), matrix_row(side, index)); }

void fetch_piece(uint side, uint mine, uint step, uint part, inout Piece piece) {
    const uvec2 place = place_of(mine);
    load_piece(FORMAT_OF(side), Words(weights), side_planes(side), matrix_row(side, place.x), step * STEP_PIECES + place.y, part, piece);
}

void fetch_side(uint side, uint step, uint part, inout Piece into[MY_PIECES]) {
    if (AHEAD != 0) EACH(mine, MY_PIECES) if (is_mine(mine)) fetch_piece(side, mine, step, part, into[mine]);
}

// Where two whole pieces would not fit in registers beside the sums, loads run half a step ahead.
bool by_halves(uint side) { return STAGES > 1 && vkmoe_bits_of(FORMAT_OF(side)).code >= (MY_TOKENS > 64 ? 8 : 16); }

void fetch_weights(uint step, uint stage_index) {
    EACH(side, 2) {
        if (stage_index == 0 && by_halves(side)) fetch_side(side, step, SECOND_HALF, pieces[side]);
        if (stage_index == (by_halves(side) ? STAGES / 2 : 0))
            fetch_side(side, step + 1, by_halves(side) ? FIRST_HALF : WHOLE, next_pieces[side]);
    }
}

bool has_token_load(uint i) { return TILE_TOKENS * STAGE_QUADS % THREADS == 0 || i * THREADS + THREAD < TILE_TOKENS * STAGE_QUADS; }

void fetch_tokens(uint stage_number) {
    const uint quad = min(stage_number * STAGE_QUADS, push.source.stride / 8 - STAGE_QUADS);
    EACH(i, TOKEN_LOADS) if (has_token_load(i)) token_quads[i] = Quads(push.source.values).v[token_places[i] + quad];
}

void stage_tokens(uint at) {
    EACH(i, TOKEN_LOADS) {
        const uint quad = i * THREADS + THREAD;
        if (has_token_load(i)) stage[at + quad / STAGE_QUADS * PITCH + quad % STAGE_QUADS] = token_quads[i];
    }
}

uint staged_row(uint side, uint index) { return TOKEN_QUADS + (side * TILE_ROWS + index) * PITCH; }

void stage_weights(uint step) {
    EACH(side, 2) EACH(mine, MY_PIECES) {
        if (!is_mine(mine)) continue;
        const uvec2 place = place_of(mine);
        if (AHEAD == 0) fetch_piece(side, mine, step, WHOLE, pieces[side][mine]);
        stage_piece(FORMAT_OF(side), pieces[side][mine], weight_scales[side][mine], staged_row(side, place.x) + 4 * place.y);
    }
}

// UNROLLED_COLUMNS of a stage. IN_REGISTERS, that is all of them.
void multiply(uint stage_index, uint tokens_at, uint first_column) {
    EACH_FRAGMENT(depth, UNROLLED_COLUMNS / MATRIX_K) {
        const uint quad = (first_column + depth * MATRIX_K) / 8;
        const uint first_pair = (stage_index * (STAGE_COLUMNS / MATRIX_K) + depth) * LANE_PAIRS;
        WeightFragment b[2][PARTS];
        EACH(side, 2) EACH(part, PARTS) {
            if (IN_REGISTERS == 0) {
                load_weights(b[side][part], staged_row(side, MY_STRIP + part * MATRIX_N) + quad, PITCH);
                continue;
            }
            EACH(i, LANE_PAIRS) {
                const f16vec2 two = operand_pair(FORMAT_OF(side), pieces[side][part], weight_scales[side][part], first_pair + i);
                b[side][part][2 * i] = two.x, b[side][part][2 * i + 1] = two.y;
            }
        }
        EACH_FRAGMENT(slab, SLABS) {
            TokenFragment a;
            load_tokens(a, tokens_at + (MY_TOKEN + slab * MATRIX_M) * PITCH + quad, PITCH);
            EACH_FRAGMENT(side, 2) EACH_FRAGMENT(part, PARTS) multiply_add(a, b[side][part], sums[slab][side][part]);
        }
    }
}

// Which lane holds which sum is unknown, so each slab passes through the subgroup's shared memory.
void finish() {
    const uint STRIP_QUADS = STRIP / 4, RESULT_PITCH = VKMOE_RESULT_PITCH_QUADS(STRIP);
    const uint at = GROUP * MATRIX_M * RESULT_PITCH, quad = LANE % STRIP_QUADS, index = MY_STRIP + 4 * quad;
    const vec4 biases[2] = {load_bias(0, index), load_bias(1, index)};
    const vec2 scales = vec2(side_scales(0, index).y, side_scales(1, index).y);
    barrier();
    EACH_FRAGMENT(slab, SLABS) {
        EACH(side, 2) EACH(part, PARTS) store_sums(sums[slab][side][part], at + side * STRIP_QUADS + part * (MATRIX_N / 4), RESULT_PITCH);
        fragment_barrier();
        for (uint row = LANE / STRIP_QUADS; row < MATRIX_M; row += LANES / STRIP_QUADS) {
            const uint token = MY_TOKEN + slab * MATRIX_M + row;
            precise vec4 products[2];
            EACH(side, 2) {
                const vec4 sum = uintBitsToFloat(stage[at + row * RESULT_PITCH + side * STRIP_QUADS + quad]);
                products[side] = fma(sum * scales[side], vec4(token_scales[token]), biases[side]);
            }
            store_results(token, index, products);
        }
        fragment_barrier();
    }
}

void main() {
    prepare_formats();
    if (!find_tile()) return;
    EACH(side, 2) fetch_side(side, 0, by_halves(side) ? FIRST_HALF : WHOLE, next_pieces[side]);
    EACH(side, 2) EACH(mine, MY_PIECES) weight_scales[side][mine] = side_scales(side, place_of(mine).x).x;
    EACH(i, TOKEN_LOADS) token_places[i] = source_row((i * THREADS + THREAD) / STAGE_QUADS) * (push.source.stride / 8) + THREAD % STAGE_QUADS;
    fetch_tokens(0);
    for (uint token = THREAD; token < TILE_TOKENS; token += THREADS) token_scales[token] = Floats(push.source.scales).v[source_row(token)];
    EACH(slab, SLABS) EACH(side, 2) EACH(part, PARTS) clear_sums(sums[slab][side][part]);
    if (IN_REGISTERS != 0) stage_tokens(0);

    // Tokens are zero past their end, so the pieces that load_piece() repeats there add nothing.
    const uint steps = VKMOE_CEIL(push.source.columns, STEP_PIECES * VKMOE_PIECE);
    [[dont_unroll]] for (uint step = 0; step < steps; step++) {
        EACH(side, 2) EACH(mine, MY_PIECES) pieces[side][mine] = next_pieces[side][mine];
        EACH(stage_index, STAGES) {
            const uint number = step * STAGES + stage_index;
            const uint tokens_at = IN_REGISTERS != 0 ? number % 2 * TOKEN_QUADS : 0;
            if (IN_REGISTERS == 0) {
                barrier();
                stage_tokens(0);
                stage_weights(step);
            }
            fetch_weights(step, stage_index);
            fetch_tokens(number + 1);
            barrier();
            if (UNROLLED_COLUMNS == STAGE_COLUMNS) multiply(stage_index, tokens_at, 0);
            else [[dont_unroll]] for (uint column = 0; column < STAGE_COLUMNS; column += UNROLLED_COLUMNS) multiply(0, 0, column);
            if (IN_REGISTERS != 0) stage_tokens(TOKEN_QUADS - tokens_at);
        }
    }
    finish();
}
