// GGUF's integer formats with blocks of 32: an f16 scale d, and in Q4_1 and Q5_1 an f16 minimum m.

Scales scales_Q4_0(uint local, uint super) { return one_scale(float(halves(local).x), 0); }
Scales scales_Q5_0(uint local, uint super) { return scales_Q4_0(local, super); }
Scales scales_Q8_0(uint local, uint super) { return scales_Q4_0(local, super); }
Scales scales_Q4_1(uint local, uint super) {
    return one_scale(float(halves(local).x), float(halves(local).y));
}
Scales scales_Q5_1(uint local, uint super) { return scales_Q4_1(local, super); }

#ifdef PACKING
uint code_Q4_0(uint i) { return file_nibble(2, i); }
uint code_Q4_1(uint i) { return file_nibble(4, i); }
uint code_Q5_0(uint i) { return file_nibble(6, i) | field(file_word(2), i, 1) << 4; }
uint code_Q5_1(uint i) { return file_nibble(8, i) | field(file_word(4), i, 1) << 4; }
uint code_Q8_0(uint i) { return file_byte(2 + i) ^ 0x80; }

uvec2 fields_Q4_0() { return uvec2(file_short(0), 0); }
uvec2 fields_Q4_1() { return uvec2(file_word(0), 0); }
uvec2 fields_Q5_0() { return fields_Q4_0(); }
uvec2 fields_Q5_1() { return fields_Q4_1(); }
uvec2 fields_Q8_0() { return fields_Q4_0(); }
#endif
