#include "model/view.h"

#include "model/formats.h"
#include "model/numbers.h"

size_t vkmoe_row_bytes(vkmoe_format format, uint32_t columns) {
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    return (size_t)(columns / info->block_weights) * info->block_bytes;
}

const uint8_t *vkmoe_matrix_row(const vkmoe_matrix *matrix, uint32_t row) {
    size_t stride = matrix->row_stride_bytes;
    if (!stride) stride = matrix->columns * matrix->column_stride_bytes;
    if (!stride) stride = vkmoe_row_bytes(matrix->format, matrix->columns);
    return (const uint8_t *)matrix->data + row * stride;
}

static size_t scale_bytes(vkmoe_scale_format format) {
    return format == VKMOE_SCALE_F32 ? 4 : format == VKMOE_SCALE_E8M0 ? 1 : 2;
}

size_t vkmoe_scale_row_bytes(const vkmoe_matrix *matrix) {
    const size_t count = (matrix->columns - 1) / matrix->scales.block_columns + 1;
    return count * scale_bytes(matrix->scales.format);
}

const uint8_t *vkmoe_matrix_scale_row(const vkmoe_matrix *matrix, uint32_t row) {
    const vkmoe_scales *scales = &matrix->scales;
    const size_t stride =
        scales->row_stride_bytes ? scales->row_stride_bytes : vkmoe_scale_row_bytes(matrix);
    return (const uint8_t *)scales->data + (scales->first_row + row) / scales->block_rows * stride;
}

static float load_scale(vkmoe_scale_format format, const uint8_t *scale_row, size_t index) {
    const uint8_t *at = scale_row + index * scale_bytes(format);
    switch (format) {
    case VKMOE_SCALE_F32: return vkmoe_load_f32(at);
    case VKMOE_SCALE_F16: return vkmoe_load_f16(at);
    case VKMOE_SCALE_BF16: return vkmoe_load_bf16(at);
    default: return vkmoe_load_e8m0(at);
    }
}

float vkmoe_matrix_scale(const vkmoe_matrix *matrix, uint32_t row, uint32_t column) {
    return load_scale(matrix->scales.format, vkmoe_matrix_scale_row(matrix, row),
                      column / matrix->scales.block_columns);
}

static void apply_scales(const vkmoe_matrix *matrix, uint32_t row, float *values) {
    const uint8_t *scale_row = vkmoe_matrix_scale_row(matrix, row);
    const size_t run = matrix->scales.block_columns, columns = matrix->columns;
    for (size_t index = 0, first = 0; first < columns; index++, first += run) {
        const float scale = load_scale(matrix->scales.format, scale_row, index);
        const size_t end = run < columns - first ? first + run : columns;
        for (size_t column = first; column < end; column++) values[column] *= scale;
    }
}

void vkmoe_matrix_decode_row(const vkmoe_matrix *matrix, uint32_t row, float *values) {
    const uint8_t *bytes = vkmoe_matrix_row(matrix, row);
    if (matrix->column_stride_bytes) {
        for (size_t column = 0; column < matrix->columns; column++)
            vkmoe_blocks_decode(matrix->format, bytes + column * matrix->column_stride_bytes, 1,
                                values + column);
        return;
    }
    const size_t blocks = matrix->columns / vkmoe_format_describe(matrix->format)->block_weights;
    vkmoe_blocks_decode(matrix->format, bytes, blocks, values);
    if (vkmoe_format_has_scales(matrix->format)) apply_scales(matrix, row, values);
}

int64_t vkmoe_hash_entry(const vkmoe_weights *weights, size_t index) {
    const uint8_t *entry = (const uint8_t *)weights->hash_table + index * weights->hash_entry_bytes;
    if (weights->hash_entry_bytes == 4) return (int32_t)vkmoe_load_u32(entry);
    return (int64_t)(vkmoe_load_u32(entry) | (uint64_t)vkmoe_load_u32(entry + 4) << 32);
}

int32_t vkmoe_hash_expert(const vkmoe_weights *weights, size_t index) {
    const int64_t entry = vkmoe_hash_entry(weights, index);
    return entry >= 0 && entry < weights->description.experts ? (int32_t)entry : 0;
}
