/* How each weight format's bytes become numbers. */
#pragma once

#include <stdbool.h>
#include <vkmoe/matrix.h>

/* A row of <vkmoe/tables.h>, which explains the members. */
typedef struct vkmoe_format_row {
    vkmoe_format_info info;
    const char *upper_name;
    int32_t gguf_type;
    uint32_t scale_at;
    double code_size, offset_ratio;
    uint32_t traits;
    void (*decode)(const uint8_t *bytes, size_t blocks, float *values);
} vkmoe_format_row;

const vkmoe_format_row *vkmoe_format_row_of(vkmoe_format format);

/* False also for a value that is no format, which a caller may give. */
static inline bool vkmoe_format_is_plain(vkmoe_format format) {
    return vkmoe_format_describe(format) && vkmoe_format_row_of(format)->traits & VKMOE_CODE_PLAIN;
}

static inline bool vkmoe_format_has_scales(vkmoe_format format) {
    return vkmoe_format_row_of(format)->traits & VKMOE_SCALED_APART;
}

/* Decodes packed blocks, leaving out the separate scales of FP8 and FP4. */
void vkmoe_blocks_decode(vkmoe_format format, const uint8_t *bytes, size_t blocks, float *values);
