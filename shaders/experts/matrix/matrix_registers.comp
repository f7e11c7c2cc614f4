// A matrix tile whose weights stay in registers: a lane loads its pieces one step ahead, and
// decodes them straight into its elements of operand B. That needs the device's lane map, from
// which the tokens have been ordered to match. Their stages alternate between two shared buffers.
// Builds: f16, with subgroups; matrix tile weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "experts/matrix/matrix.glsl"

const uint STAGES = STEP_COLUMNS / STAGE_COLUMNS, LANE_PAIRS = MATRIX_K / STEP_PIECES / 2;

Piece lane_pieces[2][PARTS], next_pieces[2][PARTS];
float lane_scales[2][PARTS];

#define LANE_ROW (MY_STRIP + (LANE >> LANE_ROW_SHIFT) % MATRIX_N)

// Tokens are zero past their end, so the pieces that are repeated there add nothing.
void fetch_side(uint side, uint step, uint halves, inout Piece into[PARTS]) {
    const uint index =
        min(step * STEP_PIECES + (LANE >> LANE_PIECE_SHIFT) % STEP_PIECES, PIECES - 1);
    EACH(part, PARTS) {
        const uvec2 skip = uvec2(part * MATRIX_N + (GATED != 0 ? 0 : side * STRIP), 0);
        load_piece(FORMAT_OF(side), Words(weights), side_planes(side),
                   uvec3(matrix_row(0, LANE_ROW), index, 0), skip, halves, into[part]);
    }
}

// Where two whole pieces would not fit in registers beside the sums, loads run half a step ahead:
// those of a wide piece by halves, and those of a narrow one once half of the last is spent.
bool by_halves(uint side) {
    return STAGES > 1 && vkmoe_bits_of(FORMAT_OF(side)).code >= (MY_TOKENS > 64 ? 8 : 16);
}

void fetch_weights(uint step, uint stage_index) {
    EACH(side, 2) {
        if (stage_index == 0 && by_halves(side))
            fetch_side(side, step, SECOND_HALF, lane_pieces[side]);
        if (stage_index == (by_halves(side) || MY_TOKENS > 64 ? STAGES / 2 : 0))
            fetch_side(side, step + 1, by_halves(side) ? FIRST_HALF : WHOLE, next_pieces[side]);
    }
}

void start_weights() {
    EACH(side, 2) fetch_side(side, 0, by_halves(side) ? FIRST_HALF : WHOLE, next_pieces[side]);
    EACH(side, 2) EACH(part, PARTS) {
        const uint row = matrix_row(side, LANE_ROW) + part * MATRIX_N;
        lane_scales[side][part] = band_scales(FORMAT_OF(side), side_planes(side), row, 0).x;
    }
}

void multiply_stage(uint stage_index, uint tokens_at, uint slabs) {
    EACH_FRAGMENT(depth, STAGE_COLUMNS / MATRIX_K) {
        const uint first_pair = (stage_index * (STAGE_COLUMNS / MATRIX_K) + depth) * LANE_PAIRS;
        WeightFragment b[2][PARTS];
        EACH(side, 2) EACH(part, PARTS) EACH(i, LANE_PAIRS) {
            const f16vec2 two = operand_pair(FORMAT_OF(side), lane_pieces[side][part],
                                             lane_scales[side][part], first_pair + i);
            b[side][part][2 * i] = two.x, b[side][part][2 * i + 1] = two.y;
        }
        multiply_slabs(b, tokens_at, depth * MATRIX_K / 8, slabs);
    }
}

void multiply_steps(uint slabs) {
    stage_tokens(0, slabs);
    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        lane_pieces = next_pieces;
        EACH(stage_index, STAGES) {
            const uint number = step * STAGES + stage_index;
            const uint tokens_at = (STAGES % 2 == 0 ? stage_index : number) % 2 * TOKEN_QUADS;
            fetch_weights(step, stage_index);
            fetch_tokens(number + 1, slabs);
            barrier();
            multiply_stage(stage_index, tokens_at, slabs);
            stage_tokens(TOKEN_QUADS - tokens_at, slabs);
        }
    }
}

// Written as a loop, this makes Mesa's compiler for NVIDIA copy the sums in every step.
void multiply_tile(uint slabs) {
    if (LOOPS <= 1 || slabs == SLABS) multiply_steps(SLABS);
    else if (LOOPS == 2 || slabs == SLABS - 1) multiply_steps(SLABS - 1);
    else if (slabs == SLABS - 2) multiply_steps(SLABS - 2);
    else multiply_steps(SLABS - 3);
}
