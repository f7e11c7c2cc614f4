/* Addressing inside valid views of weights. */
#pragma once

#include <vkmoe/model.h>

/* The bytes of `columns` packed weights, without separate scales. */
size_t vkmoe_row_bytes(vkmoe_format format, uint32_t columns);

const uint8_t *vkmoe_matrix_row(const vkmoe_matrix *matrix, uint32_t row);

/* FP8 and FP4: the bytes of one packed row of scales. */
size_t vkmoe_scale_row_bytes(const vkmoe_matrix *matrix);

/* FP8 and FP4: the row of scales that applies to a row of weights. */
const uint8_t *vkmoe_matrix_scale_row(const vkmoe_matrix *matrix, uint32_t row);

/* FP8 and FP4: the scale of one weight. */
float vkmoe_matrix_scale(const vkmoe_matrix *matrix, uint32_t row, uint32_t column);

/* Entry `index` of the flattened hash table. */
int64_t vkmoe_hash_entry(const vkmoe_weights *weights, size_t index);

/* The same for a valid table. It is an expert even if the table's file has since been changed. */
int32_t vkmoe_hash_expert(const vkmoe_weights *weights, size_t index);
