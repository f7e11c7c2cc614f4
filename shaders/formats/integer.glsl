// Integer codes of 2 to 8 bits, which count from the middle of their range.

// `width` bits of both halves of a word, moved from bit `from` to bit `to`.
uint moved(uint word, uint from, uint to, uint width) {
    return (from >= to ? word >> from - to : word << to - from) & ((1 << width) - 1) * 0x10001u << to;
}

// In the mantissa of an f16 whose bit `lift` counts 1, a code is a float with no conversion. So the
// codes in a half word's low byte are masked where they lie, and one shift serves the high byte.
real2 integer_pair(uint bits, Piece piece, uint pair) {
    const uint wide = bits & ~3, lift = pair * (wide != 0 ? wide : 2) % 8;
    uint codes = (25 - lift) * 0x04000400u;
    if (wide != 0) codes |= moved(quad_word(piece, pair * wide / 16), pair * wide % 16, lift, wide);
    if ((bits & 2) != 0) codes |= moved(piece.twos[pair / 8], pair % 8 * 2, lift + wide, 2);
    if ((bits & 1) != 0) codes |= moved(piece.ones, pair, lift + bits - 1, 1);
    return normal_halves(codes) - real(float((1024 >> lift) + (1 << bits - 1)));
}
