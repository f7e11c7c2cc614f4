// The fragments of fragments.glsl, for a GPU that has no matrix units but adds the dot product of
// two f16 pairs to an f32 in one instruction. They are 16 x 16 x 8 on 32 threads, each of which
// keeps 2 tokens by 4 rows. Neighbouring threads read different banks of shared memory.
#include "dot_pairs.glsl"

#define TokenFragment uvec4[2]
#define WeightFragment uvec4[4]
#define SumFragment vec4[2]

#define LANE (THREAD % 32)
#define GROUP (THREAD / 32)
#define EACH_FRAGMENT EACH
const bool FRAGMENTS_MAY_BRANCH = true;

void load_tokens(out TokenFragment tokens, uint at, uint pitch) {
    EACH(t, 2) tokens[t] = stage[at + (LANE / 4 + 8 * t) * pitch];
}

void load_weights(out WeightFragment weights, uint at, uint pitch) {
    EACH(r, 4) weights[r] = stage[at + (LANE % 4 + 4 * r) * pitch];
}

void clear_sums(out SumFragment sums) { EACH(t, 2) sums[t] = vec4(0); }

void store_sums(SumFragment sums, uint at, uint pitch) {
    EACH(t, 2) EACH(r, 4)
        stage[at + (LANE / 4 + 8 * t) * pitch + r][LANE % 4] = floatBitsToUint(sums[t][r]);
}

void multiply_add(TokenFragment tokens, WeightFragment weights, inout SumFragment sums) {
    EACH(k, 4) EACH(t, 2) EACH(r, 4)
        sums[t][r] =
            dot_pairs(unpackFloat2x16(tokens[t][k]), unpackFloat2x16(weights[r][k]), sums[t][r]);
}
