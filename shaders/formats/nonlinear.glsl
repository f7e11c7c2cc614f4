// IQ4_NL and IQ4_XS: a code picks one of 16 unevenly spaced levels.

Scales scales_IQ4_NL(uint local, uint super) { return scales_Q4_0(local, super); }
Scales scales_IQ4_XS(uint local, uint super) {
    return one_scale(float(halves(super).x) * signed_byte(local, 0), 0);
}

// The levels as f16 or as bytes. Lanes can read 16 different words of shared memory at once, but
// not of a constant array.
shared uint levels[VKMOE_LEVELS];

void fill_levels() {
    const int LEVELS[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    for (uint i = THREAD; i < VKMOE_LEVELS; i += THREADS)
        levels[i] = INT8 != 0 ? LEVELS[i] & 0xff : packHalf2x16(vec2(LEVELS[i], 0));
    barrier();
}

uint level_pair(Piece piece, uint pair) {
    const uint word = quad_word(piece, pair / 4), at = pair % 4 * 4;
    return levels[field(word, at, 4)] | levels[field(word, 16 + at, 4)] << 16;
}

real2 nonlinear_pair(Piece piece, uint pair) { return normal_halves(level_pair(piece, pair)); }
uint nonlinear_bytes(Piece piece, uvec2 pairs) {
    return level_pair(piece, pairs.x) | level_pair(piece, pairs.y) << 8;
}

#ifdef PACKING
uint code_IQ4_NL(uint i) { return code_Q4_0(i); }
uvec2 fields_IQ4_NL() { return fields_Q4_0(); }

uint code_IQ4_XS(uint i) { return file_nibble(8 + 16 * sub_block, i); }
uvec2 fields_IQ4_XS() {
    const uint biased =
        field(file_word(4), 4 * sub_block, 4) | field(file_short(2), 2 * sub_block, 2) << 4;
    return uvec2(biased - 32 & 0xff, file_short(0));
}
#endif
