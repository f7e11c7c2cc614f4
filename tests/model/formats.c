/* Row decoding, against formulas for one weight at a time that share no code with it. */
#include "layers.h"
#include "model/view.h"

static const double E2M1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6};
static const double NL[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                            1,    13,   25,  38,  53,  69,  89,  113};

/* `count` bits, from bit `at` of a little-endian field. */
static int bits(const uint8_t *field, int at, int count) {
    int value = 0;
    for (int i = 0; i < count; i++) value |= (field[(at + i) / 8] >> (at + i) % 8 & 1) << i;
    return value;
}

static double small_float(const uint8_t *field, int exponent_bits, int mantissa_bits) {
    const int exponent = bits(field, mantissa_bits, exponent_bits),
              bias = (1 << (exponent_bits - 1)) - 1;
    const double fraction = ldexp(bits(field, 0, mantissa_bits), -mantissa_bits);
    const double size = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    return bits(field, exponent_bits + mantissa_bits, 1) ? -size : size;
}

static double half(const uint8_t *field) { return small_float(field, 5, 10); }
static int nib(const uint8_t *q, int i) { return bits(q + i % 16, i / 16 * 4, 4); }
static int two(const uint8_t *q, int i) {
    return bits(q + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
}
static int four(const uint8_t *q, int i) {
    return bits(q + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4);
}

static double k_weight(const uint8_t *p, int b, int code) {
    const uint8_t *s = p + 4;
    const int scale =
        b < 4 ? bits(s + b, 0, 6) : bits(s + b + 4, 0, 4) + 16 * bits(s + b - 4, 6, 2);
    const int least =
        b < 4 ? bits(s + b + 4, 0, 6) : bits(s + b + 4, 4, 4) + 16 * bits(s + b, 6, 2);
    return half(p) * scale * code - half(p + 2) * least;
}

static double block_weight(vkmoe_format format, const uint8_t *p, int i) {
    const int b = i / 32, l = i % 32, j = i / 16;
    switch (format) {
    case VKMOE_FORMAT_F32: return small_float(p, 8, 23);
    case VKMOE_FORMAT_F16: return half(p);
    case VKMOE_FORMAT_BF16: return small_float(p, 8, 7);
    case VKMOE_FORMAT_FP8: return small_float(p, 4, 3);
    case VKMOE_FORMAT_FP4: return E2M1[bits(p, 4 * i, 4)];
    case VKMOE_FORMAT_MXFP4: return ldexp(E2M1[nib(p + 1, i)], p[0] - 127);
    case VKMOE_FORMAT_Q4_0: return half(p) * (nib(p + 2, i) - 8);
    case VKMOE_FORMAT_Q4_1: return half(p) * nib(p + 4, i) + half(p + 2);
    case VKMOE_FORMAT_Q5_0: return half(p) * (nib(p + 6, i) + 16 * bits(p + 2, i, 1) - 16);
    case VKMOE_FORMAT_Q5_1: return half(p) * (nib(p + 8, i) + 16 * bits(p + 4, i, 1)) + half(p + 2);
    case VKMOE_FORMAT_Q8_0: return half(p) * (int8_t)p[2 + i];
    case VKMOE_FORMAT_IQ4_NL: return half(p) * NL[nib(p + 2, i)];
    case VKMOE_FORMAT_IQ4_XS:
        return half(p) * (bits(p + 4, 4 * b, 4) + 16 * bits(p + 2, 2 * b, 2) - 32) *
               NL[nib(p + 8 + 16 * b, l)];
    case VKMOE_FORMAT_Q2_K:
        return half(p + 80) * bits(p + j, 0, 4) * two(p + 16, i) - half(p + 82) * bits(p + j, 4, 4);
    case VKMOE_FORMAT_Q3_K:
        return half(p + 108) *
               (bits(p + 96 + j % 8, j / 8 * 4, 4) + 16 * bits(p + 104 + j % 4, j / 4 * 2, 2) -
                32) *
               (two(p + 32, i) + 4 * bits(p + l, b, 1) - 4);
    case VKMOE_FORMAT_Q4_K: return k_weight(p, b, four(p + 16, i));
    case VKMOE_FORMAT_Q5_K: return k_weight(p, b, four(p + 48, i) + 16 * bits(p + 16 + l, b, 1));
    default:
        return half(p + 208) * (int8_t)p[192 + j] *
               (bits(p + i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4) + 16 * two(p + 128, i) - 32);
    }
}

/* The small gain makes f16 scales subnormal. */
START_TEST(every_format_follows_its_formula) {
    enum { SIZE = 512, ROW = 300 };
    const vkmoe_format format = (vkmoe_format)(_i / 2);
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    const vkmoe_description layer = grouped_layer(format, SIZE);
    vkmoe_weights *weights =
        generate_layer(&layer, (vkmoe_generate_params){.up_gain = _i % 2 ? 1e-3F : 10});
    const vkmoe_matrix *matrix = &weights->experts[1].up;
    float values[SIZE];
    vkmoe_matrix_decode_row(matrix, ROW, values);
    for (uint32_t i = 0; i < SIZE; i++) {
        const size_t block = (ROW * SIZE + i) / info->block_weights;
        double expected =
            block_weight(format, (const uint8_t *)matrix->data + block * info->block_bytes,
                         (int)(i % info->block_weights));
        const uint8_t *scales = matrix->scales.data;
        if (format == VKMOE_FORMAT_FP8)
            expected *= small_float(scales + 4 * (ROW / 128 * 4 + i / 128), 8, 23);
        if (format == VKMOE_FORMAT_FP4) expected = ldexp(expected, scales[block] - 127);
        ck_assert_msg(values[i] == (float)expected, "%s weight %u is %g, not %g", info->name, i,
                      values[i], expected);
    }
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(f16_keeps_its_extremes) {
    const uint16_t codes[] = {0x0001, 0x83ff, 0x0400, 0x7bff, 0xfc00, 0x7e00};
    const vkmoe_matrix matrix = {
        .data = codes, .format = VKMOE_FORMAT_F16, .rows = 1, .columns = 6};
    float values[6];
    vkmoe_matrix_decode_row(&matrix, 0, values);
    const float expected[] = {0x1p-24F, -1023 * 0x1p-24F, 0x1p-14F, 65504, -INFINITY};
    ck_assert_mem_eq(values, expected, sizeof expected);
    ck_assert_float_nan(values[5]);
}
END_TEST

START_TEST(fp8_scales_follow_ragged_blocks_of_a_fused_tensor) {
    uint8_t codes[9][35];
    memset(codes, 0x38, sizeof codes); /* 1 */
    codes[8][1] = 0x7e, codes[8][2] = 0x81, codes[8][3] = 0xff;
    const uint8_t scales[3][3] = {{1, 1, 1}, {128, 0, 1}, {126, 130, 1}};
    const vkmoe_matrix matrix = {
        codes, VKMOE_FORMAT_FP8, 9, 34, 35, 0, {scales, VKMOE_SCALE_E8M0, 8, 32, 8, 3}};
    float values[35] = {[34] = -1};
    vkmoe_matrix_decode_row(&matrix, 8, values);
    ck_assert(values[0] == 0.5F && values[1] == 224 && values[2] == -0x1p-10F && isnan(values[3]));
    ck_assert(values[31] == 0.5F && values[32] == 8 && values[33] == 8 && values[34] == -1);
    ck_assert(vkmoe_matrix_scale(&matrix, 7, 31) == 2 &&
              vkmoe_matrix_scale(&matrix, 0, 32) == 0x1p-127F);
}
END_TEST

START_TEST(strides_transpose_and_interleave) {
    const float stored[] = {1, 2, 3, 4, 5, 6};
    vkmoe_matrix matrix = {
        .data = stored, .rows = 3, .columns = 2, .row_stride_bytes = 4, .column_stride_bytes = 12};
    float values[2];
    vkmoe_matrix_decode_row(&matrix, 1, values);
    ck_assert(values[0] == 2 && values[1] == 5);
    matrix.row_stride_bytes = 16, matrix.column_stride_bytes = 0;
    vkmoe_matrix_decode_row(&matrix, 1, values);
    ck_assert(values[0] == 5 && values[1] == 6);
}
END_TEST

START_TEST(only_formats_are_described) {
    ck_assert_str_eq(vkmoe_format_describe(VKMOE_FORMAT_IQ4_XS)->name, "iq4_xs");
    ck_assert_ptr_null(vkmoe_format_describe(VKMOE_FORMAT_COUNT));
    ck_assert_ptr_null(vkmoe_format_describe((vkmoe_format)-1));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("formats", &tests);
    tcase_add_loop_test(tests, every_format_follows_its_formula, 0, 2 * VKMOE_FORMAT_COUNT);
    tcase_add_test(tests, f16_keeps_its_extremes);
    tcase_add_test(tests, fp8_scales_follow_ragged_blocks_of_a_fused_tensor);
    tcase_add_test(tests, strides_transpose_and_interleave);
    tcase_add_test(tests, only_formats_are_described);
    return suite;
}
