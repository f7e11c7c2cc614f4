// The order in which the matrix kernel wants the f16 values of a row of activations.
//
// With IN_REGISTERS, STEP_PIECES lanes share a row of weights, and each feeds its own piece into
// several products. Nibble (lane's piece) * (elements a lane) + (element) of K_ORDER gives that
// element's k in one product. Pairs stay together. Other kernels take the columns in order.
const uint STEP_COLUMNS = STEP_PIECES * VKMOE_PIECE;
const bool IS_REORDERED = IN_REGISTERS != 0 && STEP_PIECES > 1;

uint position_of(uint column) {
    const uint held = MATRIX_K / STEP_PIECES, in_step = column % STEP_COLUMNS;
    const uint owner = in_step / VKMOE_PIECE * held + column % held;
    const uint k = (owner < 8 ? K_ORDER_LOW : K_ORDER_HIGH) >> owner % 8 * 4 & 0xf;
    return column - in_step + column % VKMOE_PIECE / held * MATRIX_K + k;
}

// Eight values as f16, times `scale`.
uvec4 narrowed(vec4 values[2], float scale) {
    uvec4 words;
    EACH(i, 4) {
        const vec2 two = (i % 2 == 0 ? values[i / 2].xy : values[i / 2].zw) * scale;
#if FLOAT16
        words[i] = packFloat2x16(f16vec2(two));
#else
        words[i] = packHalf2x16(two); // beside bytes, its rounding does not matter
#endif
    }
    return words;
}

// Stores eight values from `column`, a multiple of 8, in the row that starts at value `row_at`.
void store_operand(uvec2 values, uint row_at, uint column, uvec4 words) {
    if (!IS_REORDERED) OutQuads(values).v[(row_at + column) / 8] = words;
    else EACH(i, 4) OutWords(values).v[row_at / 2 + position_of(column + 2 * i) / 2] = words[i];
}
