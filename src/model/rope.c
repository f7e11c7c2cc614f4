/* YaRN is from Peng et al., "YaRN: Efficient Context Window Extension of Large Language Models". */
#include "model/rope.h"

#include <math.h>

#define TURN 6.283185307179586

/* The pair, as a real number, that turns this often in the original context. */
static double pair_with_turns(const vkmoe_rope *rope, double turns) {
    return rope->size * log(rope->original_context / (turns * TURN)) / (2 * log(rope->base));
}

/* From 0, for a pair that is left as it is, to 1, for one that is scaled in full. Llama 3 blends by
 * the number of turns, and YaRN by the pair. */
static double scaled_share(const vkmoe_rope *rope, uint32_t pair, double frequency) {
    if (rope->scaling < VKMOE_ROPE_LLAMA3) return 1;
    if (rope->scaling == VKMOE_ROPE_LLAMA3)
        return (rope->fast - rope->original_context * frequency / TURN) / (rope->fast - rope->slow);
    double first = pair_with_turns(rope, rope->fast), last = pair_with_turns(rope, rope->slow);
    if (!rope->unrounded) first = floor(first), last = ceil(last);
    first = fmax(first, 0), last = fmin(last, rope->size - 1);
    return (pair - first) / (last != first ? last - first : 1e-3);
}

void vkmoe_rope_frequencies(const vkmoe_model_weights *weights, double *frequencies) {
    const vkmoe_rope *rope = &weights->architecture.attention.rope;
    float divisors[VKMOE_MAX_HEAD_SIZE / 2];
    if (weights->rope_divisors.data) vkmoe_matrix_decode_row(&weights->rope_divisors, 0, divisors);
    for (uint32_t pair = 0; pair < rope->size / 2; pair++) {
        double frequency = pow(rope->base, -2.0 * pair / rope->size);
        const double share = fmin(fmax(scaled_share(rope, pair, frequency), 0), 1);
        if (rope->scaling) frequency *= 1 - share + share / rope->factor;
        frequencies[pair] = weights->rope_divisors.data ? frequency / divisors[pair] : frequency;
    }
}

void vkmoe_rope_row(const vkmoe_rope *rope, const double *frequencies, uint32_t position,
                    float *row) {
    const double magnitude = rope->magnitude != 0 ? rope->magnitude : 1;
    for (size_t pair = 0; pair < rope->size / 2; pair++) {
        row[2 * pair] = (float)(magnitude * cos(position * frequencies[pair]));
        row[2 * pair + 1] = (float)(magnitude * sin(position * frequencies[pair]));
    }
}
