// GGUF's K formats: blocks of 256 with an f16 scale d (and minimum m) as the super scale. The local
// scale is two bytes: one for each half of the piece, or in Q4_K and Q5_K its scale and minimum.

Scales scales_Q2_K(uint local, uint super) {
    const vec2 d_m = vec2(halves(super));
    const vec2 scale = d_m.x * vec2(field(local, 0, 4), field(local, 8, 4));
    return Scales(scale, -d_m.y * vec2(field(local, 4, 4), field(local, 12, 4)), uvec2(0));
}

Scales scales_Q6_K(uint local, uint super) {
    const vec2 bytes = vec2(signed_byte(local, 0), signed_byte(local, 8));
    return Scales(float(halves(super).x) * bytes, vec2(0), uvec2(0));
}
Scales scales_Q3_K(uint local, uint super) { return scales_Q6_K(local, super); }

Scales scales_Q4_K(uint local, uint super) {
    const vec2 both = vec2(halves(super)) * vec2(field(local, 0, 8), field(local, 8, 8));
    return one_scale(both.x, -both.y);
}
Scales scales_Q5_K(uint local, uint super) { return scales_Q4_K(local, super); }

#ifdef PACKING
uint k_one(uint at, uint i) { return field(file_byte(at + i), sub_block, 1); }
uint k_two(uint at, uint i) {
    return field(file_byte(at + sub_block / 4 * 32 + i), sub_block % 4 * 2, 2);
}
uint k_four(uint at, uint i) {
    return field(file_byte(at + sub_block / 2 * 32 + i), sub_block % 2 * 4, 4);
}

uint code_Q2_K(uint i) { return k_two(16, i); }
uvec2 fields_Q2_K() { return uvec2(file_short(2 * sub_block), file_word(80)); }

uint q3_k_scale(uint j) {
    const uint biased = field(file_byte(96 + j % 8), j / 8 * 4, 4) |
                        field(file_byte(104 + j % 4), j / 4 * 2, 2) << 4;
    return biased - 32 & 0xff;
}
uint code_Q3_K(uint i) { return k_two(32, i) | k_one(0, i) << 2; }
uvec2 fields_Q3_K() {
    return uvec2(q3_k_scale(2 * sub_block) | q3_k_scale(2 * sub_block + 1) << 8, file_short(108));
}

uint code_Q4_K(uint i) { return k_four(16, i); }
uvec2 fields_Q4_K() {
    const uint at = 4 + sub_block % 4, nibbles = file_byte(at + 8);
    const uvec2 bytes = uvec2(file_byte(at), file_byte(at + 4));
    const uvec2 both =
        sub_block < 4 ? bytes & 63 : uvec2(nibbles & 15, nibbles >> 4) | bytes >> 6 << 4;
    return uvec2(both.x | both.y << 8, file_word(0));
}

uint code_Q5_K(uint i) { return k_four(48, i) | k_one(16, i) << 4; }
uvec2 fields_Q5_K() { return fields_Q4_K(); }

uint code_Q6_K(uint i) {
    const uint low = file_byte(sub_block / 4 * 64 + sub_block % 2 * 32 + i);
    return field(low, sub_block / 2 % 2 * 4, 4) | k_two(128, i) << 4;
}
uvec2 fields_Q6_K() { return uvec2(file_short(192 + 2 * sub_block), file_short(208)); }
#endif
