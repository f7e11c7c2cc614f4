// The fragments of fragments.glsl in f32 arithmetic, for a GPU without matrix units. They are
// 8 x 16 x 8 on 32 threads, each of which keeps four neighbouring sums of one row.

#define TokenFragment vec4[2]
#define WeightFragment vec4[8]
#define SumFragment vec4

#define LANE (THREAD % 32)
#define GROUP (THREAD / 32)

vec4 four_of(uvec2 words) { return vec4(normal_halves(words.x), normal_halves(words.y)); }

void load_tokens(out TokenFragment tokens, uint at, uint pitch) {
    const uvec4 words = stage[at + LANE / 4 * pitch];
    tokens = vec4[](four_of(words.xy), four_of(words.zw));
}

void load_weights(out WeightFragment weights, uint at, uint pitch) {
    EACH(n, 4) {
        const uvec4 words = stage[at + (LANE % 4 * 4 + n) * pitch];
        EACH(k, 8) weights[k][n] = normal_halves(words[k / 2])[k % 2];
    }
}

void load_transposed_weights(out WeightFragment weights, uint at, uint pitch) {
    EACH(k, 8) {
        const uint quad = at + k * pitch + LANE % 4 / 2, word = LANE % 2 * 2;
        weights[k] = four_of(uvec2(stage[quad][word], stage[quad][word + 1]));
    }
}

void load_token_factors(out SumFragment factors, uint at) {
    factors = vec4(uintBitsToFloat(stage[at + LANE / 16][LANE / 4 % 4]));
}

void clear_sums(out SumFragment sums) { sums = vec4(0); }

void store_sums(SumFragment sums, uint at, uint pitch) {
    stage[at + LANE / 4 * pitch + LANE % 4] = floatBitsToUint(sums);
}

void multiply_add(TokenFragment tokens, WeightFragment weights, inout SumFragment sums) {
    EACH(k, 8) sums = fma(vec4(tokens[k / 4][k % 4]), weights[k], sums);
}
