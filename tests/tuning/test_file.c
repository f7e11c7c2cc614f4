/* The tuning file, and which knobs a layer takes from it. */
#include "gpu/context.h"
#include "gpu/tuning.h"
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>

#define HEAD "vkmoe-tuning 1\ndevice 4098 29772 driver 3 104857607\n"
#define LAYER "layer 2048 1408 64 6 2816 q4_0 features 12"

/* As version 0.2.0 writes it. Every later version must read all of it. */
static const char RELEASED[] =
    HEAD LAYER " up_threads 128 down_threads 1024 select_apart 5 tiling 1 tile_tokens 32 "
               "tile_strips 2 stage_columns 64 few_tokens 12\n"
               "layer 2048 1408 64 6 2816 f16 features 12 tile_tokens 16\n"
               "layer 2048 1408 64 6 2816 q4_0 features 14 tile_tokens 64\n"
               "end\n";

static vkmoe_context context;
static vkmoe_error error;

static void set_up(void) {
    context = (vkmoe_context){.capabilities = {.float16 = true,
                                               .subgroup_size = 32,
                                               .vendor_id = 4098,
                                               .device_id = 29772,
                                               .driver_id = 3,
                                               .driver_version = 104857607}};
}

static void tear_down(void) { vkmoe_tuned_clear(&context); }

static vkmoe_status accept(const char *text) {
    return vkmoe_tuning_accept(&context, text, strlen(text), &error);
}

static void require_printed(const char *wanted) {
    char *text = malloc(VKMOE_MAX_TUNING_BYTES);
    ck_assert_uint_eq(vkmoe_tuned_print(&context, text), strlen(wanted));
    ck_assert_str_eq(text, wanted);
    free(text);
}

START_TEST(a_released_file_opens_whole) {
    ASSERT_OK(accept(RELEASED));
    require_printed(RELEASED);
}
END_TEST

START_TEST(an_editor_changes_nothing) {
    ASSERT_OK(
        accept("\xef\xbb\xbfvkmoe-tuning 1\r\n\r\ndevice\t4098 29772  driver 3 104857607 \r\n" LAYER
               " few_tokens 4\r\nend"));
    require_printed(HEAD LAYER " few_tokens 4\nend\n");
}
END_TEST

START_TEST(each_device_takes_its_own_part) {
#define OTHER_CARD "vkmoe-tuning 1\ndevice 1 2 driver 3 104857607\n" LAYER " few_tokens 8\nend\n"
#define OLD_DRIVER "vkmoe-tuning 1 device 4098 29772 driver 3 1 " LAYER " few_tokens 6 end"
    static const char JOINED[] = OTHER_CARD HEAD LAYER " few_tokens 4\nend\n" OLD_DRIVER;
    char others[sizeof JOINED + 1];
    ASSERT_OK(vkmoe_tuning_split(&context, JOINED, strlen(JOINED), others, &error));
    ck_assert_str_eq(others, OTHER_CARD OLD_DRIVER "\n");
    ASSERT_OK(accept(JOINED));
    require_printed(HEAD LAYER " few_tokens 4\nend\n");
    ASSERT_REFUSED(accept(others), VKMOE_ERROR_FILE, "stale");
}
END_TEST

START_TEST(a_file_that_is_cut_anywhere_is_refused) {
    for (size_t bytes = 0; bytes < strlen(RELEASED) - 1; bytes++) {
        ck_assert_int_eq(vkmoe_tuning_accept(&context, RELEASED, bytes, &error), VKMOE_ERROR_FILE);
        ck_assert_uint_eq(context.tuned.count, 0);
    }
}
END_TEST

static const struct {
    const char *text, *words;
    vkmoe_status status;
} REFUSED[] = {
    {"vkmoe-tuning 2\nanything", "format version 2", VKMOE_ERROR_UNSUPPORTED},
    {"{}", "line 1 has '{}' where vkmoe-tuning", VKMOE_ERROR_FILE},
    {"vkmoe-tuning 1 device 4318 29772 driver 3 104857607 end", "for device 10de:744c",
     VKMOE_ERROR_FILE},
    {"vkmoe-tuning 1 device 4098 29772 driver 3 104857608 end", "stale", VKMOE_ERROR_FILE},
    {HEAD LAYER " up_threads 100\nend", "line 3: up_threads is 100", VKMOE_ERROR_FILE},
    {HEAD LAYER " up_threads 4294967360\nend", "'4294967360' where a number", VKMOE_ERROR_FILE},
    {HEAD LAYER " up_threads 64 up_threads 128\nend", "'up_threads' where a further knob",
     VKMOE_ERROR_FILE},
    {HEAD LAYER " \x1b[2J 1\nend", "'?[2J'", VKMOE_ERROR_FILE},
    {HEAD "layer 1 1 1 1 0 q9 features 0\nend", "'q9' where a weight type", VKMOE_ERROR_FILE},
    {HEAD "end\nend", "line 4 has 'end' where nothing", VKMOE_ERROR_FILE},
};

