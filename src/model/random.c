#include "model/random.h"

#include <float.h>
#include <vkmoe/generate.h>

#include "model/formats.h"
#include "model/numbers.h"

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

static void set_f16_scales(vkmoe_random *random, const vkmoe_format_row *row, double size,
                           uint8_t *block) {
    const double sign = vkmoe_random_next(random) & 1 ? -1 : 1;
    /* The limit leaves room for the offset. */
    const double scale =
        limit(sign * size / row->code_size * spread(random), row->offset_ratio != 0 ? 2048 : 65504);
    uint8_t *field = block + row->scale_at;
    store(field, to_f16(scale), 2);
    if (row->offset_ratio == 0) return;
    const double offset = vkmoe_load_f16(field) * row->offset_ratio;
    store(field + 2, to_f16(offset * (1 + bell(random) / 16)), 2);
}

void vkmoe_random_blocks(vkmoe_random *random, vkmoe_format format, double size, size_t blocks,
                         uint8_t *bytes) {
    if (vkmoe_format_is_plain(format)) {
        fill_plain(random, format, size, blocks, bytes);
        return;
    }
    const vkmoe_format_row *row = vkmoe_format_row_of(format);
    const size_t block_bytes = row->info.block_bytes;
    fill_bytes(random, blocks * block_bytes, bytes);
    if (row->traits & VKMOE_CODE_E4M3) {
        /* The two NaN codes become zeros. */
        for (size_t i = 0; i < blocks; i++) bytes[i] &= (bytes[i] & 0x7f) == 0x7f ? 0x80 : 0xff;
    } else if (row->traits & VKMOE_SCALED_E8M0) {
        for (size_t i = 0; i < blocks; i++)
            vkmoe_random_scales(random, format, size, 1, bytes + i * block_bytes + row->scale_at);
    } else if (row->traits & (VKMOE_SCALED_F16 | VKMOE_SCALED_OFFSET)) {
        for (size_t i = 0; i < blocks; i++)
            set_f16_scales(random, row, size, bytes + i * block_bytes);
    }
}

void vkmoe_random_scales(vkmoe_random *random, vkmoe_format format, double size, size_t count,
                         uint8_t *bytes) {
    for (size_t i = 0; i < count; i++) {
        const double scale = size * spread(random) / vkmoe_format_row_of(format)->code_size;
        if (format == VKMOE_FORMAT_FP8) store(bytes + 4 * i, to_f32(scale), 4);
        else bytes[i] = to_e8m0(scale);
    }
}
