// FP8 (E4M3), FP4 and MXFP4 (E2M1). Moved to the place of an f16's sign, low exponent bits and high
// mantissa bits, a code is that f16 exactly, only 2^8 or 2^14 times too small.

Scales scales_FP8(uint local, uint super) { return one_scale(uintBitsToFloat(local) * 256, 0); }
Scales scales_FP4(uint local, uint super) {
    return one_scale(uintBitsToFloat(field(local, 0, 8) << 23) * 16384, 0);
}
Scales scales_MXFP4(uint local, uint super) { return scales_FP4(local, super); }

// The codes of a half word lie so that shifts left by these two amounts bring the sign and the
// magnitude to their places. Where the two are equal, one shift and one mask do it.
uvec2 minifloat_shifts(uint bits, uint pair) {
    if (bits == 8) return pair % 2 == 0 ? uvec2(0) : uvec2(1, 7);
    return uvec2(0x2130 >> 4 * (pair % 4) & 0xf, 3 * (pair % 4));
}

uint minifloat_magnitude_at(uint bits) { return bits == 8 ? 7 : 9; }

real2 minifloat_pair(uint bits, Piece piece, uint pair) {
    const uint word = quad_word(piece, pair * bits / 16);
    const uvec2 shifts = minifloat_shifts(bits, pair);
    const uint magnitudes = ((1 << bits - 1) - 1) * 0x10001u << minifloat_magnitude_at(bits);
    if (shifts.x == shifts.y) return halves(word << shifts.x & (0x80008000u | magnitudes));
    // One product does both shifts. Its unwanted bits lie too far below the others to carry.
    const uint code = word & (0x80008000u >> shifts.x | magnitudes >> shifts.y);
    if (bits == 4)
        return halves(code * ((1 << shifts.x) + (1 << shifts.y)) & (0x80008000u | magnitudes));
    return halves(word << shifts.x & 0x80008000u | word << shifts.y & magnitudes);
}

// A byte is FP4_BYTE_MIDDLE plus twice the code's value: 0 to 4, 6, 8 or 12, with its sign.
const float FP4_BYTE_MIDDLE = 16, FP4_BYTE_UNIT = 1.0 / 32768;
uint fp4_bytes(Piece piece, uvec2 pairs) {
    const uint ONES = 0x01010101u;
    uint magnitudes = 0, signs = 0;
    EACH(i, 2) {
        const uint word = quad_word(piece, pairs[i] / 4);
        const uvec2 shifts = minifloat_shifts(4, pairs[i]);
        signs |= moved(word, 15 - shifts.x, 8 * i, 1);
        magnitudes |= moved(word, minifloat_magnitude_at(4) - shifts.y, 8 * i, 3);
    }
    const uint past_four = magnitudes & (magnitudes >> 2 & ONES) * 3;
    const uint sizes = magnitudes + past_four + (past_four & past_four << 1 & 2 * ONES);
    return ((sizes | 16 * ONES) ^ signs * 31) + signs;
}

#ifdef PACKING
uint minifloat_placed(uint bits, uint pair, uint code) {
    const uvec2 shifts = minifloat_shifts(bits, pair);
    return code >> bits - 1 << 15 - shifts.x |
           field(code, 0, bits - 1) << minifloat_magnitude_at(bits) - shifts.y;
}

uint code_FP8(uint i) { return file_byte(i); }
uvec2 fields_FP8() {
    // No f16 shift makes E4M3's NaN a NaN, so its scale becomes one.
    uint nan = 0;
    EACH(i, VKMOE_PIECE) if ((file_byte(i) & 0x7f) == 0x7f) nan = 0x7fc00000u;
    return uvec2(separate_band_scale() | nan, 0);
}

uint code_FP4(uint i) { return field(file_byte(i / 2), 4 * (i % 2), 4); }
uvec2 fields_FP4() { return uvec2(separate_row_scale(), 0); }

uint code_MXFP4(uint i) { return file_nibble(1, i); }
uvec2 fields_MXFP4() { return uvec2(file_byte(0), 0); }
#endif
