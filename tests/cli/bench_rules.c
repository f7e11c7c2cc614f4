/* bench's timing rules, on a scripted GPU. */
#include <math.h>
#include <string.h>

#include "bench_measure.h"
#include "bench_shapes.h"
#include "scripted_device.h"
#include "support/suite.h"

static vkmoe_device device;
static chain layers;

static void start(void) {
    device =
        (vkmoe_device){.info = {.kind = VKMOE_DEVICE_DISCRETE, .memory_bytes = UINT64_C(80) << 30},
                       .free_copies = 100,
                       .last_token_factor = 1};
    layers = (chain){.device = &device, .description = shape_describe(0), .name = "tiny"};
}

static void finish(void) { chain_unload(&layers); }

static cell measure(uint32_t tokens) {
    cell result = {.tokens = tokens};
    cell_measure(&layers, &result);
    return result;
}

static void expect_no_time(cell_status status, const char *words) {
    const cell result = measure(100);
    ck_assert_int_eq(result.status, status);
    ck_assert_double_nan(result.median_us);
    ck_assert_msg(strstr(result.note.text, words), "the note is \"%s\"", result.note.text);
}

START_TEST(a_warm_chain_gives_the_median) {
    const uint32_t length = _i <= 32 ? 32 : 8;
    const cell result = measure((uint32_t)_i);
    ck_assert_int_eq(result.status, CELL_OK);
    ck_assert_double_eq_tol(result.median_us, 1e6 * SCRIPTED_LAYER_SECONDS, 1e-6);
    ck_assert(result.chain_layers == length && result.samples == 41 && result.weight_copies == 8);
    ck_assert(device.distinct_routers == length && device.rotation == 8);
    ck_assert_uint_eq(device.chain_flags, VKMOE_FORWARD_RESIDUAL);
    ck_assert_str_eq(result.note.text, "");
}
END_TEST

START_TEST(large_layers_get_fewer_copies) {
    layers.description.experts = 64;
    ck_assert_uint_eq(chain_copies_wanted(&layers), 3);
    layers.description.experts = 256;
    ck_assert_uint_eq(chain_copies_wanted(&layers), 2);
}
END_TEST

/* The shortage shows either in the device's size, or only while loading. */
START_TEST(short_memory_is_reported) {
    if (_i) device.free_copies = 3;
    else device.info.memory_bytes = 1 << 30;
    const cell result = measure(1);
    ck_assert(result.status == CELL_OK && result.weight_copies == 3 && device.rotation == 3);
    ck_assert_ptr_nonnull(strstr(result.note.text, "3 of 8"));
}
END_TEST

START_TEST(what_does_not_fit_is_skipped) {
    device.free_copies = 0;
    expect_no_time(CELL_SKIPPED, "out of device memory");
    device.info.memory_bytes = 1 << 27;
    expect_no_time(CELL_SKIPPED, "a layer of 256 MiB does not fit");
}
END_TEST

START_TEST(wrong_results_get_no_time) {
    device.last_token_factor = 1.01F;
    expect_no_time(CELL_FAILED, "worst error 1.0e-02");
    device.last_token_factor = NAN;
    expect_no_time(CELL_FAILED, "not finite");
    device.last_token_factor = 1, device.chain_output = INFINITY;
    expect_no_time(CELL_FAILED, "not finite");
}
END_TEST

START_TEST(shapes_are_valid_and_the_suite_is_fixed) {
    vkmoe_error error;
    line suite = {""};
    for (uint32_t shape = 0; shape_name(shape); shape++) {
        const vkmoe_description layer = shape_describe(shape);
        ASSERT_OK(vkmoe_description_validate(&layer, &error));
        for (vkmoe_format type = 0; type < VKMOE_FORMAT_COUNT; type++)
            if (shape_in_suite(shape, type))
                line_append(&suite, "%s:%s ", shape_name(shape), vkmoe_format_describe(type)->name);
    }
    ck_assert_str_eq(
        suite.text, "v2-lite:f16 v2-lite:q4_0 v3:q4_k v4-flash:mxfp4 qwen3-30b:q4_k mixtral:q8_0 ");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("bench rules");
    TCase *tests = tcase_create("bench rules");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, a_warm_chain_gives_the_median, 32, 34);
    tcase_add_test(tests, large_layers_get_fewer_copies);
    tcase_add_loop_test(tests, short_memory_is_reported, 0, 2);
    tcase_add_test(tests, what_does_not_fit_is_skipped);
    tcase_add_test(tests, wrong_results_get_no_time);
    tcase_add_test(tests, shapes_are_valid_and_the_suite_is_fixed);
    suite_add_tcase(suite, tests);
    return suite;
}
