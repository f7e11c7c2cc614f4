// Reading rows of activations, in f32 or in f16. Past a row's end they are zeros.

float load_value(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    if (column >= rows.columns) return 0;
    const uint at = row * rows.stride + column;
    return in_f16 ? float(halves(Words(rows.values).v[at / 2] >> at % 2 * 16).x) : Floats(rows.values).v[at];
}

// From an even column.
vec2 load_pair(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    if (RAGGED != 0) return vec2(load_value(in_f16, rows, row, column), load_value(in_f16, rows, row, column + 1));
    if (column >= rows.columns) return vec2(0);
    const uint at = row * (rows.stride / 2) + column / 2;
    return in_f16 ? vec2(halves(Words(rows.values).v[at])) : Float2s(rows.values).v[at];
}

// From a column that is a multiple of 4.
vec4 load_four(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    if (RAGGED != 0) return vec4(load_pair(in_f16, rows, row, column), load_pair(in_f16, rows, row, column + 2));
    if (column >= rows.columns) return vec4(0);
    const uint at = row * (rows.stride / 4) + column / 4;
    if (!in_f16) return Float4s(rows.values).v[at];
    const uvec2 words = Pairs(rows.values).v[at];
    return vec4(halves(words.x), halves(words.y));
}

vec4 load_values(vkmoe_rows source, uint row, uint column) { return load_four(HALF_SOURCE != 0, source, row, column); }
