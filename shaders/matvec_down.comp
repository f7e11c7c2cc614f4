// The down products of a few tokens, with the weighted sum and the residual. Reads hidden values and
// routing; writes the output. A workgroup does one band of one token, over all of its experts.
// Side 0 is the routed experts and side 1 the shared one, which takes the slot after theirs.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
const uint ROWS = VKMOE_BAND;
#define SUMS float
#include "matvec.glsl"
#include "output.glsl"

layout(push_constant) uniform Push { vkmoe_down_push push; };

const uint STRIDE = THREADS / ROWS;
// Pairs, because glslang 12 loads a reference with the alignment of what it refers to.
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Table { Pairs experts[]; };
shared uint slot_entries[TOP_K + 1]; // in the table; NONE for an expert that is absent
shared float slot_weights[TOP_K + 1], band_sums[ROWS];

void find_slots(uint token) {
    for (uint slot = THREAD; slot < TOP_K; slot += THREADS) {
        const uint expert = Words(push.ids).v[token * TOP_K + slot];
        slot_weights[slot] = Floats(push.sum.weights).v[token * TOP_K + slot];
        slot_entries[slot] = exists(expert_address(push.table, expert)) ? expert : NONE;
    }
    if (THREAD == THREADS - 1) {
        slot_weights[TOP_K] = shared_weight(push.sum, token);
        slot_entries[TOP_K] = exists(shared_address(push.sum)) ? VKMOE_SHARED_ENTRY(EXPERTS) : NONE;
    }
    barrier();
}

Words expert_at(uint entry) { return Words(Table(push.table).experts[min(entry, VKMOE_EMPTY_ENTRY(EXPERTS))]); }

// The pieces of all slots of one side are dealt out to the threads as one run.
float multiply(uint side, uint token, uint row) {
    const uint slots = side == 0 ? TOP_K : 1, first_slot = side * TOP_K;
    const uint columns = VKMOE_ROUND_UP(side == 0 ? COLUMNS_0 : COLUMNS_1, VKMOE_PIECE);
    const vkmoe_planes planes = vkmoe_planes_of(FORMAT_OF(side), push.product.rows, columns, push.product.matrix_at[side]);
    const vkmoe_rows hidden = vkmoe_rows(push.sources[side], push.source_scales[side], columns, columns);
    float sum = 0;
    [[dont_unroll]] for (uint first = THREAD / ROWS; first < slots * planes.pieces; first += AHEAD * STRIDE) {
        Piece pieces[AHEAD];
        bool loaded[AHEAD];
        EACH(i, AHEAD) {
            const uint at = first + i * STRIDE, slot = at / planes.pieces;
            const uint entry = slot_entries[first_slot + min(slot, slots - 1)];
            Words weights = expert_at(entry);
            loaded[i] = slot < slots && entry != NONE;
            if (loaded[i]) load_piece(FORMAT_OF(side), weights, planes, row, at % planes.pieces, WHOLE, pieces[i]);
        }
        EACH(i, AHEAD) {
            if (!loaded[i]) continue;
            const uint at = first + i * STRIDE, slot = at / planes.pieces;
            const Activations x = load_activations(hidden, token * slots + slot, at % planes.pieces);
            sum = fma(piece_dot(FORMAT_OF(side), pieces[i], x), slot_weights[first_slot + slot], sum);
        }
    }
    if (push.product.bias_at[side] == NONE || row >= push.product.rows) return sum;
    for (uint slot = first_slot + THREAD / ROWS; slot < first_slot + slots; slot += STRIDE)
        if (slot_entries[slot] != NONE) sum += slot_weights[slot] * Floats(expert_at(slot_entries[slot])).v[push.product.bias_at[side] + row];
    return sum;
}

void main() {
    prepare_formats();
    const uint token = gl_WorkGroupID.x, row = gl_WorkGroupID.y * ROWS + THREAD % ROWS;
    if (token >= token_count_of(push.extent)) return;
    find_slots(token);
    float sum = multiply(0, token, row);
    if (COLUMNS_1 != 0) sum += multiply(1, token, row);
    sum = sum_rows(sum);
    if (THREAD < ROWS) band_sums[THREAD] = sum;
    barrier();
    if (THREAD >= ROWS || THREAD % 4 != 0 || row >= push.product.rows) return;
    vec4 values;
    EACH(i, 4) values[i] = band_sums[THREAD + i];
    store_output(push.sum, push.product.rows, token, row, values);
}
