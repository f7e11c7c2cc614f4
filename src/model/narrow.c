#include "model/narrow.h"

#include "model/numbers.h"
#include <stdbool.h>

enum { MAGNITUDE = 0x7fffffff, F32_INFINITY = 0x7f800000 };

/* A mask stands in for a branch, so that the loops vectorise. */
static inline uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
    const uint32_t mask = 0U - condition;
    return (yes & mask) | (no & ~mask);
}

static inline uint32_t shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline uint32_t to_bf16(uint32_t bits) {
    return choose((int32_t)(bits & MAGNITUDE) > F32_INFINITY, bits >> 16 | 0x40,
                  shift_to_nearest_even(bits, 16));
}

static inline uint32_t to_f16(uint32_t bits) {
    const int32_t magnitude = (int32_t)(bits & MAGNITUDE);
    /* Floats near 0.5 are 2^-24 apart, as f16's subnormals are, so this sum does the rounding. */
    const uint32_t subnormal = vkmoe_float_to_bits(vkmoe_float_from_bits(bits & MAGNITUDE) + 0.5F) -
                               vkmoe_float_to_bits(0.5F);
    const uint32_t normal = shift_to_nearest_even((bits & MAGNITUDE) - ((127U - 15) << 23), 13);
    const uint32_t finite = choose(magnitude < (127 - 14) << 23, subnormal, normal);
    const uint32_t special = choose(magnitude > F32_INFINITY, 0x7e00, 0x7c00);
    return bits >> 31 << 15 | choose(magnitude < (127 + 16) << 23, finite, special);
}

static inline void narrow_run(uint32_t (*narrow)(uint32_t), const uint8_t *restrict floats,
                              size_t count, uint8_t *restrict bytes) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, floats + i * sizeof bits, sizeof bits);
        const uint16_t half = (uint16_t)narrow(bits);
        memcpy(bytes + i * sizeof half, &half, sizeof half);
    }
}

void vkmoe_values_narrow(const uint8_t *floats, size_t count, vkmoe_format format, uint8_t *bytes) {
    if (format == VKMOE_FORMAT_F16) narrow_run(to_f16, floats, count, bytes);
    else if (format == VKMOE_FORMAT_BF16) narrow_run(to_bf16, floats, count, bytes);
    else memcpy(bytes, floats, count * sizeof(float));
}
