/* Between a host's tokens, in F32, F16 or BF16, and the packed floats that the kernels take. */
#pragma once

#include <vkmoe/matrix.h>

/* Decodes `count` rows of a valid, plain view. */
void vkmoe_rows_widen(const vkmoe_matrix *matrix, uint32_t first, uint32_t count, float *values);

/* Rounds `count` floats to nearest even. Neither array needs alignment. */
void vkmoe_values_narrow(const uint8_t *floats, size_t count, vkmoe_format format, uint8_t *bytes);
