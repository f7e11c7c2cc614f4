// Narrows activations for the f16 mat-vec. Each block of 16 has a power-of-two scale of its own, so
// no range of values is too wide, and its sum, which formats with an offset need.

// Values under 2^5 times codes within 2^7 keep a sum of 8 terms within f16.
const uint BLOCK_TOP_BIT = 5;

void store_block(uvec2 values_at, uvec2 scales_at, uint block, vec4 values[4]) {
    float peak = 0;
    EACH(i, 4) peak = max(peak, peak_of(values[i]));
    const vec2 scales = range_scales(peak, BLOCK_TOP_BIT);
    uvec4 words[2];
    vec2 sums = vec2(0);
    EACH(pair, 8) {
        const f16vec2 two = f16vec2((pair % 2 == 0 ? values[pair / 2].xy : values[pair / 2].zw) * scales.x);
        words[pair / 4][pair % 4] = packFloat2x16(two);
        sums += vec2(two);
    }
    EACH(i, 2) OutQuads(values_at).v[2 * block + i] = words[i];
    OutFloat2s(scales_at).v[block] = vec2(scales.y, (sums.x + sums.y) * scales.y);
}
