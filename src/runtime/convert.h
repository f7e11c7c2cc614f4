/* From a host's tokens, in F32, F16 or BF16, to the packed floats that the kernels take. */
#pragma once

#include <vkmoe/matrix.h>

/* Decodes `count` rows of a valid, plain view. */
void vkmoe_rows_widen(const vkmoe_matrix *matrix, uint32_t first, uint32_t count, float *values);
