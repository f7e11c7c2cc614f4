// The terms of a token's output that both paths add in the same way. A token has ROWS values.

uvec2 shared_address(vkmoe_output sum) { return Pairs(sum.shared_entry).v[0]; }

float shared_weight(vkmoe_output sum, uint token) {
    return SHARED_GATED != 0 ? sigmoid(Floats(sum.shared_logits).v[token * 4]) : 1;
}

// Four values from `column`, a multiple of 4.
vec4 load_residual(vkmoe_output sum, uint token, uint column) {
    const vkmoe_rows rows = vkmoe_rows(sum.residual, uvec2(0), ROWS, INPUT_STRIDE);
    return exists(sum.residual) ? load_four(HALF_OUTPUT != 0, rows, token, column) : vec4(0);
}

// Stores those of four values from `column` that lie within the row.
void store_output(vkmoe_output sum, uint token, uint column, vec4 values) {
    const uint at = token * OUTPUT_STRIDE + column;
    const uvec2 words = nearest_words(values);
    if (RAGGED == 0) {
        if (HALF_OUTPUT != 0) OutPairs(sum.values).v[at / 4] = words;
        else OutFloat4s(sum.values).v[at / 4] = values;
    } else if (HALF_OUTPUT == 0) {
        EACH(i, 4) if (column + i < ROWS) OutFloats(sum.values).v[at + i] = values[i];
    } else {
        OutWords row = OutWords(sum.values);
        EACH(i, 2) {
            const uint word = at / 2 + i;
            if (column + 2 * i + 1 < ROWS) row.v[word] = words[i];
            else if (column + 2 * i < ROWS)
                row.v[word] = bitfieldInsert(row.v[word], words[i], 0, 16);
        }
    }
}
