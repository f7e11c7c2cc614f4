#include "checkpoint/latent.h"

#include "checkpoint/stack.h"
#include "model/formats.h"
#include "model/narrow.h"
#include "model/view.h"

#include <stdlib.h>

vkmoe_format vkmoe_latent_key_format(vkmoe_format stored) {
    return vkmoe_format_is_plain(stored) ? stored : VKMOE_FORMAT_F16;
}

/* Of plain floats. */
static vkmoe_matrix transpose(vkmoe_matrix matrix) {
    return (vkmoe_matrix){matrix.data,
                          matrix.format,
                          .rows = matrix.columns,
                          .columns = matrix.rows,
                          .row_stride_bytes = vkmoe_row_bytes(matrix.format, 1),
                          .column_stride_bytes = vkmoe_row_bytes(matrix.format, matrix.columns)};
}

void vkmoe_latent_split(const vkmoe_attention *a, vkmoe_matrix both, vkmoe_matrix *keys,
                        vkmoe_matrix *values) {
    const uint32_t still = a->key_size - a->rope.size;
    for (uint32_t head = 0; head < a->heads; head++) {
        const uint32_t first = head * (still + a->value_size);
        keys[head] = vkmoe_stack_rows(both, first, still);
        if (vkmoe_format_is_plain(both.format)) keys[head] = transpose(keys[head]);
        values[head] = vkmoe_stack_rows(both, first + still, a->value_size);
    }
}

vkmoe_status vkmoe_latent_expand(vkmoe_matrix *keys, uint32_t heads, uint16_t **memory,
                                 vkmoe_error *error) {
    const uint32_t rows = keys->rows, columns = keys->columns;
    uint16_t *next = *memory = malloc((size_t)heads * rows * columns * sizeof *next);
    if (!next) return VKMOE_FAIL_MEMORY(error);
    for (vkmoe_matrix *key = keys; key < keys + heads; key++) {
        const vkmoe_matrix expanded = {next, VKMOE_FORMAT_F16, .rows = rows, .columns = columns};
        for (uint32_t row = 0; row < rows; row++, next += columns) {
            float values[VKMOE_MAX_HEAD_SIZE];
            vkmoe_matrix_decode_row(key, row, values);
            vkmoe_values_narrow((const uint8_t *)values, columns, VKMOE_FORMAT_F16,
                                (uint8_t *)next);
        }
        *key = transpose(expanded);
    }
    return VKMOE_OK;
}
