// A whole small expert on matrix units: its hidden values never leave the chip. Reads tokens and
// one expert's weights; writes each pair's down product. A workgroup does one tile and stages the
// weights, TILE_ROWS rows at a time; each subgroup takes MATRIX_M tokens through all three
// products.
//
// The width is taken in blocks. A token's values are scaled into f16's range by their own largest,
// and so is each block of its hidden values. A few lanes share a token, and take its quads in turn.
// Builds: f16, with subgroups; matrix tile weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#define VALUES vec4
#include "common/rows.glsl"
#include "experts/tile.glsl"

shared uvec4 stage[SHARED_QUADS];
#include "fragments.glsl"
#include "experts/matrix/operands.glsl"

const uint HIDDEN = COLUMNS, WIDTH = ROWS, DEPTH = VKMOE_ROUND_UP(HIDDEN, VKMOE_PIECE),
           BLOCK = VKMOE_FUSED_BLOCK;
// The rows of one multiply(): a strip of gate and one of up, or two strips of down.
const uint ROUND = 2 * STRIP;
const uint SHARERS = THREADS / TILE_TOKENS, RESULT_PITCH = VKMOE_RESULT_PITCH_QUADS(STRIP);

#define MY_TOKEN (LANE / SHARERS) // of the subgroup's
#define MY_QUAD(i) ((i) * SHARERS + LANE % SHARERS)
#define TOKENS_AT (VKMOE_FUSED_WEIGHT_QUADS(TILE_ROWS, DEPTH) + \
                   GROUP * MATRIX_M * VKMOE_FUSED_TOKEN_QUADS(DEPTH, STRIP))
#define HIDDEN_AT (TOKENS_AT + MATRIX_M * VKMOE_PITCH_QUADS(DEPTH))
#define RESULTS_AT (HIDDEN_AT + MATRIX_M * VKMOE_PITCH_QUADS(BLOCK))

vec4 hidden[BLOCK / 4 / SHARERS], outputs[DEPTH / 4 / SHARERS];

// Writes this lane's `values` to its token's row of `columns` f16, and sets what undoes their
// scaling.
#define NARROW(values, at, columns, undo) { \
    float peak = 0; \
    EACH(i, (columns) / 4 / SHARERS) peak = max(peak, peak_of(values[i])); \
    [[unroll]] for (uint distance = 1; distance < SHARERS; distance *= 2) \
        peak = max(peak, subgroupShuffleXor(peak, distance)); \
    const vec2 scales = range_scales(peak, 15); \
    EACH(i, (columns) / 4 / SHARERS) \
        store_halves(at + MY_TOKEN * VKMOE_PITCH_QUADS(columns), MY_QUAD(i), \
                     values[i] * scales.x); \
    undo = scales.y; \
}

void store_halves(uint row_at, uint quad, vec4 values) {
    stage[row_at + quad / 2][quad % 2 * 2] = packFloat2x16(f16vec2(values.xy));
    stage[row_at + quad / 2][quad % 2 * 2 + 1] = packFloat2x16(f16vec2(values.zw));
}

vkmoe_planes down_planes() { return vkmoe_planes_of(FORMAT_2, HIDDEN, WIDTH, MATRIX_AT_2); }

void stage_from(uint format, vkmoe_planes planes, uvec3 place, uint at) {
    Piece piece;
    load_piece(format, Words(weights), planes, place, uvec2(0), WHOLE, piece);
    stage_piece(format, piece, band_scales(format, planes, place.x, place.z).x, at);
}

void stage_up(uint first_row) {
    barrier();
    for (uint i = THREAD; i < TILE_ROWS * (DEPTH / VKMOE_PIECE); i += THREADS) {
        const uint place = i % TILE_ROWS, index = i / TILE_ROWS, side = place / STRIP % 2;
        const uint row = first_row + place / ROUND * STRIP + place % STRIP,
                   at = place * VKMOE_PITCH_QUADS(DEPTH) + 4 * index;
        if (FORMAT_0 == FORMAT_1 || side == 0)
            stage_from(FORMAT_0, side_planes(0),
                       uvec3(row, index, side * (MATRIX_AT_1 - MATRIX_AT_0)), at);
        else stage_from(FORMAT_1, side_planes(1), uvec3(row, index, 0), at);
    }
    barrier();
}

void stage_down(uint first_row, uint first_column) {
    barrier();
    for (uint i = THREAD; i < TILE_ROWS * (BLOCK / VKMOE_PIECE); i += THREADS) {
        const uint place = i % TILE_ROWS, index = i / TILE_ROWS;
        // Hidden values are zero past their end, so the piece that is repeated there adds nothing.
        const uint piece = min(first_column / VKMOE_PIECE + index, down_planes().pieces - 1);
        stage_from(FORMAT_2, down_planes(), uvec3(first_row + place, piece, 0),
                   place * VKMOE_PITCH_QUADS(BLOCK) + 4 * index);
    }
    barrier();
}

