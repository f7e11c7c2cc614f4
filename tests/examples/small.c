/* Runs the two small examples under validation, and holds what they print to the reference. */
#include "pixels/scene.h"
#include "support/suite.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <vkmoe/vkmoe.h>

/* For its weights and its input. */
#define main record_main
#include "record.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

static char printed[4096];

/* Returns the exit code. The validation layer's messages land in `printed` too. */
static int run(const char *program, const char *arguments) {
    char command[4096];
    snprintf(command, sizeof command, "'%s' %s 2>&1", program, arguments);
    FILE *pipe = popen(command, "r");
    ck_assert_ptr_nonnull(pipe);
    printed[fread(printed, 1, sizeof printed - 1, pipe)] = 0;
    const int status = pclose(pipe);
    ck_assert_msg(WIFEXITED(status), "%s crashed: %s", command, printed);
    return WEXITSTATUS(status);
}

/* Both examples print a line for each token, with its first and last value. */
static void assert_lines(const char *format, const vkmoe_weights *layer, vkmoe_batch batch) {
    static float output[TOKENS * VKMOE_MAX_SIZE];
    const uint32_t hidden = layer->description.hidden;
    batch.tokens = TOKENS;
    batch.output = output;
    ASSERT_OK(vkmoe_reference_run(layer, &batch, &error));
    const char *line = strstr(printed, "token 0");
    ck_assert_msg(line && !strstr(printed, "Validation"), "%s", printed);
    for (int t = 0; t < TOKENS; t++) {
        const float *wanted = output + t * hidden;
        double norm = 0;
        for (uint32_t i = 0; i < hidden; i++) norm = hypot(norm, wanted[i]);
        int token, length;
        float first, last;
        ck_assert_msg(sscanf(line, format, &token, &first, &last, &length) == 3, "%s", printed);
        ck_assert_int_eq(token, t);
        ck_assert_double_eq_tol(first, wanted[0], VKMOE_TOLERANCE * norm);
        ck_assert_double_eq_tol(last, wanted[hidden - 1], VKMOE_TOLERANCE * norm);
        line += length;
    }
    ck_assert_str_eq(line, "");
}

START_TEST(record_prints_the_layer) {
    ck_assert_msg(run(RECORD_PROGRAM, "") == 0, "%s", printed);
    assert_lines("token %d: %f %f %n", &weights, (vkmoe_batch){.input = *input});
}
END_TEST

static const char *const MODELS[] = {CASES "/qwen2-moe/model", CASES "/deepseek-v4-fp4-hash/model"};

START_TEST(runtime_prints_the_layer) {
    char arguments[2048];
    snprintf(arguments, sizeof arguments, "'%s' 0", MODELS[_i]);
    ck_assert_msg(run(RUNTIME_PROGRAM, arguments) == 0, "%s", printed);
    static float values[TOKENS * VKMOE_MAX_SIZE];
    const int32_t ids[TOKENS] = {0, 1, 2};
    vkmoe_checkpoint *checkpoint;
    const vkmoe_weights *layer;
    ASSERT_OK(vkmoe_checkpoint_open(MODELS[_i], NULL, &checkpoint, &error));
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, 0, &layer, &error));
    vkmoe_values_generate(1, values, TOKENS * layer->description.hidden);
    assert_lines("token %d: %f ... %f %n", layer, (vkmoe_batch){.input = values, .token_ids = ids});
    vkmoe_checkpoint_close(checkpoint);
}
END_TEST

START_TEST(runtime_says_what_is_wrong) {
    ck_assert_int_eq(run(RUNTIME_PROGRAM, ""), 1);
    ck_assert_ptr_nonnull(strstr(printed, "usage"));
    ck_assert_int_eq(run(RUNTIME_PROGRAM, "no-such-model 0"), 1);
    ck_assert_ptr_nonnull(strstr(printed, "no-such-model"));
}
END_TEST

START_TEST(fragments_beyond_an_odd_window_read_tokens_that_exist) {
    enum { COLUMNS = 151, ROWS = 147 };
    ck_assert_int_eq(scene_token(COLUMNS + 3, 2, COLUMNS, ROWS), 2 * COLUMNS + 3);
    for (int x = 0; x < 2 * COLUMNS; x++)
        ck_assert_int_lt(scene_token(x, ROWS, COLUMNS, ROWS), COLUMNS * ROWS);
}
END_TEST

Suite *test_suite(void) {
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
    setenv("VK_LAYER_VALIDATE_SYNC", "1", 1);
    Suite *suite = suite_create("examples");
    TCase *small = tcase_create("small");
    tcase_set_timeout(small, 120);
    tcase_add_test(small, record_prints_the_layer);
    tcase_add_loop_test(small, runtime_prints_the_layer, 0, sizeof MODELS / sizeof *MODELS);
    tcase_add_test(small, runtime_says_what_is_wrong);
    tcase_add_test(small, fragments_beyond_an_odd_window_read_tokens_that_exist);
    suite_add_tcase(suite, small);
    return suite;
}
