// Loads pieces of a matrix in layout.h's form, and decodes them. A `format` or `pair` argument must
// be constant once the shader is specialized and unrolled: then all choices here fold away.

#define DECLARE_FORMAT(NAME, name, id, coding, block) const uint NAME = id;
VKMOE_FORMATS(DECLARE_FORMAT)

// Only the members that a format uses end up in registers. Scales stay in the words that they
// share with other rows until they are used, so that a load ahead is not waited for.
struct Piece {
    uvec4 quads[8];
    uvec2 twos;
    uint ones, local, super, row;
};

// A weight is its code's value times `scale` plus `offset`, each given for both halves of a piece.
// An integer code's value is its distance from `zero`.
struct Scales {
    vec2 scale, offset;
    uvec2 zero;
};

Scales one_scale(float scale, float offset) { return Scales(vec2(scale), vec2(offset), uvec2(0)); }
uint field(uint word, uint at, uint width) {
    return width == 32 ? word : word >> at & (1u << width) - 1;
}
float signed_byte(uint word, int at) { return float(bitfieldExtract(int(word), at, 8)); }
uint quad_word(Piece piece, uint word) { return piece.quads[word / 4][word % 4]; }

#include "formats/blocks_32.glsl"
#include "formats/integer.glsl"
#include "formats/k_quants.glsl"
#include "formats/minifloat.glsl"
#include "formats/nonlinear.glsl"
#include "formats/plain.glsl"

// Whether a format has any of some traits. glslang folds the table into a set of 64 bits, since
// drivers are slow to compile a switch wherever the question is inlined.
#define FORMAT_BIT(NAME, name, value, coding, block) \
    | uvec2(value < 32, value >= 32) * uint((VKMOE_TRAITS_OF coding & WANTED) != 0) << value % 32
#define FORMAT_TEST(name, traits) \
    bool name(uint format) { \
        const uint WANTED = traits; \
        const uvec2 SET = uvec2(0) VKMOE_FORMATS(FORMAT_BIT); \
        return (mix(SET.x, SET.y, format >= 32) >> format % 32 & 1) != 0; \
    }
FORMAT_TEST(is_plain, VKMOE_CODE_PLAIN)
FORMAT_TEST(is_minifloat, VKMOE_CODE_E4M3 | VKMOE_CODE_E2M1)
FORMAT_TEST(is_nonlinear, VKMOE_CODE_NONLINEAR)
FORMAT_TEST(is_integer, VKMOE_CODE_INTEGER)
FORMAT_TEST(has_offset, VKMOE_SCALED_OFFSET)
FORMAT_TEST(has_half_scales, VKMOE_HALF_SCALES)

#define FORMAT_OF(side) ((side) == 0 ? FORMAT_0 : FORMAT_1)
#define MATRIX_AT(side) ((side) == 0 ? MATRIX_AT_0 : MATRIX_AT_1)
#define BIAS_AT(side) ((side) == 0 ? BIAS_AT_0 : BIAS_AT_1)

const uint PIECES = VKMOE_CEIL(COLUMNS, VKMOE_PIECE);

vkmoe_planes side_planes(uint side) {
    return vkmoe_planes_of(FORMAT_OF(side), ROWS, COLUMNS, MATRIX_AT(side));
}

// The whole workgroup calls this before it decodes.
void prepare_formats() {
    if (is_nonlinear(FORMAT_0) || is_nonlinear(FORMAT_1) || is_nonlinear(FORMAT_2)) fill_levels();
}

// A row past the matrix's end reads the first band, so that its loads stay in bounds.
uint band_of(vkmoe_planes planes, uint row) {
    return mix(0u, row / VKMOE_BAND, row / VKMOE_BAND < planes.bands);
}

const uint FIRST_HALF = 1, SECOND_HALF = 2, WHOLE = 3; // halves are for codes of 8 bits or more

