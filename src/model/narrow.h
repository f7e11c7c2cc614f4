/* Rounding floats to the plain formats. */
#pragma once

#include <vkmoe/matrix.h>

/* Rounds `count` floats to nearest even. Neither array needs alignment. */
void vkmoe_values_narrow(const uint8_t *floats, size_t count, vkmoe_format format, uint8_t *bytes);
