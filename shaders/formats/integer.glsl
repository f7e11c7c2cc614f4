// Integer codes of 2 to 8 bits.

// `width` bits of both halves of a word, moved from bit `from` to bit `to`.
uint moved(uint word, uint from, uint to, uint width) {
    return (from >= to ? word >> from - to : word << to - from) &
           ((1 << width) - 1) * 0x10001u << to;
}

// Adds the codes of a pair to `codes`, from bit `to` of each half.
uint integer_codes(uint bits, Piece piece, uint pair, uint to, uint codes) {
    const uint wide = bits & ~3;
    if (wide != 0) codes |= moved(quad_word(piece, pair * wide / 16), pair * wide % 16, to, wide);
    if ((bits & 2) != 0) codes |= moved(piece.twos[pair / 8], pair % 8 * 2, to + wide, 2);
    if ((bits & 1) != 0) codes |= moved(piece.ones, pair, to + bits - 1, 1);
    return codes;
}

// In the mantissa of an f16 whose bit `lift` counts 1, a code is a float with no conversion. So the
// codes in a half word's low byte are masked where they lie, and one shift serves the high byte.
real2 integer_pair(uint bits, Piece piece, uint pair, uint zero) {
    const uint lift = pair * max(bits & ~3, 2) % 8, exponents = (25 - lift) * 0x04000400u;
    // No compiler may move the subtraction past a later product, where it would round.
    precise const real2 values = normal_halves(integer_codes(bits, piece, pair, lift, exponents)) -
                                 normal_halves(zero * (0x10001u << lift) + exponents);
    return values;
}

// Codes of 8 bits become signed. Narrower ones stay as they are.
uint integer_bytes(uint bits, Piece piece, uvec2 pairs) {
    const uint low = integer_codes(bits, piece, pairs.x, 0, 0);
    return integer_codes(bits, piece, pairs.y, 8, low) ^ (bits == 8 ? 0x80808080u : 0);
}

// A pair's codes, counted from 0. They go by way of bytes, which GPUs convert in one instruction.
vec2 integer_floats(uint bits, Piece piece, uint pair) {
    const uint low = pair & ~2, at = 8 * (bits == 8 ? pair % 2 : pair / 2 % 2);
    const uint word =
        bits == 8 ? quad_word(piece, pair / 2) : integer_bytes(bits, piece, uvec2(low, low + 2));
    return vec2(field(word, at, 8), field(word, at + 16, 8));
}
