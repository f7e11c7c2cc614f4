/* The number types that weights are stored in. Bytes are little-endian and need no alignment. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t vkmoe_load_u16(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8;
}

static inline uint32_t vkmoe_load_u32(const uint8_t *bytes) {
    return vkmoe_load_u16(bytes) | vkmoe_load_u16(bytes + 2) << 16;
}

static inline float vkmoe_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t vkmoe_float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Widens a float with a sign, an exponent and a mantissa, whose magnitudes from `first_special`
 * up are infinity or NaN. Masks stand in for branches so that loops over it vectorise. */
static inline float vkmoe_float_widen(uint32_t code, uint32_t exponent_bits, uint32_t mantissa_bits,
                                      uint32_t first_special) {
    const uint32_t sign_at = exponent_bits + mantissa_bits, bias = (1U << (exponent_bits - 1)) - 1;
    const uint32_t magnitude = code & ((1U << sign_at) - 1);
    const float least = vkmoe_float_from_bits((128 - bias - mantissa_bits) << 23);
    const uint32_t subnormal = vkmoe_float_to_bits((float)(int32_t)magnitude * least);
    const uint32_t normal = (magnitude << (23 - mantissa_bits)) + ((127 - bias) << 23);
    const uint32_t if_subnormal = 0U - (magnitude < 1U << mantissa_bits);
    const uint32_t if_special = 0U - (magnitude >= first_special);
    return vkmoe_float_from_bits((subnormal & if_subnormal) | (normal & ~if_subnormal) |
                                 (0x7f800000 & if_special) | code >> sign_at << 31);
}

static inline float vkmoe_load_f32(const uint8_t *bytes) {
    return vkmoe_float_from_bits(vkmoe_load_u32(bytes));
}

static inline float vkmoe_load_f16(const uint8_t *bytes) {
    return vkmoe_float_widen(vkmoe_load_u16(bytes), 5, 10, 0x7c00);
}

static inline float vkmoe_load_bf16(const uint8_t *bytes) {
    return vkmoe_float_from_bits(vkmoe_load_u16(bytes) << 16);
}

static inline float vkmoe_load_e4m3(const uint8_t *byte) {
    return vkmoe_float_widen(*byte, 4, 3, 0x7f);
}

static inline float vkmoe_load_e8m0(const uint8_t *byte) {
    /* The top bit of the mantissa makes 0 a subnormal, and 255 a NaN. */
    return vkmoe_float_from_bits((uint32_t)*byte << 23 | (*byte % 255 ? 0 : 1U << 22));
}
