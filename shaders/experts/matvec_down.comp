// The down products of a few tokens, with the weighted sum and the residual. Reads hidden values
// and routing; writes the output. A workgroup does two bands of one token, over all of its experts.
//
// A thread keeps to one expert, and so looks it up once. Each routed expert has a span of SLOT_SPAN
// threads for each row, and the shared expert has SHARED_SPANS such spans.
// Builds: f32 f16 int8, with and without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
const uint ROW_LANES = VKMOE_BAND;
#include "experts/matvec.glsl"
#include "experts/output.glsl"

layout(push_constant) uniform Push { vkmoe_down_push push; };

const uint SPANS = THREADS / ROW_LANES / SLOT_SPAN;

// The entries are Pairs, because glslang 12 loads a reference with the alignment of its target.
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Table { Pairs experts[]; };

// This thread's part of the product of a routed expert (bank 0) or of the shared one (bank 1).
vec2 multiply_expert(uint bank, uint entry, uint row, uint hidden_row, uint first, uint stride) {
    const uint format = FORMAT_OF(bank);
    const uint columns = VKMOE_ROUND_UP(bank == 0 ? COLUMNS : SHARED_COLUMNS, VKMOE_PIECE);
    const vkmoe_planes planes = vkmoe_planes_of(format, ROWS, columns, MATRIX_AT(bank));
    Words weights = Words(Table(push.table).experts[entry]);
    const Sides sides = {uvec2(format), {planes, planes}, ROW_LANES};
    const vkmoe_rows hidden = rows_of(push.sources[bank], columns, columns);
    vec2 sums = multiply(sides, weights, row, hidden, hidden_row, first, stride);
    EACH(side, 2) {
        const uint own_row = row + side * ROW_LANES;
        if (BIAS_AT(bank) != NONE && first == 0 && own_row < ROWS)
            sums[side] += Floats(weights).v[BIAS_AT(bank) + own_row];
    }
    return sums;
}

void main() {
    prepare_formats();
    const uint token = gl_WorkGroupID.x, first_row = gl_WorkGroupID.y * 2 * ROW_LANES;
    if (token >= token_count_of(push.extent)) return;
    const uint row = first_row + THREAD % ROW_LANES, lane = THREAD / ROW_LANES % SLOT_SPAN;
    const uint my_column = first_row + THREAD % 4 * 4;
    vec4 outputs = load_residual(push.sum, token, my_column);

    vec2 sums = vec2(0);
    for (uint round = 0; round < VKMOE_CEIL(TOP_K + SHARED_SPANS, SPANS); round++) {
        const uint span = round * SPANS + THREAD / ROW_LANES / SLOT_SPAN;
        const uint pair = token * TOP_K + min(span, TOP_K - 1), expert = Words(push.ids).v[pair];
        const float weight = Floats(push.sum.weights).v[pair];
        if (span < TOP_K) {
            if (exists(expert_address(push.table, expert)))
                sums +=
                    weight * multiply_expert(0, min(expert, EXPERTS), row, pair, lane, SLOT_SPAN);
        } else if (SHARED_SPANS != 0 && span < TOP_K + SHARED_SPANS) {
            if (exists(shared_address(push.sum)))
                sums += shared_weight(push.sum, token) *
                        multiply_expert(1, VKMOE_SHARED_ENTRY(EXPERTS), row, token,
                                        (span - TOP_K) * SLOT_SPAN + lane,
                                        SHARED_SPANS * SLOT_SPAN);
        }
    }
    share_sums(sums);
    if (THREAD >= 4 || my_column >= ROWS) return;
    EACH(i, 4) outputs[i] += sums_of_row(THREAD % 2 * 4 + i)[THREAD / 2];
    store_output(push.sum, token, my_column, outputs);
}
