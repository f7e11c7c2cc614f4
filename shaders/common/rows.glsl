// Reading rows of activations, in f32 or in f16. Past a row's end they are zeros. No load is inside
// a branch, because a compiler would wait for it at the end of that branch.

float load_value(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    const uint at = row * rows.stride + min(column, rows.columns - 1);
    const float value = in_f16 ? float(halves(Words(rows.values).v[at / 2] >> at % 2 * 16).x)
                               : Floats(rows.values).v[at];
    return mix(0.0, value, column < rows.columns);
}

// `column` is a multiple of 4. Past the row's end, this may give other values of the row.
vec4 load_any_four(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    vec4 values;
    const uint at = row * (rows.stride / 4) + min(column, rows.columns - 4) / 4;
    if (RAGGED != 0) {
        EACH(i, 4) values[i] = load_value(in_f16, rows, row, column + i);
    } else if (in_f16) {
        const uvec2 words = Pairs(rows.values).v[at];
        values = vec4(halves(words.x), halves(words.y));
    } else {
        values = Float4s(rows.values).v[at];
    }
    return values;
}

vec4 load_four(bool in_f16, vkmoe_rows rows, uint row, uint column) {
    const vec4 values = load_any_four(in_f16, rows, row, column);
    return RAGGED != 0 ? values : mix(vec4(0), values, bvec4(column < rows.columns));
}

vec4 load_values(vkmoe_rows source, uint row, uint column) {
    return load_four(HALF_SOURCE != 0, source, row, column);
}

vkmoe_rows rows_of(vkmoe_values source, uint columns, uint stride) {
    return vkmoe_rows(source.values, source.scales, columns, stride);
}
