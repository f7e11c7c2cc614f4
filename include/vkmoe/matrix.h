/* Weight formats, and views of weights in host memory. */
#ifndef VKMOE_MATRIX_H
#define VKMOE_MATRIX_H

#include <stddef.h>
#include <stdint.h>
#include <vkmoe/status.h>
#include <vkmoe/tables.h>

/* VKMOE_FORMAT_F32, which is 0, VKMOE_FORMAT_Q4_K and so on: one for each row in <vkmoe/tables.h>.
 * FP8 is E4M3 bytes, times one scale a block. FP4 is E2M1 nibbles, low nibble first, times one E8M0
 * scale a run of 32. Those after FP4 are GGUF's, with their scales inside the blocks. */
#define VKMOE_FORMAT_ENUMERATOR(NAME, name, value, coding, block) VKMOE_FORMAT_##NAME = (value),
typedef enum vkmoe_format {
    VKMOE_FORMATS(VKMOE_FORMAT_ENUMERATOR) VKMOE_FORMAT_COUNT
} vkmoe_format;

typedef struct vkmoe_format_info {
    const char *name;       /* lower case: "bf16", "q4_k" */
    uint32_t block_weights; /* a row is a whole number of blocks; 1 for F32, F16, BF16 and FP8 */
    uint32_t block_bytes;   /* without the separate scales of FP8 and FP4 */
} vkmoe_format_info;

/* NULL for a value that is no format. */
VKMOE_API const vkmoe_format_info *vkmoe_format_describe(vkmoe_format format);

typedef enum vkmoe_scale_format {
    VKMOE_SCALE_F32 = 0,
    VKMOE_SCALE_E8M0, /* a byte b that means 2^(b - 127) */
    VKMOE_SCALE_F16,
    VKMOE_SCALE_BF16,
} vkmoe_scale_format;

/* The separate scales of an FP8 or FP4 matrix. Weight (r, c) is multiplied by the scale at row
 * (first_row + r) / block_rows and column c / block_columns. FP4 takes E8M0 and blocks of 1 x 32.
 * For FP8, block_rows and first_row are multiples of 8, and block_columns is one of 32. */
typedef struct vkmoe_scales {
    const void *data;
    vkmoe_scale_format format;
    uint32_t block_rows, block_columns;
    uint32_t first_row;      /* where this matrix starts in a tensor that fuses several */
    size_t row_stride_bytes; /* 0: rows of scales follow one another */
} vkmoe_scales;

/* A borrowed view of a matrix with one row for each output. A vector is a matrix of one row.
 * The data is little-endian and needs no alignment. */
typedef struct vkmoe_matrix {
    const void *data;
    vkmoe_format format;
    uint32_t rows, columns;
    size_t row_stride_bytes;    /* 0: rows follow one another */
    size_t column_stride_bytes; /* 0: columns follow one another. F32, F16 and BF16 only */
    vkmoe_scales scales;        /* FP8 and FP4 only */
} vkmoe_matrix;

/* Decodes one row of a valid matrix into `columns` floats. */
VKMOE_API void vkmoe_matrix_decode_row(const vkmoe_matrix *matrix, uint32_t row, float *values);

#endif
