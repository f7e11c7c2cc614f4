/* A layer that paints: its weights are computed from a few tables, not trained. */
#pragma once

#include <vkmoe/model.h>

/* The views are of static arrays. */
const vkmoe_weights *weights_build(void);

/* The nearest f16 to a value within its range, or 0 in place of a subnormal one. */
uint16_t half_from_float(float value);