// Multiplies the subgroup's rows of `columns` f16 by ROUND staged rows, and stores the results.
void multiply(uint tokens_at, uint columns, uint first_row) {
    const uint pitch = VKMOE_PITCH_QUADS(columns);
    SumFragment sums[ROUND / MATRIX_N];
    EACH(part, ROUND / MATRIX_N) clear_sums(sums[part]);
    for (uint quad = 0; quad < columns / 8; quad += MATRIX_K / 8) {
        TokenFragment a;
        load_tokens(a, tokens_at + quad, pitch);
        EACH_FRAGMENT(part, ROUND / MATRIX_N) {
            WeightFragment b;
            load_weights(b, (first_row + part * MATRIX_N) * pitch + quad, pitch);
            multiply_add(a, b, sums[part]);
        }
    }
    fragment_barrier();
    EACH(part, ROUND / MATRIX_N)
        store_sums(sums[part], RESULTS_AT + part * (MATRIX_N / 4), RESULT_PITCH);
    fragment_barrier();
}

vec4 my_results(uint quad) {
    return uintBitsToFloat(stage[RESULTS_AT + MY_TOKEN * RESULT_PITCH + quad]);
}

void compute_hidden(uint first_row, float token_scale) {
    EACH(strip, BLOCK / STRIP) {
        const uint strip_row = first_row + strip * STRIP, place = strip * ROUND % TILE_ROWS;
        if (WIDTH % BLOCK == 0 || strip_row < WIDTH) {
            if (place == 0) stage_up(strip_row);
            multiply(TOKENS_AT, DEPTH, place);
        }
        EACH(i, STRIP / 4 / SHARERS) {
            const uint row = strip_row + 4 * MY_QUAD(i);
            vec4 products[2];
            EACH(side, 2) {
                const float scale = band_scales(FORMAT_OF(side), side_planes(side), row, 0).y;
                products[side] = fma(my_results(side * STRIP / 4 + MY_QUAD(i)) * scale,
                                     vec4(token_scale), load_bias(side, row));
            }
            const vec4 values = activate(products[0], products[1]);
            hidden[strip * (STRIP / 4 / SHARERS) + i] =
                WIDTH % BLOCK == 0
                    ? values
                    : mix(vec4(0), values, lessThan(row + uvec4(0, 1, 2, 3), uvec4(WIDTH)));
        }
    }
}

void add_outputs(uint first_column, float hidden_scale) {
    EACH(round, DEPTH / ROUND) {
        const uint first_row = round * ROUND;
        if (first_row % TILE_ROWS == 0) stage_down(first_row, first_column);
        multiply(HIDDEN_AT, BLOCK, first_row % TILE_ROWS);
        EACH(i, ROUND / 4 / SHARERS) {
            const uint mine = round * (ROUND / 4 / SHARERS) + i;
            const float scale =
                band_scales(FORMAT_2, down_planes(), first_row + 4 * MY_QUAD(i), 0).y;
            outputs[mine] = fma(my_results(MY_QUAD(i)) * scale, vec4(hidden_scale), outputs[mine]);
        }
    }
}

void main() {
    prepare_formats();
    if (!find_tile()) return;
    const uint token = GROUP * MATRIX_M + MY_TOKEN, row = source_row(token);
    float token_scale, hidden_scale;
    // The outputs' registers hold the token until it is staged.
    const vkmoe_rows source = rows_of(push.source, HIDDEN, INPUT_STRIDE);
    EACH(i, DEPTH / 4 / SHARERS) outputs[i] = load_values(source, row, 4 * MY_QUAD(i));
    NARROW(outputs, TOKENS_AT, DEPTH, token_scale)
    EACH(i, DEPTH / 4 / SHARERS) outputs[i] = vec4(0);

    [[dont_unroll]] for (uint first = 0; first < WIDTH; first += BLOCK) {
        compute_hidden(first, token_scale);
        NARROW(hidden, HIDDEN_AT, BLOCK, hidden_scale)
        add_outputs(first, hidden_scale);
    }

    EACH(i, DEPTH / 4 / SHARERS) {
        const uint column = 4 * MY_QUAD(i);
        if (token < token_count && column < HIDDEN) {
            if (BIAS_AT_2 != NONE) outputs[i] += load_at(BIAS_AT_2 + column, vec4(0));
            OutFloat4s(push.result.values).v[((first_token + token) * OUTPUT_STRIDE + column) / 4] =
                outputs[i];
        }
    }
}
