// Asks the matrix units, or the dot products in their place, for one known product. Of f16 matrix
// units it also asks which elements of operand B each lane holds, and for the product with B
// assigned by lane. Reads nothing; writes its parts of a vkmoe_probe_answer. One subgroup.
// Builds: f16 int8 dots, with subgroups; matrix
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

const uint OPERAND_QUADS = VKMOE_PROBE_ELEMENTS / 8, A_AT = 0, B_AT = OPERAND_QUADS;
const uint SUMS_AT = 2 * OPERAND_QUADS, FACTORS_AT = 4 * OPERAND_QUADS;
shared uvec4 stage[FACTORS_AT + 8];
#include "experts/matrix/matrix_units.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Answer { vkmoe_probe_answer answer; };
layout(push_constant) uniform Push { vkmoe_probe_push push; };

#define ANSWER(member, sums, sign) \
    barrier(); \
    store_sums(sums, SUMS_AT, MATRIX_N / 4); \
    barrier(); \
    for (uint i = LANE; i < MATRIX_M * MATRIX_N; i += THREADS) \
        Answer(push.answer).answer.member[i] = sign * uintBitsToFloat(stage[SUMS_AT + i / 4][i % 4])

#if INT8
void main() {
    for (uint word = LANE; word < 4 * OPERAND_QUADS; word += THREADS) EACH(operand, 2) {
        const uvec4 bytes = VKMOE_PROBE_BYTE(4 * word + uvec4(0, 1, 2, 3), operand)
                            << uvec4(0, 8, 16, 24);
        stage[operand * OPERAND_QUADS + word / 4][word % 4] = bytes.x | bytes.y | bytes.z | bytes.w;
    }
    for (uint row = LANE; row < 16; row += THREADS) EACH(operand, 2)
        stage[FACTORS_AT + 4 * operand + row / 4][row % 4] =
            floatBitsToUint(VKMOE_PROBE_SCALE(row, operand));
    barrier();

    SumFragment products = NO_PRODUCTS, tokens[2], rows[2], sums;
    EACH(depth, VKMOE_PIECE / MATRIX_K) {
        TokenFragment a;
        WeightFragment b;
        load_tokens(a, A_AT + depth, 2);
        load_weights(b, B_AT + depth, 2);
        multiply_add(a, b, products);
    }
    EACH(i, 2) load_token_factors(tokens[i], FACTORS_AT), load_row_factors(rows[i], FACTORS_AT + 4);
    clear_sums(sums);
    add_scaled(products, rows, tokens, true, sums);
    ANSWER(scaled, sums, 1);
}
#else
void main() {
    for (uint quad = LANE; quad < OPERAND_QUADS; quad += THREADS) {
        uvec4 a, b;
        EACH(i, 4) {
            const uvec2 index = 8 * quad + 2 * i + uvec2(0, 1), bits = VKMOE_PROBE_B(index);
            a[i] = packFloat2x16(f16vec2(VKMOE_PROBE_A(index)));
            b[i] = bits.x | bits.y << 16;
        }
        stage[A_AT + quad] = a, stage[B_AT + quad] = b;
    }
    barrier();

    TokenFragment a;
    WeightFragment b, assigned;
    SumFragment sums;
    load_tokens(a, A_AT, MATRIX_K / 8);
    load_weights(b, B_AT, MATRIX_K / 8);
    clear_sums(sums);
    multiply_add(a, b, sums);
    ANSWER(loaded, sums, 1);
#if !PAIR_DOTS
    const uint held_count = held_by_lane(b);
    Answer(push.answer).answer.held_count = held_count;
    EACH(i, VKMOE_PROBE_HELD) if (i < held_count) {
        const uint bits = packFloat2x16(f16vec2(b[i], 0));
        Answer(push.answer).answer.held[LANE * VKMOE_PROBE_HELD + i] = bits - VKMOE_PROBE_B(0);
        // Negated, so that no compiler can pass the loaded operand on in its place.
        assigned[i] = unpackFloat2x16(bits ^ 0x8000).x;
    }
    clear_sums(sums);
    multiply_add(a, assigned, sums);
    ANSWER(assigned, sums, -1);
#endif
}
#endif
