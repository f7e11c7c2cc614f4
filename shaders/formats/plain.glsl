// F32, F16 and BF16: a piece holds the file's own words.

vec2 plain_pair(uint format, Piece piece, uint pair) {
    if (format == F32)
        return uintBitsToFloat(uvec2(quad_word(piece, 2 * pair), quad_word(piece, 2 * pair + 1)));
    const uint word = quad_word(piece, pair);
    return format == F16 ? vec2(halves(word))
                         : uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u));
}
