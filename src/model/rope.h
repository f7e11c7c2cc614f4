/* The angles of rotary positions. */
#pragma once

#include <vkmoe/architecture.h>

/* Each pair's radians a position, of valid weights. */
void vkmoe_rope_frequencies(const vkmoe_model_weights *weights, double *frequencies);

/* A cosine and a sine for each pair, times the magnitude. */
void vkmoe_rope_row(const vkmoe_rope *rope, const double *frequencies, uint32_t position,
                    float *row);
