// The terms of a token's output that both paths add in the same way.

uvec2 shared_address(vkmoe_output sum) { return Pairs(sum.shared_entry).v[0]; }

float shared_weight(vkmoe_output sum, uint token) {
    return SHARED_GATED != 0 ? sigmoid(Floats(sum.shared_logits).v[token * 4]) : 1;
}

// Adds the residual to four values from `column`, a multiple of 4, and stores those within the row.
void store_output(vkmoe_output sum, uint hidden, uint token, uint column, vec4 values) {
    if (exists(sum.residual)) values += load_four(HALF_OUTPUT != 0, vkmoe_rows(sum.residual, uvec2(0), hidden, INPUT_STRIDE), token, column);
    const uint at = token * OUTPUT_STRIDE + column;
    const uvec2 words = HALF_OUTPUT != 0 ? uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw)) : uvec2(0);
    if (RAGGED == 0) {
        if (HALF_OUTPUT != 0) OutPairs(sum.values).v[at / 4] = words;
        else OutFloat4s(sum.values).v[at / 4] = values;
    } else if (HALF_OUTPUT == 0) {
        EACH(i, 4) if (column + i < hidden) OutFloats(sum.values).v[at + i] = values[i];
    } else {
        OutWords row = OutWords(sum.values);
        EACH(i, 2) {
            if (column + 2 * i + 1 < hidden) row.v[at / 2 + i] = words[i];
            else if (column + 2 * i < hidden) row.v[at / 2 + i] = row.v[at / 2 + i] & 0xffff0000u | words[i] & 0xffffu;
        }
    }
}
