// Narrows activations to f16 or to bytes, for dots.glsl. Each block of 16 has a scale of its own,
// so no range of values is too wide, and its sum, which formats with an offset need.

// The bits of the largest magnitude. Comparing them as integers makes a NaN the largest.
uint block_peak(vec4 values[4]) {
    uint peak = 0;
    EACH(i, VKMOE_BLOCK) peak = max(peak, floatBitsToUint(abs(values[i / 4][i % 4])));
    return peak;
}

struct Block {
    uvec4 quads[2 - INT8];
    vec2 scales; // its scale and its sum
};

#if INT8
float byte_scale(uint peak_bits) { return uintBitsToFloat(peak_bits) * (1.0 / 127); }

// Rounds eight values to bytes, and adds those to `sum`.
uvec2 eight_bytes(vec4 values[2], uint peak_bits, inout int sum) {
    const float peak = uintBitsToFloat(peak_bits), power = range_scales(peak, 7).x;
    const float factor = 127 / max(peak * power, 1);
    uvec2 words = uvec2(0);
    EACH(word, 2) EACH(byte, 4) {
        const uint i = 2 * VKMOE_BYTE_PAIR(word, byte % 2) + byte / 2;
        const int rounded = int(roundEven(values[i / 4][i % 4] * power * factor));
        words[word] |= (rounded & 0xff) << 8 * byte;
        sum += rounded;
    }
    return words;
}

Block narrow_block(vec4 values[4], uint peak_bits) {
    int sum = 0;
    const uvec4 bytes = uvec4(eight_bytes(vec4[](values[0], values[1]), peak_bits, sum),
                              eight_bytes(vec4[](values[2], values[3]), peak_bits, sum));
    return Block(uvec4[](bytes), byte_scale(peak_bits) * vec2(1, sum));
}
#else
Block narrow_block(vec4 values[4], uint peak_bits) {
    const vec2 scales = range_scales(uintBitsToFloat(peak_bits), TOP_BIT);
    uvec4 words[2];
    vec2 sums = vec2(0);
    EACH(pair, 8) {
        const f16vec2 two =
            f16vec2((pair % 2 == 0 ? values[pair / 2].xy : values[pair / 2].zw) * scales.x);
        words[pair / 4][pair % 4] = packFloat2x16(two);
        sums += vec2(two);
    }
    return Block(words, vec2(scales.y, (sums.x + sums.y) * scales.y));
}
#endif

void store_block(uvec2 values_at, uvec2 scales_at, uint index, Block block) {
    EACH(i, 2 - INT8) OutQuads(values_at).v[(2 - INT8) * index + i] = block.quads[i];
    OutFloat2s(scales_at).v[index] = block.scales;
}