START_TEST(a_refused_file_leaves_no_tuning) {
    ASSERT_OK(accept(RELEASED));
    ASSERT_REFUSED(accept(REFUSED[_i].text), REFUSED[_i].status, REFUSED[_i].words);
    ck_assert_uint_eq(context.tuned.count, 0);
}
END_TEST

static uint32_t knob_for(uint32_t hidden, uint32_t width, vkmoe_format format, vkmoe_knob knob) {
    const vkmoe_description layer = {.hidden = hidden,
                                     .experts = 64,
                                     .top_k = 6,
                                     .routed = {.width = width, .gate_format = format},
                                     .shared.width = 2 * width};
    uint32_t knobs[VKMOE_KNOB_COUNT];
    ASSERT_OK(vkmoe_knobs_find(&context, &layer, NULL, knobs, &error));
    return knobs[knob];
}

START_TEST(tiles_carry_over_to_like_weights_and_nothing_else_does) {
    ASSERT_OK(accept(RELEASED));
    ck_assert_uint_eq(knob_for(2048, 1408, VKMOE_FORMAT_Q4_0, VKMOE_KNOB_FEW_TOKENS), 12);
    ck_assert_uint_eq(knob_for(4096, 2048, VKMOE_FORMAT_Q4_K, VKMOE_KNOB_FEW_TOKENS), 0);
    ck_assert_uint_eq(knob_for(4096, 2048, VKMOE_FORMAT_Q4_K, VKMOE_KNOB_TILE_TOKENS), 32);
    ck_assert_uint_eq(knob_for(4096, 2048, VKMOE_FORMAT_BF16, VKMOE_KNOB_TILE_TOKENS), 16);
    ck_assert_uint_eq(knob_for(4096, 2048, VKMOE_FORMAT_Q8_0, VKMOE_KNOB_TILE_TOKENS), 0);
    ck_assert_uint_eq(knob_for(64, 64, VKMOE_FORMAT_Q4_0, VKMOE_KNOB_TILE_TOKENS), 0);
    context.capabilities.int8 = true;
    ck_assert_uint_eq(knob_for(2048, 1408, VKMOE_FORMAT_Q4_0, VKMOE_KNOB_TILE_TOKENS), 64);
}
END_TEST

START_TEST(a_full_tuning_forgets_its_earliest_layer) {
    for (uint32_t i = 0; i <= VKMOE_MAX_TUNING_LAYERS + 1; i++) {
        const vkmoe_tuned_layer layer = {.sizes = {i <= VKMOE_MAX_TUNING_LAYERS ? i : 5}};
        ASSERT_OK(vkmoe_tuned_add(&context, &layer, &error));
    }
    char *text = malloc(VKMOE_MAX_TUNING_BYTES);
    vkmoe_tuned_print(&context, text);
    ASSERT_OK(accept(text));
    free(text);
    ck_assert_uint_eq(context.tuned.count, VKMOE_MAX_TUNING_LAYERS);
    ck_assert_uint_eq(context.tuned.layers[0].sizes[0], 1);
    ck_assert_uint_eq(context.tuned.layers[VKMOE_MAX_TUNING_LAYERS - 1].sizes[0], 5);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tuning file");
    TCase *tests = tcase_create("tuning file");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_released_file_opens_whole);
    tcase_add_test(tests, an_editor_changes_nothing);
    tcase_add_test(tests, each_device_takes_its_own_part);
    tcase_add_test(tests, a_file_that_is_cut_anywhere_is_refused);
    tcase_add_loop_test(tests, a_refused_file_leaves_no_tuning, 0, VKMOE_COUNT(REFUSED));
    tcase_add_test(tests, tiles_carry_over_to_like_weights_and_nothing_else_does);
    tcase_add_test(tests, a_full_tuning_forgets_its_earliest_layer);
    suite_add_tcase(suite, tests);
    return suite;
}
