// Asks the matrix units which elements of operand B each lane holds, and for one known product, with
// B loaded and with B assigned by lane. Reads nothing; writes a vkmoe_probe_answer. One subgroup.
#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#include "common.glsl"

const uint OPERAND_QUADS = VKMOE_PROBE_ELEMENTS / 8, A_AT = 0, B_AT = OPERAND_QUADS, SUMS_AT = 2 * OPERAND_QUADS;
shared uvec4 stage[4 * OPERAND_QUADS];
#include "fragments.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Answer { vkmoe_probe_answer answer; };
layout(push_constant) uniform Push { vkmoe_probe_push push; };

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
    WeightFragment b[2];
    load_tokens(a, A_AT, MATRIX_K / 8);
    load_weights(b[0], B_AT, MATRIX_K / 8);
    const uint held_count = held_by_lane(b[0]);
    Answer(push.answer).answer.held_count = held_count;
    EACH(i, VKMOE_PROBE_HELD) {
        if (i >= held_count) continue;
        const uint bits = packFloat2x16(f16vec2(b[0][i], 0));
        Answer(push.answer).answer.held[LANE * VKMOE_PROBE_HELD + i] = bits - VKMOE_PROBE_B(0);
        // Negated, so that no compiler can pass the loaded operand on in its place.
        b[1][i] = unpackFloat2x16(bits ^ 0x8000).x;
    }

    EACH(way, 2) {
        SumFragment sums;
        clear_sums(sums);
        multiply_add(a, b[way], sums);
        store_sums(sums, SUMS_AT, MATRIX_N / 4);
        barrier();
        for (uint i = LANE; i < MATRIX_M * MATRIX_N; i += THREADS) {
            const float sum = uintBitsToFloat(stage[SUMS_AT + i / 4][i % 4]);
            if (way == 0) Answer(push.answer).answer.loaded[i] = sum;
            else Answer(push.answer).answer.assigned[i] = -sum;
        }
        barrier();
    }
}
