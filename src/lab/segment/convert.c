#include "lab/segment/convert.h"

#include "model/formats.h"
#include "model/numbers.h"

#include <math.h>

enum { F16_LEAST_NORMAL = 0x400, BF16_LEAST_NORMAL = 0x80, E8M0_NAN = 255, FLOATS_AT_ONCE = 1024 };

vkmoe_converter vkmoe_converter_make(vkmoe_conversion conversion, uint32_t factor,
                                     const vkmoe_tensor *source) {
    const size_t unit = conversion == VKMOE_CONVERT_NOTHING ? 1 : vkmoe_tensor_unit_bytes(source);
    vkmoe_converter converter = {conversion, factor, source, unit, unit, source->type};
    if (conversion == VKMOE_CONVERT_IDS) converter.out_bytes *= factor;
    if (conversion == VKMOE_CONVERT_MULTIPLY || conversion == VKMOE_CONVERT_DIVIDE) {
        converter.out_bytes = sizeof(float);
        converter.type =
            (vkmoe_tensor_type){"F32", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_F32};
    }
    return converter;
}

/* A subnormal doubles its bits, and any other finite number steps its exponent. */
static inline bool double_halves(uint8_t *at, size_t count, size_t stride, uint16_t least_normal) {
    const uint16_t infinity = (uint16_t)(0x8000 - least_normal);
    uint16_t overflow = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t code;
        memcpy(&code, at + i * stride, sizeof code);
        const uint16_t magnitude = code & 0x7fff;
        const uint16_t step = magnitude < least_normal ? magnitude : least_normal;
        overflow |= (magnitude & infinity) == infinity - least_normal;
        code += magnitude < infinity ? step : 0;
        memcpy(at + i * stride, &code, sizeof code);
    }
    return !overflow;
}

static bool double_e8m0(uint8_t *at, size_t count, size_t stride) {
    bool overflow = false;
    for (size_t i = 0; i < count; i++) {
        overflow |= at[i * stride] == E8M0_NAN - 1;
        at[i * stride] += at[i * stride] != E8M0_NAN;
    }
    return !overflow;
}

bool vkmoe_exponents_are_known(const vkmoe_tensor_type *type) {
    const uint32_t known =
        VKMOE_CODE_PLAIN | VKMOE_SCALED_E8M0 | VKMOE_SCALED_F16 | VKMOE_SCALED_OFFSET;
    return type->element != VKMOE_ELEMENT_WEIGHTS ||
           vkmoe_format_row_of(type->format)->traits & known;
}

static bool double_units(const vkmoe_converter *converter, uint8_t *at, size_t units) {
    const vkmoe_format format = converter->type.format;
    const size_t stride = converter->in_bytes;
    if (converter->type.element != VKMOE_ELEMENT_WEIGHTS) return double_e8m0(at, units, stride);
    if (format == VKMOE_FORMAT_F16) return double_halves(at, units, 2, F16_LEAST_NORMAL);
    if (format == VKMOE_FORMAT_BF16) return double_halves(at, units, 2, BF16_LEAST_NORMAL);
    const vkmoe_format_row *row = vkmoe_format_row_of(format);
    uint8_t *scale = at + row->scale_at;
    if (row->traits & VKMOE_SCALED_E8M0) return double_e8m0(scale, units, stride);
    if (row->traits & VKMOE_SCALED_F16)
        return double_halves(scale, units, stride, F16_LEAST_NORMAL);
    return double_halves(scale, units, stride, F16_LEAST_NORMAL) &&
           double_halves(scale + 2, units, stride, F16_LEAST_NORMAL);
}

static bool scale_floats(const vkmoe_converter *converter, const uint8_t *in, size_t units,
                         uint8_t *out) {
    const float factor = (float)converter->factor;
    const float by = converter->conversion == VKMOE_CONVERT_DIVIDE ? 1 / factor : factor;
    float values[FLOATS_AT_ONCE];
    int overflow = 0;
    for (size_t done = 0; done < units; done += FLOATS_AT_ONCE) {
        const size_t count = units - done < FLOATS_AT_ONCE ? units - done : FLOATS_AT_ONCE;
        vkmoe_blocks_decode(converter->source->type.format, in + done * converter->in_bytes, count,
                            values);
        for (size_t i = 0; i < count; i++) {
            overflow |= (fabsf(values[i] * by) == INFINITY) & (fabsf(values[i]) < INFINITY);
            values[i] *= by;
        }
        memcpy(out + done * sizeof(float), values, count * sizeof(float));
    }
    return !overflow;
}

static void spread_ids(const vkmoe_converter *converter, const uint8_t *in, size_t units,
                       uint8_t *out) {
    const size_t bytes = converter->in_bytes;
    for (size_t i = 0; i < units; i++) {
        const uint64_t first = vkmoe_unsigned_read(in + i * bytes, bytes) * converter->factor;
        for (uint64_t id = first; id < first + converter->factor; id++, out += bytes)
            memcpy(out, &id, bytes);
    }
}

bool vkmoe_converter_run(const vkmoe_converter *converter, const uint8_t *in, size_t units,
                         uint8_t *out) {
    bool fits = true;
    switch (converter->conversion) {
    case VKMOE_CONVERT_NOTHING: memcpy(out, in, units); break;
    case VKMOE_CONVERT_EXPONENTS:
        memcpy(out, in, units * converter->in_bytes);
        for (uint32_t rest = converter->factor; rest > 1; rest /= 2)
            fits &= double_units(converter, out, units);
        break;
    case VKMOE_CONVERT_MULTIPLY:
    case VKMOE_CONVERT_DIVIDE: fits = scale_floats(converter, in, units, out); break;
    case VKMOE_CONVERT_IDS: spread_ids(converter, in, units, out); break;
    }
    return fits;
}
