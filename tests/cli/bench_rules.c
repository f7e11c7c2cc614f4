/* bench's timing rules, on a scripted GPU. */
#include <math.h>
#include <string.h>

#include "bench/floor.h"
#include "bench/measure.h"
#include "common/shapes.h"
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
    cell result = {.tokens = tokens, .wants_passes = true};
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
    ck_assert(result.chain_layers == length && result.samples >= 41 && result.weight_copies == 8);
    ck_assert(device.distinct_routers == length && device.rotation == 8);
    ck_assert_uint_eq(device.chain_flags, VKMOE_FORWARD_RESIDUAL);
    ck_assert_double_eq_tol(result.p95_us, 5 * result.median_us, 1e-6);
    ck_assert_double_eq_tol(result.passes_us[VKMOE_PASS_UP], VKMOE_PASS_UP, 1e-6);
    ck_assert(result.settled && result.has_passes);
    ck_assert_str_eq(result.note.text, "");
}
END_TEST

START_TEST(noise_gets_more_samples_and_then_a_flag) {
    device.noise = 0.1;
    const cell mild = measure(1);
    ck_assert(mild.status == CELL_OK && mild.settled);
    device.noise = 3;
    const cell wild = measure(1);
    ck_assert(wild.status == CELL_OK && !wild.settled);
    double seconds = 0;
    for (uint32_t i = 0; i < wild.samples; i++) seconds += 1e-6 * wild.samples_us[i] * 32;
    ck_assert_msg(seconds >= 1 && seconds < 2.5, "sampled for %g s", seconds);
}
END_TEST

START_TEST(a_device_without_timestamps_is_still_timed) {
    device.untimed = true;
    const cell result = measure(1);
    ck_assert(result.status == CELL_OK && !result.has_passes);
    ck_assert_str_eq(result.note.text, "no passes: no clock");
}
END_TEST

/* In F32, an expert has 3 x 256 x 256 x 4 bytes. One token touches 4 and the shared one. */
START_TEST(the_floor_counts_the_experts_that_are_touched) {
    const layer_work one = measure(1).work, many = measure(200).work;
    ck_assert_double_eq(one.bytes, 5 * 786432 + 16 * 512 + 2 * 512);
    ck_assert_double_eq(many.bytes, 17 * 786432 + 16 * 512 + 400 * 512);
    ck_assert_double_eq(many.flops, 200 * 2.0 * (5 * 196608 + 16 * 256));
    const layer_work work = {.bytes = 6, .flops = 40};
    ck_assert_double_eq(floor_seconds(&work, &(vkmoe_ceilings){2, 4, 0, 0}), 10);
    ck_assert_double_eq(floor_seconds(&work, &(vkmoe_ceilings){2, 4, 20, 0}), 3);
}
END_TEST

START_TEST(skew_is_produced_or_skipped) {
    layers.description.hidden = 32, layers.description.experts = 64;
    layers.description.routed.width = layers.description.shared.width = 8;
    device.info.kind = VKMOE_DEVICE_SOFTWARE; /* for a short chain */
    layers.skew = 10;
    ck_assert_double_eq_tol(measure(4000).work.skew, 10, 0.5);
    layers.skew = 17;
    expect_no_time(CELL_SKIPPED, "only 16 times");
    layers.skew = 2, layers.description.hash_rows = 10;
    layers.description.groups = 0, layers.description.selection_biased = false;
    expect_no_time(CELL_SKIPPED, "hash layer");
}
END_TEST

START_TEST(large_layers_get_fewer_copies) {
    layers.description.experts = 64;
    ck_assert_uint_eq(chain_copies_wanted(&layers), 3);
    layers.description.experts = 256;
    ck_assert_uint_eq(chain_copies_wanted(&layers), 2);
}
END_TEST

/* The shortage shows in the device's size, as a failed load, or as experts in host memory. */
START_TEST(short_memory_is_reported) {
    device.spills = _i == 2;
    if (_i) device.free_copies = 3 + device.spills;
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

START_TEST(a_cell_keeps_its_best_layout) {
    const cell slow = {.median_us = 2}, fast = {.median_us = 1},
               wrong = {.status = CELL_FAILED, .median_us = NAN, .note = {"wrong"}},
               absent = {.status = CELL_SKIPPED, .median_us = NAN};
    const cell *const rising[] = {&absent, &wrong, &slow, &fast};
    for (size_t worse = 0; worse < VKMOE_COUNT(rising); worse++)
        for (size_t better = worse + 1; better < VKMOE_COUNT(rising); better++) {
            cell kept = *rising[_i ? worse : better];
            cell_keep_better(&kept, rising[_i ? better : worse]);
            ck_assert_int_eq(kept.status, rising[better]->status);
            ck_assert(kept.status != CELL_OK || kept.median_us == rising[better]->median_us);
            ck_assert_int_eq(strstr(kept.note.text, "wrong") != NULL, worse == 1 || better == 1);
        }
}
END_TEST

START_TEST(shapes_are_valid_and_the_suite_is_fixed) {
    vkmoe_error error;
    line suite = {""};
    for (uint32_t shape = 0; shape_name(shape); shape++) {
        const vkmoe_description layer = shape_describe(shape);
        ASSERT_OK(vkmoe_description_validate(&layer, &error));
        for (const suite_layer *in = SUITE; in < SUITE + SUITE_LAYERS; in++)
            if (!strcmp(in->shape, shape_name(shape)))
                line_append(&suite, "%s:%s ", in->shape, vkmoe_format_describe(in->type)->name);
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
    tcase_add_test(tests, noise_gets_more_samples_and_then_a_flag);
    tcase_add_test(tests, a_device_without_timestamps_is_still_timed);
    tcase_add_test(tests, the_floor_counts_the_experts_that_are_touched);
    tcase_add_test(tests, skew_is_produced_or_skipped);
    tcase_add_test(tests, large_layers_get_fewer_copies);
    tcase_add_loop_test(tests, short_memory_is_reported, 0, 3);
    tcase_add_test(tests, what_does_not_fit_is_skipped);
    tcase_add_test(tests, wrong_results_get_no_time);
    tcase_add_loop_test(tests, a_cell_keeps_its_best_layout, 0, 2);
    tcase_add_test(tests, shapes_are_valid_and_the_suite_is_fixed);
    suite_add_tcase(suite, tests);
    return suite;
}
