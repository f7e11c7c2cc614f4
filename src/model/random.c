#include "model/random.h"

#include <float.h>
#include <vkmoe/generate.h>

#include "model/formats.h"
#include "model/numbers.h"

/* The root mean square of evenly random codes at a scale of 1. */
#define E2M1_SIZE 2.93
#define E4M3_SIZE 99.7

/* The formats with an f16 scale d. Where an offset m follows it, m = offset_ratio * d centres the
 * weights on zero. */
static const struct layout {
    uint32_t scale_at;
    double code_size, offset_ratio;
} LAYOUTS[VKMOE_FORMAT_COUNT] = {
    [VKMOE_FORMAT_Q4_0] = {0, 4.64, 0},   [VKMOE_FORMAT_Q4_1] = {0, 4.61, -7.5},
    [VKMOE_FORMAT_Q5_0] = {0, 9.25, 0},   [VKMOE_FORMAT_Q5_1] = {0, 9.23, -15.5},
    [VKMOE_FORMAT_Q8_0] = {0, 73.9, 0},   [VKMOE_FORMAT_IQ4_NL] = {0, 67.4, 0},
    [VKMOE_FORMAT_IQ4_XS] = {0, 1246, 0}, [VKMOE_FORMAT_Q2_K] = {80, 13.9, 1.5},
    [VKMOE_FORMAT_Q3_K] = {108, 43.3, 0}, [VKMOE_FORMAT_Q4_K] = {0, 258, 7.5},
    [VKMOE_FORMAT_Q5_K] = {0, 527, 15.5}, [VKMOE_FORMAT_Q6_K] = {208, 1366, 0},
};

/* SplitMix64: Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014. */
uint64_t vkmoe_random_next(vkmoe_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

vkmoe_random vkmoe_random_start(uint64_t seed, uint32_t stream) {
    vkmoe_random random = {seed};
    random.state = vkmoe_random_next(&random) + stream;
    random.state = vkmoe_random_next(&random);
    return random;
}

/* The sum of four even draws of 16 bits, brought to mean 0 and variance 1. */
static double bell(vkmoe_random *random) {
    const uint64_t bits = vkmoe_random_next(random), halves = 0x0000ffff0000ffffU;
    const uint64_t pairs = (bits & halves) + (bits >> 16 & halves);
    return ((int32_t)((pairs + (pairs >> 32)) & 0x3ffff) - 2 * 0xffff) * (1 / 37837.227);
}

/* Even over a range of 3 to 1, with a root mean square of 1. */
static double spread(vkmoe_random *random) {
    return (double)((int32_t)(vkmoe_random_next(random) >> 48) + 32768) * (1 / 68212.0);
}

void vkmoe_values_generate(uint64_t seed, float *values, size_t count) {
    vkmoe_random random = vkmoe_random_start(seed, UINT32_MAX);
    for (size_t i = 0; i < count; i++) values[i] = (float)bell(&random);
}

static double limit(double value, double largest) {
    return value > largest ? largest : value < -largest ? -largest : value;
}

static void store(uint8_t *bytes, uint32_t bits, size_t count) {
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)(bits >> 8 * i);
}

static uint32_t to_f32(double value) { return vkmoe_float_to_bits((float)limit(value, FLT_MAX)); }

/* Saturates at both ends, so that no scale is infinite or zero. */
static uint32_t to_f16(double value) {
    const uint32_t bits = vkmoe_float_to_bits((float)limit(value, 65504));
    const uint32_t sign = bits >> 31 << 15, magnitude = bits & 0x7fffffff;
    if (magnitude >= 113U << 23) return sign | (magnitude - (112U << 23) + 0x1000) >> 13;
    const uint32_t half_steps = (uint32_t)(vkmoe_float_from_bits(magnitude) * 0x1p25F);
    return sign | (half_steps ? (half_steps + 1) / 2 : 1);
}

/* The nearest power of two whose products with E2M1 are normal floats. */
static uint8_t to_e8m0(double value) {
    const uint32_t exponent = to_f32(value * 1.4) >> 23;
    return (uint8_t)(exponent < 2 ? 2 : exponent > 252 ? 252 : exponent);
}

static void fill_plain(vkmoe_random *random, vkmoe_format format, double size, size_t count,
                       uint8_t *bytes) {
    for (size_t i = 0; i < count; i++) {
        const double value = size * bell(random);
        if (format == VKMOE_FORMAT_F32) store(bytes + 4 * i, to_f32(value), 4);
        else
            store(bytes + 2 * i, format == VKMOE_FORMAT_F16 ? to_f16(value) : to_f32(value) >> 16,
                  2);
    }
}

static void fill_bytes(vkmoe_random *random, size_t count, uint8_t *bytes) {
    size_t at = 0;
    for (; at + 4 <= count; at += 4) store(bytes + at, (uint32_t)vkmoe_random_next(random), 4);
    store(bytes + at, (uint32_t)vkmoe_random_next(random), count - at);
}

static void set_f16_scales(vkmoe_random *random, const struct layout *layout, double size,
                           uint8_t *block) {
    const double sign = vkmoe_random_next(random) & 1 ? -1 : 1;
    /* The limit leaves room for the offset. */
    const double scale = limit(sign * size / layout->code_size * spread(random),
                               layout->offset_ratio != 0 ? 2048 : 65504);
    uint8_t *field = block + layout->scale_at;
    store(field, to_f16(scale), 2);
    if (layout->offset_ratio == 0) return;
    const double offset = vkmoe_load_f16(field) * layout->offset_ratio;
    store(field + 2, to_f16(offset * (1 + bell(random) / 16)), 2);
}

void vkmoe_random_blocks(vkmoe_random *random, vkmoe_format format, double size, size_t blocks,
                         uint8_t *bytes) {
    if (vkmoe_format_is_plain(format)) {
        fill_plain(random, format, size, blocks, bytes);
        return;
    }
    const size_t block_bytes = vkmoe_format_describe(format)->block_bytes;
    fill_bytes(random, blocks * block_bytes, bytes);
    if (format == VKMOE_FORMAT_FP8) {
        /* The two NaN codes become zeros. */
        for (size_t i = 0; i < blocks; i++) bytes[i] &= (bytes[i] & 0x7f) == 0x7f ? 0x80 : 0xff;
    } else if (format == VKMOE_FORMAT_MXFP4) {
        for (size_t i = 0; i < blocks; i++)
            vkmoe_random_scales(random, format, size, 1, bytes + i * block_bytes);
    } else if (format != VKMOE_FORMAT_FP4) {
        for (size_t i = 0; i < blocks; i++)
            set_f16_scales(random, &LAYOUTS[format], size, bytes + i * block_bytes);
    }
}

void vkmoe_random_scales(vkmoe_random *random, vkmoe_format format, double size, size_t count,
                         uint8_t *bytes) {
    for (size_t i = 0; i < count; i++) {
        const double varied = size * spread(random);
        if (format == VKMOE_FORMAT_FP8) store(bytes + 4 * i, to_f32(varied / E4M3_SIZE), 4);
        else bytes[i] = to_e8m0(varied / E2M1_SIZE);
    }
}
