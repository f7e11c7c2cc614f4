/* The block layouts are those of ggml, whose field names (d, m, s, h, q) the comments use. */
#include "model/formats.h"

#include "model/numbers.h"

static const float E2M1[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                               -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
static const float NONLINEAR[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};

static int bits(uint32_t field, uint32_t at, uint32_t count) {
    return (int)(field >> at & ((1U << count) - 1));
}

static int signed_byte(uint8_t byte) { return (byte ^ 0x80) - 0x80; }

static void decode_f32(const uint8_t *block, float *value) { *value = vkmoe_load_f32(block); }
static void decode_f16(const uint8_t *block, float *value) { *value = vkmoe_load_f16(block); }
static void decode_bf16(const uint8_t *block, float *value) { *value = vkmoe_load_bf16(block); }
static void decode_fp8(const uint8_t *block, float *value) { *value = vkmoe_load_e4m3(block); }

static void decode_fp4(const uint8_t *block, float *values) {
    for (size_t i = 0; i < 16; i++) {
        values[2 * i] = E2M1[block[i] & 15];
        values[2 * i + 1] = E2M1[block[i] >> 4];
    }
}

/* In GGUF's runs of 32, the low nibbles of 16 bytes come first and the high ones after. */
static void look_up_nibbles(const uint8_t *q, const float *table, float scale,
                            float *restrict values) {
    for (size_t i = 0; i < 16; i++) {
        values[i] = scale * table[q[i] & 15];
        values[i + 16] = scale * table[q[i] >> 4];
    }
}

/* The same order, with a fifth bit for each weight in `high`: scale * (code - zero) + offset. */
static inline void scale_nibbles(const uint8_t *q, uint32_t high, int zero, float scale,
                                 float offset, float *restrict values) {
    for (uint32_t i = 0; i < 16; i++) {
        values[i] = scale * (float)((q[i] & 15) + 16 * bits(high, i, 1) - zero) + offset;
        values[i + 16] = scale * (float)((q[i] >> 4) + 16 * bits(high, i + 16, 1) - zero) + offset;
    }
}

/* e, q[16] */
static void decode_mxfp4(const uint8_t *block, float *values) {
    look_up_nibbles(block + 1, E2M1, vkmoe_load_e8m0(block), values);
}

/* d, q[16] */
static void decode_q4_0(const uint8_t *block, float *values) {
    scale_nibbles(block + 2, 0, 8, vkmoe_load_f16(block), 0, values);
}

/* d, m, q[16] */
static void decode_q4_1(const uint8_t *block, float *values) {
    scale_nibbles(block + 4, 0, 0, vkmoe_load_f16(block), vkmoe_load_f16(block + 2), values);
}

/* d, u32 h, q[16] */
static void decode_q5_0(const uint8_t *block, float *values) {
    scale_nibbles(block + 6, vkmoe_load_u32(block + 2), 16, vkmoe_load_f16(block), 0, values);
}

/* d, m, u32 h, q[16] */
static void decode_q5_1(const uint8_t *block, float *values) {
    scale_nibbles(block + 8, vkmoe_load_u32(block + 4), 0, vkmoe_load_f16(block),
                  vkmoe_load_f16(block + 2), values);
}

/* d, i8 q[32] */
static void decode_q8_0(const uint8_t *block, float *values) {
    const float d = vkmoe_load_f16(block);
    for (size_t i = 0; i < 32; i++) values[i] = d * (float)signed_byte(block[2 + i]);
}

/* d, q[16] */
static void decode_iq4_nl(const uint8_t *block, float *values) {
    look_up_nibbles(block + 2, NONLINEAR, vkmoe_load_f16(block), values);
}

/* d, u16 h, s[4], q[128] */
static void decode_iq4_xs(const uint8_t *block, float *values) {
    const float d = vkmoe_load_f16(block);
    const uint32_t h = vkmoe_load_u16(block + 2);
    for (uint32_t b = 0; b < 8; b++) {
        const int scale = bits(block[4 + b / 2], 4 * (b % 2), 4) + 16 * bits(h, 2 * b, 2) - 32;
        look_up_nibbles(block + 8 + 16 * b, NONLINEAR, d * (float)scale, values + 32 * b);
    }
}

/* Weight l of run j, in a plane of two bits a weight that the K formats read in 16 runs of 16. */
static int two_bits(const uint8_t *plane, size_t j, size_t l) {
    return bits(plane[32 * (j / 8) + 16 * (j % 2) + l], 2 * (j / 2 % 4), 2);
}

/* s[16], q[64], d, m */
static void decode_q2_k(const uint8_t *block, float *values) {
    const float d = vkmoe_load_f16(block + 80), m = vkmoe_load_f16(block + 82);
    for (size_t j = 0; j < 16; j++) {
        const float scale = d * (float)(block[j] & 15), minimum = m * (float)(block[j] >> 4);
        for (size_t l = 0; l < 16; l++)
            values[16 * j + l] = scale * (float)two_bits(block + 16, j, l) - minimum;
    }
}

/* h[32], q[64], s[12], d */
static void decode_q3_k(const uint8_t *block, float *values) {
    const uint8_t *s = block + 96;
    const float d = vkmoe_load_f16(block + 108);
    for (size_t j = 0; j < 16; j++) {
        const int scale = bits(s[j % 8], 4 * (j / 8), 4) + 16 * bits(s[8 + j % 4], 2 * (j / 4), 2);
        for (size_t l = 0; l < 16; l++) {
            const int q = two_bits(block + 32, j, l) + 4 * bits(block[16 * (j % 2) + l], j / 2, 1);
            values[16 * j + l] = d * (float)(scale - 32) * (float)(q - 4);
        }
    }
}

/* Q4_K and Q5_K both start with d, m, s[12]. Only Q5_K has the fifth bits `h`. */
static inline void decode_k_nibbles(const uint8_t *block, const uint8_t *h, const uint8_t *q,
                                    float *restrict values) {
    const float d = vkmoe_load_f16(block), m = vkmoe_load_f16(block + 2);
    const uint8_t *s = block + 4;
    for (size_t b = 0; b < 8; b++) {
        const int scale = b < 4 ? s[b] & 63 : (s[b + 4] & 15) + 16 * (s[b - 4] >> 6);
        const int minimum = b < 4 ? s[b + 4] & 63 : (s[b + 4] >> 4) + 16 * (s[b] >> 6);
        for (size_t l = 0; l < 32; l++) {
            const int code =
                bits(q[32 * (b / 2) + l], 4 * (b % 2), 4) + (h ? 16 * bits(h[l], b, 1) : 0);
            values[32 * b + l] = d * (float)scale * (float)code - m * (float)minimum;
        }
    }
}

static void decode_q4_k(const uint8_t *block, float *values) {
    decode_k_nibbles(block, NULL, block + 16, values);
}

static void decode_q5_k(const uint8_t *block, float *values) {
    decode_k_nibbles(block, block + 16, block + 48, values);
}

/* q[128], h[64], i8 s[16], d */
static void decode_q6_k(const uint8_t *block, float *values) {
    const float d = vkmoe_load_f16(block + 208);
    for (size_t j = 0; j < 16; j++) {
        const float scale = d * (float)signed_byte(block[192 + j]);
        const uint8_t *q = block + 64 * (j / 8) + 16 * (j % 4);
        for (size_t l = 0; l < 16; l++) {
            const int code = bits(q[l], 4 * (j / 4 % 2), 4) + 16 * two_bits(block + 128, j, l);
            values[16 * j + l] = scale * (float)(code - 32);
        }
    }
}

#define WEIGHTS_OF(gguf_type, weights, bytes, ...) (weights)
#define BYTES_OF(gguf_type, weights, bytes, ...) (bytes)

/* A loop for each format, so that its decoder is inlined and vectorised. */
#define DEFINE_RUN(NAME, name, value, coding, block)                                               \
    static void decode_run_##name(const uint8_t *restrict bytes, size_t blocks,                    \
                                  float *restrict values) {                                        \
        for (size_t i = 0; i < blocks; i++)                                                        \
            decode_##name(bytes + i * BYTES_OF block, values + i * WEIGHTS_OF block);              \
    }
VKMOE_FORMATS(DEFINE_RUN)

#define OTHERS_OF(gguf_type, weights, bytes, ...) gguf_type, __VA_ARGS__
#define ROW(NAME, name, value, coding, block)                                                      \
    [value] = {{#name, WEIGHTS_OF block, BYTES_OF block},                                          \
               #NAME,                                                                              \
               OTHERS_OF block,                                                                    \
               VKMOE_TRAITS_OF coding,                                                             \
               decode_run_##name},
static const vkmoe_format_row TABLE[VKMOE_FORMAT_COUNT] = {VKMOE_FORMATS(ROW)};

const vkmoe_format_row *vkmoe_format_row_of(vkmoe_format format) { return &TABLE[format]; }

const vkmoe_format_info *vkmoe_format_describe(vkmoe_format format) {
    return (unsigned)format < VKMOE_FORMAT_COUNT ? &TABLE[format].info : NULL;
}

void vkmoe_blocks_decode(vkmoe_format format, const uint8_t *bytes, size_t blocks, float *values) {
    TABLE[format].decode(bytes, blocks, values);
}
