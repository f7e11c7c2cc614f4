/* Running a layer on views of F32, F16 and BF16 tokens. */
#include "gpu/rig.h"
#include "model/narrow.h"
#include "model/numbers.h"
#include "runtime/convert.h"

#include <math.h>

enum { TOKENS = 50, HIDDEN = 19, VALUES = TOKENS * HIDDEN };
static const vkmoe_description LAYER = {
    .hidden = HIDDEN, .experts = 4, .top_k = 2, .routed.width = 8};

static float widen(vkmoe_format format, uint16_t code) {
    return (format == VKMOE_FORMAT_F16 ? vkmoe_load_f16 : vkmoe_load_bf16)((const uint8_t *)&code);
}

static uint16_t narrow(vkmoe_format format, float value) {
    uint16_t code;
    vkmoe_values_narrow((const uint8_t *)&value, 1, format, (uint8_t *)&code);
    return code;
}

START_TEST(every_value_and_tie_rounds_to_nearest_even) {
    const vkmoe_format format = _i;
    uint32_t wrong = 0;
    uint16_t code = 0;
    for (float step = 0; isfinite(widen(format, code)); code++) {
        const float value = widen(format, code), next = widen(format, code + 1);
        if (isfinite(next)) step = next - value;
        const float tie = value + step / 2;
        wrong += narrow(format, value) != code || narrow(format, -value) != (code | 0x8000) ||
                 narrow(format, nextafterf(tie, 0)) != code ||
                 narrow(format, tie) != code + (code & 1) ||
                 narrow(format, nextafterf(tie, INFINITY)) != code + 1;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(narrow(format, 3.4e38F), code);
    ck_assert_uint_eq(narrow(format, INFINITY), code);
    ck_assert(isnan(widen(format, narrow(format, vkmoe_float_from_bits(0x7f800001)))));
    ck_assert(isnan(widen(format, narrow(format, vkmoe_float_from_bits(0xffffffff)))));
}
END_TEST

START_TEST(a_view_gives_what_its_floats_give) {
    /* In values: packed, padded rows, every other column, and transposed. */
    static const size_t strides[][2] = {{0, 0}, {HIDDEN + 3, 0}, {0, 2}, {1, TOKENS}};
    const vkmoe_format format = _i % 3, output_format = _i / 4;
    const size_t bytes = vkmoe_format_describe(format)->block_bytes, *stride = strides[_i % 4];
    uint8_t stored[1 + 2 * sizeof(float) * VALUES],
        output[1 + sizeof(float) * VALUES] = {0}, expected[sizeof output] = {0};
    float values[2 * VALUES];
    vkmoe_values_generate(1, values, VKMOE_COUNT(values));
    vkmoe_values_narrow((const uint8_t *)values, VKMOE_COUNT(values), format, stored + 1);
    const vkmoe_matrix view = {stored + 1,        format, TOKENS, HIDDEN, stride[0] * bytes,
                               stride[1] * bytes, {0}};

    trial t = trial_make(&LAYER, NULL, TOKENS);
    for (uint32_t i = 0; i < TOKENS; i++) vkmoe_matrix_decode_row(&view, i, t.input + i * HIDDEN);
    trial_load(&t);
    const VkDeviceSize scratch_bytes = device->scratch_bytes;
    device->scratch_bytes = vkmoe_plan_get_scratch_bytes(t.layer->plan, 20);
    ck_assert_uint_gt(vkmoe_plan_get_chunks(t.layer->plan, TOKENS, device->scratch_bytes), 1);
    trial_check(&t, TOKENS);
    vkmoe_values_narrow((const uint8_t *)t.batch.output, VALUES, output_format, expected + 1);
    ASSERT_OK(vkmoe_layer_run_view(t.layer, &(vkmoe_batch){.tokens = TOKENS}, &view, output + 1,
                                   output_format, &error));
    device->scratch_bytes = scratch_bytes;
    ck_assert_mem_eq(output, expected, sizeof output);
    trial_free(&t);
}
END_TEST

START_TEST(a_wrong_view_is_refused) {
    trial t = trial_make(&LAYER, NULL, 2);
    trial_load(&t);
    vkmoe_batch batch = {.tokens = 2};
    vkmoe_matrix view = {.data = t.input, .rows = 1, .columns = HIDDEN};
#define REFUSED(output, format, words)                                                             \
    ASSERT_REFUSED(vkmoe_layer_run_view(t.layer, &batch, &view, output, format, &error),           \
                   VKMOE_ERROR_ARGUMENT, words)
    REFUSED(t.batch.output, VKMOE_FORMAT_F32, "input is 1 x 19");
    view.rows = 2;
    REFUSED(NULL, VKMOE_FORMAT_F32, "output");
    REFUSED(t.batch.output, VKMOE_FORMAT_Q4_0, "output_format");
    REFUSED(t.batch.output, (vkmoe_format)INT32_MAX, "output_format");
    view.row_stride_bytes = 4;
    REFUSED(t.batch.output, VKMOE_FORMAT_F32, "input.row_stride_bytes");
    view.format = VKMOE_FORMAT_FP8;
    REFUSED(t.batch.output, VKMOE_FORMAT_F32, "input.format is fp8");
    batch.input = t.input;
    REFUSED(t.batch.output, VKMOE_FORMAT_F32, "must be NULL");
    trial_free(&t);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("views");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "views");
    tcase_add_loop_test(tests, every_value_and_tie_rounds_to_nearest_even, VKMOE_FORMAT_F16,
                        VKMOE_FORMAT_BF16 + 1);
    tcase_add_loop_test(tests, a_view_gives_what_its_floats_give, 0, 12);
    tcase_add_test(tests, a_wrong_view_is_refused);
    return suite;
}