// Loads the piece at `place` + `skip`, each a row and a piece of it, which must exist. A place also
// has the words by which this lane's matrix lies past `planes`. Loads from one place share their
// addresses. A skip is constant, and its rows are whole bands within the place's run of 32 rows.
void load_piece(uint format, Words words, vkmoe_planes planes, uvec3 place, uvec2 skip, uint part,
                inout Piece piece) {
    const vkmoe_format_bits bits = vkmoe_bits_of(format);
    const uint skipped_rows = planes.bands % 4 == 0 ? skip.x : 0, row = place.x % VKMOE_BAND;
    // A stack is a piece of each row of a band, and takes as many bytes as one piece takes bits.
    const uint stack = band_of(planes, place.x + skip.x - skipped_rows) * planes.pieces + place.y;
    const uint later = skipped_rows / VKMOE_BAND * planes.pieces + skip.y;
#define FROM_PLANE(Array, size, plane, piece_bits, row_bytes, first, constant, bytes) \
    ELEMENT(Array, size, words, (first) * (piece_bits) + ((row_bytes) + 4 * place.z), \
            4 * planes.plane + (constant) * (piece_bits) + (bytes))
    const uint quads = bits.code / 4;
    piece.row = row;
    EACH(quad, 8) {
        if (quad < quads && (part & (2 * quad < quads ? FIRST_HALF : SECOND_HALF)) != 0)
            piece.quads[quad] =
                FROM_PLANE(Quads, 16, quads, 128 * quads, 16 * row, stack, later, 128 * quad);
    }
    if (part == SECOND_HALF) return;
    if ((bits.code & 2) != 0) piece.twos = FROM_PLANE(Pairs, 8, twos, 64, 8 * row, stack, later, 0);
    if ((bits.code & 1) != 0) piece.ones = FROM_PLANE(Words, 4, ones, 32, 4 * row, stack, later, 0);
    if (bits.local != 0)
        piece.local =
            FROM_PLANE(Words, 4, locals, bits.local, row * bits.local / 32 * 4, stack, later, 0);
    if (bits.super != 0)
        piece.super = FROM_PLANE(Words, 4, supers, bits.super, row * bits.super / 32 * 4,
                                 (stack + later % VKMOE_SUPER_PIECES) / VKMOE_SUPER_PIECES,
                                 later / VKMOE_SUPER_PIECES, 0);
}

// Where a row's scale lies in its word. A scale of less than a byte a row is the whole band's.
uint scale_shift(uint bits, uint row) { return bits < 8 ? 0 : row * bits % 32; }

// The scales as the format defines them, where an offset is the weight of the lowest code. The
// format's decoder must ignore the bits above its own, which belong to other rows.
Scales scales_of(uint format, Piece piece) {
    const vkmoe_format_bits bits = vkmoe_bits_of(format);
    const uint local = piece.local >> scale_shift(bits.local, piece.row);
    const uint super = piece.super >> scale_shift(bits.super, piece.row);
#define SCALES_CASE(NAME, name, id, coding, block) case id: return scales_##NAME(local, super);
    switch (format) { VKMOE_CODED_FORMATS(SCALES_CASE) }
    return one_scale(1, 0);
}

// Codes with an offset count from the one whose weight is nearest to 0. From any other, a small
// weight would be the difference of two large terms, and lost in their rounding to f16.
Scales centred_scales(uint format, Piece piece) {
    Scales scales = scales_of(format, piece);
    const uint bits = min(vkmoe_bits_of(format).code, 8);
    scales.zero = uvec2(1 << bits - 1);
    if (!has_offset(format)) return scales;
    // Adding 2^23 rounds to an integer in the low bits. Where no weight is near 0, any code will
    // do.
    scales.zero = floatBitsToUint(8388608 - scales.offset / scales.scale) & (1 << bits) - 1;
    scales.offset = fma(scales.scale, vec2(scales.zero), scales.offset);
    return scales;
}

// The exact values of codes 2 * pair and 2 * pair + 1, each within 128. Not for plain formats.
real2 code_pair(uint format, Piece piece, Scales scales, uint pair) {
    const uint bits = vkmoe_bits_of(format).code;
    if (is_minifloat(format)) return minifloat_pair(bits, piece, pair);
    if (is_nonlinear(format)) return nonlinear_pair(piece, pair);
    return integer_pair(bits, piece, pair, scales.zero[pair / 8]);
}

// Weights 2 * pair and 2 * pair + 1, times a power of two.
vec2 float_pair(uint format, Piece piece, float factor, uint pair) {
    if (is_plain(format)) return plain_pair(format, piece, pair) * factor;
    const Scales scales = scales_of(format, piece);
    const float scale = scales.scale[pair / 8] * factor;
    if (!is_integer(format)) return vec2(code_pair(format, piece, scales, pair)) * scale;
    const uint bits = vkmoe_bits_of(format).code;
    const float lowest =
        has_offset(format) ? scales.offset[pair / 8] * factor : -scale * (1 << bits - 1);
    return fma(integer_floats(bits, piece, pair), vec2(scale), vec2(lowest));
}
