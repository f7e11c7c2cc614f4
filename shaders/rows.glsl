// Reads two or four values of a row of f32 activations, from a column that is a multiple of that
// count. Past the row's end they are zeros.
#define DEFINE_LOAD(name, type, count, Array) \
    type name(vkmoe_rows rows, uint row, uint column) { \
        type values = type(0); \
        if (RAGGED != 0) { \
            EACH(i, count) if (column + i < rows.columns) values[i] = Floats(rows.values).v[row * rows.stride + column + i]; \
        } else if (column < rows.columns) { \
            values = Array(rows.values).v[row * (rows.stride / count) + column / count]; \
        } \
        return values; \
    }
DEFINE_LOAD(load_pair, vec2, 2, Float2s)
DEFINE_LOAD(load_values, vec4, 4, Float4s)
