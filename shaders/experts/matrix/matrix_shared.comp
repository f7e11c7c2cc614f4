// A matrix tile whose weights pass through shared memory, which assumes nothing of the lanes: as
// f16, or as bytes whose products are scaled a piece at a time. A step is one stage. To save
// registers, it may do without loading AHEAD.
// Builds: f16 int8 dots, with subgroups; matrix tile weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "experts/matrix/matrix.glsl"
#include "experts/tile_pieces.glsl"

Piece pieces[KINDS][MY_PIECES];
float piece_scales[KINDS][MY_PIECES];

uint staged_row(uint row) { return TOKEN_QUADS + row * PITCH; }
uint my_first_row(uint side, uint part) { return side * TILE_ROWS + MY_STRIP + part * MATRIX_N; }
uint my_slab(uint slab) { return MY_TOKEN + slab * MATRIX_M; }

#if INT8
// The staged bytes are signed, so that a format without an offset needs none here either.
void stage_weights(uint format, Piece piece, float unused, uvec2 place) {
    const uint middles = uint(byte_middle(format)) * 0x01010101u, SIGNS = 0x80808080u;
    EACH(quad, PIECE_QUADS) {
        uvec4 words;
        EACH(word, 4) words[word] = code_word(format, piece, 4 * quad + word);
        if (middles != 0) words = words + (SIGNS - middles) ^ SIGNS;
        stage[staged_row(place.x) + place.y * PIECE_QUADS + quad] = words;
    }
    const Scales scales = word_scales(format, piece);
    stage_factors(place.y, TILE_TOKENS + place.x, vec2(scales.scale.x, scales.offset.x));
}

// Multiplies the piece that starts at `column`.
void multiply_columns(uint column, uint slabs) {
    const uint DEPTHS = VKMOE_PIECE / MATRIX_K, piece = column / VKMOE_PIECE;
    WeightFragment b[2][PARTS][DEPTHS];
    SumFragment row_factors[2][PARTS][2];
    EACH(side, 2) EACH(part, PARTS) {
        const uint row = my_first_row(side, part);
        EACH(depth, DEPTHS)
            load_weights(b[side][part][depth], staged_row(row) + (column + depth * MATRIX_K) / 16,
                         PITCH);
        EACH(i, 2) load_row_factors(row_factors[side][part][i],
                                    (FACTORS(piece, i) + TILE_TOKENS + row) / 4);
    }
    EACH_SLAB(slab, slabs) {
        TokenFragment a[DEPTHS];
        SumFragment token_factors[2];
        EACH(depth, DEPTHS)
            load_tokens(a[depth], my_slab(slab) * PITCH + (column + depth * MATRIX_K) / 16, PITCH);
        EACH(i, 2) load_token_factors(token_factors[i], (FACTORS(piece, i) + my_slab(slab)) / 4);
        EACH(side, 2) EACH(part, PARTS) {
            SumFragment products = NO_PRODUCTS;
            EACH(depth, DEPTHS) multiply_add(a[depth], b[side][part][depth], products);
            add_scaled(products, row_factors[side][part], token_factors,
                       has_offset(FORMAT_OF(side)), sums[slab][side][part]);
        }
    }
}
#else
void stage_weights(uint format, Piece piece, float band_scale, uvec2 place) {
    stage_piece(format, piece, band_scale, staged_row(place.x) + 4 * place.y);
}

void multiply_columns(uint column, uint slabs) {
    EACH_FRAGMENT(depth, UNROLLED_COLUMNS / MATRIX_K) {
        const uint quad = (column + depth * MATRIX_K) / 8;
        WeightFragment b[2][PARTS];
        EACH(side, 2) EACH(part, PARTS)
            load_weights(b[side][part], staged_row(my_first_row(side, part)) + quad, PITCH);
        multiply_slabs(b, column / 8, depth * MATRIX_K / 8, slabs);
    }
}
#endif

void fetch_step(uint step) {
    EACH_PIECE(kind, mine) fetch_piece(kind, mine, step * STEP_PIECES, pieces[kind][mine]);
}

void start_weights() {
    if (AHEAD != 0) fetch_step(0);
#if !INT8
    EACH_PIECE(kind, mine) {
        const uvec2 row = row_and_words(kind, mine);
        piece_scales[kind][mine] = band_scales(FORMAT_OF(kind), side_planes(kind), row.x, row.y).x;
    }
#endif
}

void multiply_steps(uint slabs) {
    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        barrier();
        if (AHEAD == 0) fetch_tokens(step, slabs), fetch_step(step);
        stage_tokens(0, slabs);
        EACH_PIECE(kind, mine) {
            if (is_mine(mine))
                stage_weights(FORMAT_OF(kind), pieces[kind][mine], piece_scales[kind][mine],
                              place_of(kind, mine));
        }
        if (AHEAD != 0) fetch_step(step + 1), fetch_tokens(step + 1, slabs);
        barrier();
        if (TOKEN_GROUPS == 1 || WHOLE_TILES != 0 || !FRAGMENTS_MAY_BRANCH ||
            MY_TOKEN < token_count) {
            if (UNROLLED_COLUMNS == STAGE_COLUMNS) multiply_columns(0, slabs);
            else [[dont_unroll]] for (uint column = 0; column < STAGE_COLUMNS;
                                      column += UNROLLED_COLUMNS) multiply_columns(column, slabs);
        }
    }
}

void multiply_tile(uint slabs) {
    if (LOOPS <= 1 || slabs == SLABS) multiply_steps(SLABS);
    else multiply_steps(SLABS - 1);
}
