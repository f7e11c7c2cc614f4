/* What only a caller in C meets: the callback, the arguments, and the exact doubling of weights. */
#include "checkpoint/fixture.h"
#include "lab/segment/convert.h"
#include "model/formats.h"

#include <math.h>
#include <vkmoe/segment.h>

static vkmoe_segment_result result;
static struct {
    uint32_t calls, cancel_at;
    uint64_t done_bytes, total_bytes;
} seen;

static bool watch(void *user, uint64_t done_bytes, uint64_t total_bytes) {
    ck_assert_ptr_eq(user, &seen);
    ck_assert(seen.done_bytes <= done_bytes && done_bytes <= total_bytes);
    ck_assert_int_eq(vkmoe_platform_classify("out"), VKMOE_PATH_ABSENT);
    seen.done_bytes = done_bytes, seen.total_bytes = total_bytes;
    return ++seen.calls != seen.cancel_at;
}

static vkmoe_status segment(uint32_t cancel_at) {
    const vkmoe_segment_params params = {
        .output = "out", .factor = 2, .progress = watch, .user = &seen};
    memset(&seen, 0, sizeof seen);
    seen.cancel_at = cancel_at;
    return vkmoe_checkpoint_segment(checkpoint, &params, &result, &error);
}

static void open_shards(void) {
    write_config("qwen3_moe", "'norm_topk_prob': true");
    set_prefix("model.layers.0.mlp.");
    ADD("gate.weight", F32, EXPERTS, HIDDEN);
    add_experts("experts.%u.gate_proj.weight", "experts.%u.up_proj.weight",
                "experts.%u.down_proj.weight", F32);
    write_shards(3);
    ASSERT_OK(open_model(MODEL, NULL));
}

START_TEST(cancelling_at_any_call_leaves_nothing) {
    open_shards();
    uint32_t cancel_at = 1;
    for (; segment(cancel_at) != VKMOE_OK; cancel_at++) {
        ck_assert_uint_eq(seen.calls, cancel_at);
        ck_assert_ptr_nonnull(strstr(error.message, "cancelled"));
        ck_assert_int_eq(vkmoe_platform_classify("out"), VKMOE_PATH_ABSENT);
        ck_assert_int_eq(vkmoe_platform_classify("out.0.tmp"), VKMOE_PATH_ABSENT);
    }
    ck_assert_uint_gt(cancel_at, 3);
    ck_assert_uint_eq(seen.done_bytes, result.tensor_bytes);
    ck_assert_uint_eq(seen.total_bytes, result.tensor_bytes);
    ASSERT_OK(load_model("out"));
    ck_assert_uint_eq(weights->description.experts, 2 * EXPERTS);
}

START_TEST(bad_arguments_are_refused) {
    open_shards();
    const vkmoe_extension unknown = {.type = 0x7fffffff};
    const vkmoe_segment_params all[] = {{.factor = 2},
                                        {.output = "", .factor = 2},
                                        {.output = "out"},
                                        {.output = "out", .factor = 1},
                                        {.output = "out", .factor = UINT32_MAX},
                                        {.output = "out", .factor = 2, .next = &unknown}};
    for (size_t i = 0; i < VKMOE_COUNT(all); i++)
        ck_assert_int_ne(vkmoe_checkpoint_segment(checkpoint, &all[i], &result, NULL), VKMOE_OK);
    ck_assert_int_eq(vkmoe_checkpoint_segment(NULL, all, &result, NULL), VKMOE_ERROR_ARGUMENT);
    ck_assert_int_eq(vkmoe_platform_classify("out"), VKMOE_PATH_ABSENT);
}

/* Random bits, so subnormal scales too. A block either overflows, or is exactly four times itself.
 */
START_TEST(every_format_is_multiplied_exactly) {
    const vkmoe_tensor source = {.type = {"", VKMOE_ELEMENT_WEIGHTS, .format = (vkmoe_format)_i}};
    const vkmoe_converter times_4 = vkmoe_converter_make(VKMOE_CONVERT_EXPONENTS, 4, &source);
    uint32_t state = 1, exact = 0, overflowed = 0;
    while (exact + overflowed < 2000) {
        uint8_t in[256], out[256];
        float before[256], after[256];
        for (size_t i = 0; i < times_4.in_bytes; i++)
            in[i] = (state = state * 1664525 + 1013904223) >> 24;
        const bool fits = vkmoe_converter_run(&times_4, in, 1, out);
        exact += fits, overflowed += !fits;
        vkmoe_blocks_decode(source.type.format, in, 1, before);
        vkmoe_blocks_decode(source.type.format, out, 1, after);
        for (uint32_t i = 0; fits && i < vkmoe_format_describe(source.type.format)->block_weights;
             i++)
            if (isfinite(4 * before[i]) && after[i] != 4 * before[i])
                ck_abort_msg("%g became %g", before[i], after[i]);
    }
    ck_assert(exact > 1500 && overflowed > 0);
}

START_TEST(only_formats_with_scales_apart_have_unknown_exponents) {
    for (vkmoe_format format = 0; format < VKMOE_FORMAT_COUNT; format++) {
        const vkmoe_tensor_type type = {.element = VKMOE_ELEMENT_WEIGHTS, .format = format};
        ck_assert(vkmoe_exponents_are_known(&type) == !vkmoe_format_has_scales(format));
    }
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("segment", &tests);
    tcase_add_test(tests, cancelling_at_any_call_leaves_nothing);
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_loop_test(tests, every_format_is_multiplied_exactly, VKMOE_FORMAT_F16,
                        VKMOE_FORMAT_FP8);
    tcase_add_loop_test(tests, every_format_is_multiplied_exactly, VKMOE_FORMAT_MXFP4,
                        VKMOE_FORMAT_COUNT);
    tcase_add_test(tests, only_formats_with_scales_apart_have_unknown_exponents);
    return suite;
}
