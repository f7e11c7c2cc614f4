#include "runtime/convert.h"

#include "model/formats.h"
#include "model/numbers.h"
#include "model/view.h"
#include "shared.h"

/* Strips one cache line of floats wide, so that a transposed view's lines are each fetched once. */
static inline void gather(float (*load)(const uint8_t *), const vkmoe_matrix *matrix,
                          const uint8_t *bytes, size_t row_stride, size_t rows, float *values) {
    const size_t columns = matrix->columns, stride = matrix->column_stride_bytes;
    const size_t strip = row_stride < stride ? 16 : columns;
    for (size_t begin = 0; begin < columns; begin += strip)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = begin; column < VKMOE_MIN(begin + strip, columns); column++)
                values[row * columns + column] = load(bytes + row * row_stride + column * stride);
}

static void widen_run(vkmoe_format format, const uint8_t *bytes, size_t count, float *values) {
    if (format == VKMOE_FORMAT_F32) memcpy(values, bytes, count * sizeof(float));
    else vkmoe_blocks_decode(format, bytes, count, values);
}

void vkmoe_rows_widen(const vkmoe_matrix *matrix, uint32_t first, uint32_t count, float *values) {
    const vkmoe_format format = matrix->format;
    const uint8_t *bytes = vkmoe_matrix_row(matrix, first);
    const size_t columns = matrix->columns, value_bytes = vkmoe_row_bytes(format, 1),
                 row_stride = count > 1 ? (size_t)(vkmoe_matrix_row(matrix, first + 1) - bytes) : 0;
    if (matrix->column_stride_bytes > value_bytes) {
        if (format == VKMOE_FORMAT_F32)
            gather(vkmoe_load_f32, matrix, bytes, row_stride, count, values);
        else if (format == VKMOE_FORMAT_F16)
            gather(vkmoe_load_f16, matrix, bytes, row_stride, count, values);
        else gather(vkmoe_load_bf16, matrix, bytes, row_stride, count, values);
    } else if (row_stride == columns * value_bytes) {
        widen_run(format, bytes, count * columns, values);
    } else {
        for (size_t row = 0; row < count; row++)
            widen_run(format, bytes + row * row_stride, columns, values + row * columns);
    }
}
