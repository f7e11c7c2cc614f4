// The parts of a matrix-vector product. Each thread takes pieces of one row in each of two sides,
// which share the activations, and neighbouring threads take the rows of a band. The includer
// defines ROW_LANES, the rows of a side in a workgroup.
#include "common/rows.glsl"
#include "formats/weights.glsl"

#if FLOAT16 || INT8
#include "experts/dots.glsl"

// 32 activations, with the scale and the sum of both blocks.
struct Activations {
    uvec4 quads[PIECE_QUADS];
    vec4 blocks;
};

// As in load_piece(), `skip` is constant.
Activations load_activations(vkmoe_rows rows, uint row, uint piece, uint skip) {
    const uint at = row * VKMOE_CEIL(rows.columns, VKMOE_PIECE) + piece;
    Activations x;
    EACH(i, PIECE_QUADS) {
        x.quads[i] =
            ELEMENT(Quads, 16, rows.values, 16 * PIECE_QUADS * at, 16 * (PIECE_QUADS * skip + i));
    }
    x.blocks = ELEMENT(Float4s, 16, rows.scales, 16 * at, 16 * skip);
    return x;
}

float add_piece(uint format, Piece piece, Activations x, float total) {
    vec2 blocks;
    EACH(block, 2) {
        PARTIAL partial = PARTIAL(0);
        float wide = 0;
        EACH(i, 4 * BLOCK_QUADS) {
            const uint word = 4 * BLOCK_QUADS * block + i, values = x.quads[word / 4][word % 4];
            const vec2 plain = plain_pair(format, piece, word), two = vec2(halves(values));
            if (is_plain(format)) wide = fma(plain.y, two.y, fma(plain.x, two.x, wide));
            else partial = add_product(code_word(format, piece, word), values, partial);
        }
        blocks[block] = is_plain(format) ? wide : widened_block(partial);
    }
    const Scales scales = word_scales(format, piece);
    if (has_half_scales(format)) {
        EACH(block, 2) total = fma(blocks[block] * scales.scale[block], x.blocks[2 * block], total);
        if (adds_offset(format))
            EACH(block, 2) total = fma(scales.offset[block], x.blocks[2 * block + 1], total);
        return total;
    }
    total = fma(fma(blocks.x, x.blocks.x, blocks.y * x.blocks.z), scales.scale.x, total);
    return adds_offset(format) ? fma(scales.offset.x, x.blocks.y + x.blocks.w, total) : total;
}
#else
struct Activations {
    vec4 quads[8];
};

Activations load_activations(vkmoe_rows rows, uint row, uint piece, uint skip) {
    Activations x;
    const bool is_whole = RAGGED == 0 && HALF_SOURCE == 0 && rows.columns % VKMOE_PIECE == 0;
    const uint at = row * rows.stride + piece * VKMOE_PIECE;
    EACH(i, 8) {
        x.quads[i] = is_whole ? ELEMENT(Float4s, 16, rows.values, 4 * at, 16 * (8 * skip + i))
                              : load_values(rows, row, (piece + skip) * VKMOE_PIECE + 4 * i);
    }
    return x;
}

float add_piece(uint format, Piece piece, Activations x, float total) {
    // Codes that are floats already take their scale once a block.
    const bool is_whole = is_plain(format) || is_integer(format);
    const Scales scales = scales_of(format, piece);
    EACH(block, 2) {
        vec2 sums = vec2(0);
        EACH(i, 8) {
            const uint pair = 8 * block + i;
            const vec2 two = pair % 2 == 0 ? x.quads[pair / 2].xy : x.quads[pair / 2].zw;
            const vec2 weights = is_whole ? float_pair(format, piece, 1, pair)
                                          : code_pair(format, piece, scales, pair);
            sums = fma(weights, two, sums);
        }
        total = fma(sums.x + sums.y, is_whole ? 1 : scales.scale[block], total);
    }
    return total;
}
#endif

// A product's two sides: two matrices at the same row, or one at two rows that lie `apart`.
struct Sides {
    uvec2 formats;
    vkmoe_planes planes[2];
    uint apart;
};

// Sums a row's pieces first, first + stride and so on, AHEAD at a time. `first` is below `stride`.
vec2 multiply(Sides sides, Words weights, uint row, vkmoe_rows source, uint source_row, uint first,
              uint stride) {
    // The first `certain` pieces exist in every round. Any others may lie past the row's end.
    const uint count = sides.planes[0].pieces, certain = (count - 1) % (AHEAD * stride) + 1;
    vec2 sums = vec2(0);
    [[dont_unroll]] for (uint index = first; index < count; index += AHEAD * stride) {
        Piece pieces[AHEAD][2];
        EACH(i, AHEAD) EACH(side, 2) {
            const bool is_certain = i == 0 || (i + 1) * stride <= certain;
            const uint at = is_certain ? index : min(index + i * stride, count - 1);
            const uvec2 skip = uvec2(side * sides.apart, is_certain ? i * stride : 0);
            load_piece(sides.formats[side], weights, sides.planes[side], uvec3(row, at, 0), skip,
                       WHOLE, pieces[i][side]);
        }
        EACH(i, AHEAD) {
            if (i == 0 || (i + 1) * stride <= certain || index + i * stride < count) {
                const Activations x = load_activations(source, source_row, index, i * stride);
                EACH(side, 2)
                    sums[side] = add_piece(sides.formats[side], pieces[i][side], x, sums[side]);
            }
        }
    }
    return sums;
}

const uint SUM_SPAN = VKMOE_MAX(SUBGROUP_SIZE, ROW_LANES);
shared vec2 row_sums[THREADS / SUM_SPAN][ROW_LANES];

// The whole workgroup calls this, and then any thread may ask for a row's sums.
void share_sums(vec2 sums) {
#if SUBGROUPS
    [[unroll]] for (uint distance = ROW_LANES; distance < SUBGROUP_SIZE; distance *= 2)
        sums += subgroupShuffleXor(sums, distance);
#endif
    if (THREAD % SUM_SPAN < ROW_LANES) row_sums[THREAD / SUM_SPAN][THREAD % ROW_LANES] = sums;
    barrier();
}

vec2 sums_of_row(uint lane) {
    vec2 sums = vec2(0);
    EACH(i, THREADS / SUM_SPAN) sums += row_sums[i][lane];
    return sums;
}
