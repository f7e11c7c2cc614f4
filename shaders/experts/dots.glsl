// Products of codes and the activations of blocks.glsl, in words of two f16 or of four bytes. Codes
// are multiplied exactly as they are, into a PARTIAL sum of at most 16 terms in each f16, to which
// the scales are then applied.

const uint BLOCK_QUADS = INT8 != 0 ? 1 : 2, PIECE_QUADS = 2 * BLOCK_QUADS;

#if INT8
#define PARTIAL int
float widened(int partial) { return float(partial); }
#define widened_block widened

// OpSDot on packed bytes, which glslang 12 has no name for.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"],
                  capabilities = [6018, 6019], id = 4450)
int dot_bytes(uint a, uint b, spirv_literal int packing);

int add_product(uint codes, uint values, int partial) {
    return partial + dot_bytes(codes, values, 0);
}

// The byte that stands for a weight of 0. Taking it off through the offset saves a subtraction for
// each word.
float byte_middle(uint format) {
    const uint bits = vkmoe_bits_of(format).code;
    if (is_minifloat(format)) return FP4_BYTE_MIDDLE;
    return is_nonlinear(format) || has_offset(format) || bits == 8 ? 0 : 1 << bits - 1;
}

bool adds_offset(uint format) { return has_offset(format) || byte_middle(format) != 0; }

uint code_word(uint format, Piece piece, uint word) {
    const uvec2 pairs = uvec2(VKMOE_BYTE_PAIR(word, 0), VKMOE_BYTE_PAIR(word, 1));
    if (is_minifloat(format)) return fp4_bytes(piece, pairs);
    return is_nonlinear(format) ? nonlinear_bytes(piece, pairs)
                                : integer_bytes(vkmoe_bits_of(format).code, piece, pairs);
}

Scales word_scales(uint format, Piece piece) {
    Scales scales = scales_of(format, piece);
    scales.scale *= is_minifloat(format) ? FP4_BYTE_UNIT : 1;
    if (!has_offset(format)) scales.offset = -scales.scale * byte_middle(format);
    return scales;
}
#else
#define PARTIAL f16vec2
float widened(f16vec2 partial) { return float(partial.x) + float(partial.y); }

// For the partial sums of a single block, whose total still fits in an f16.
float widened_block(f16vec2 partial) { return float(partial.x + partial.y); }

f16vec2 add_product(uint codes, uint values, f16vec2 partial) {
    return fma(unpackFloat2x16(codes), unpackFloat2x16(values), partial);
}

bool adds_offset(uint format) { return has_offset(format); }

// Minifloat codes are far smaller than others. Where the activations were scaled for another format
// of the layer, these codes are multiplied by this, or small products would vanish.
float lift_of(uint format) { return 1 << vkmoe_top_bit_of(format) - TOP_BIT; }

uint code_word(uint format, Piece piece, uint word) {
    const f16vec2 codes = code_pair(format, piece, centred_scales(format, piece), word);
    return packFloat2x16(lift_of(format) == 1 ? codes : codes * float16_t(lift_of(format)));
}

Scales word_scales(uint format, Piece piece) {
    Scales scales = centred_scales(format, piece);
    scales.scale *= 1 / lift_of(format);
    return scales;
}
#endif
