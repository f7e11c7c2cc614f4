/* How each weight format's bytes become numbers. */
#ifndef VKMOE_MODEL_FORMATS_H
#define VKMOE_MODEL_FORMATS_H

#include <stdbool.h>
#include <vkmoe/matrix.h>

/* F32, F16 or BF16. */
bool vkmoe_format_is_plain(vkmoe_format format);

/* FP8 or FP4. */
bool vkmoe_format_has_scales(vkmoe_format format);

/* Decodes packed blocks, leaving out the separate scales of FP8 and FP4. */
void vkmoe_blocks_decode(vkmoe_format format, const uint8_t *bytes, size_t blocks, float *values);

#endif
