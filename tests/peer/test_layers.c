/* ggml as bench's engine, on narrow layers with the rules of the named shapes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"
#include "common/batch.h"
#include "common/shapes.h"
#include "support/suite.h"

enum { HIDDEN = 64, EXPERTS = 16, FEW = 1, MOST_FOR_MATVEC = 8, MANY = 12 };

static const char *const FAMILIES[] = {"v2-lite",     "v2",        "v3",          "v4-flash",
                                       "glm-4.5-air", "qwen3-30b", "qwen1.5-moe", "gpt-oss-20b"};

static vkmoe_device *device;
static chain layers;
static void (*spoil)(const tensor *from, void *values);

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(ggml_backend_tensor_get) __real_ggml_backend_tensor_get, __wrap_ggml_backend_tensor_get;

void __wrap_ggml_backend_tensor_get(const tensor *from, void *values, size_t offset, size_t bytes) {
    __real_ggml_backend_tensor_get(from, values, offset, bytes);
    if (spoil) spoil(from, values);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void open_device(void) {
    vkmoe_error error;
    ASSERT_OK(vkmoe_device_open(&(vkmoe_device_params){.unprobed = true}, &device, &error));
    ck_assert_int_eq(engine_open(vkmoe_device_get_info(device)), EXIT_OK);
}

static void close_device(void) {
    chain_unload(&layers);
    engine_close();
    vkmoe_device_close(device);
}

static void use_type(vkmoe_format type) {
    vkmoe_expert_description *kinds[] = {&layers.description.routed, &layers.description.shared};
    for (size_t i = 0; i < VKMOE_COUNT(kinds); i++)
        kinds[i]->gate_format = kinds[i]->up_format = kinds[i]->down_format = type;
}

/* The clamps are lowered until they bite. */
static void use_rules_of(const char *name) {
    uint32_t shape = 0;
    while (strcmp(shape_name(shape), name) != 0) shape++;
    vkmoe_description layer = shape_describe(shape);
    layer.hidden = HIDDEN, layer.experts = EXPERTS, layer.top_k = 3;
    layer.routed.width = HIDDEN, layer.shared.width = layer.shared.width ? HIDDEN : 0;
    if (layer.groups) layer.groups = 4, layer.groups_kept = 2;
    if (layer.routed.clamp > 0) layer.routed.clamp = 0.5F, layer.shared.clamp = 0.7F;
    chain_unload(&layers);
    layers = (chain){.device = device, .description = layer, .name = name, .seed = 7};
    use_type(VKMOE_FORMAT_Q4_0);
    spoil = NULL;
}

static cell check(uint32_t tokens) {
    vkmoe_error error;
    host_batch made;
    cell result = {0};
    ASSERT_OK(batch_generate(&layers.description, tokens, layers.seed, &made, &error));
    ASSERT_OK(chain_load(&layers, 2, &error));
    ASSERT_OK(engine_check(&layers, &made.batch, tokens, &result, &error));
    batch_free(&made);
    ck_assert_msg(result.status == CELL_OK, "%s, %u tokens: %s", layers.name, tokens,
                  result.note.text);
    ck_assert(result.error > 0 && result.error < 2e-2);
    return result;
}

static void expect_no_time(cell_status status, const char *words) {
    cell result = {.tokens = FEW};
    cell_measure(&layers, &result);
    ck_assert_int_eq(result.status, status);
    ck_assert_double_nan(result.median_us);
    ck_assert_msg(strstr(result.note.text, words), "the note is \"%s\"", result.note.text);
}

START_TEST(each_family_agrees_with_the_reference) {
    use_rules_of(FAMILIES[_i / 2]);
    layers.layout = _i % 2;
    ck_assert_str_eq(check(FEW).path, layers.layout ? "merged" : "separate");
    /* On lavapipe, ggml 0.12's matrix kernels get a gated shared expert wrong. */
    const bool faulty = layers.description.shared_gated && !strcmp(ggml_version(), "0.12.0");
    const cell many = check(faulty ? MOST_FOR_MATVEC : MANY);
    ck_assert_int_eq(strstr(many.note.text, "unchecked") != NULL, !strcmp(layers.name, "v2"));
}
END_TEST

START_TEST(a_hash_layer_and_a_single_expert_agree) {
    use_rules_of("v4-flash");
    if (_i) layers.description.top_k = 1;
    else layers.description.hash_rows = 50, layers.description.selection_biased = false;
    check(MANY);
}
END_TEST

START_TEST(types_keep_their_meaning) {
    static const vkmoe_format TYPES[] = {VKMOE_FORMAT_F16, VKMOE_FORMAT_MXFP4, VKMOE_FORMAT_Q4_K};
    use_rules_of("qwen3-30b");
    layers.description.hidden = layers.description.routed.width = 256;
    use_type(TYPES[_i]);
    check(FEW);
}
END_TEST

/* Runs the reference through the chain as bench defines it: a router for each layer's seed. */
static void run_reference_chain(uint32_t length, const vkmoe_batch *in_place) {
    vkmoe_error error;
    for (uint32_t i = 0; i < length; i++) {
        const vkmoe_generate_params params = {.seed = layers.seed * MAX_CHAIN_LAYERS + i,
                                              .router_only = true};
        vkmoe_weights *weights;
        ASSERT_OK(vkmoe_weights_generate(&layers.description, &params, &weights, &error));
        weights->experts = layers.weights->experts, weights->shared = layers.weights->shared;
        ASSERT_OK(vkmoe_reference_run(weights, in_place, &error));
        vkmoe_weights_destroy(weights);
    }
}

START_TEST(every_timed_run_is_the_whole_chain) {
    use_rules_of("v3");
    vkmoe_error error;
    float input[HIDDEN], expected[HIDDEN], output[HIDDEN];
    double seconds[3], distance = 0, change = 0;
    vkmoe_values_generate(1, input, HIDDEN);
    vkmoe_batch batch = {
        .tokens = 1, .flags = VKMOE_FORWARD_RESIDUAL, .input = input, .output = output};
    ASSERT_OK(chain_load(&layers, 2, &error));
    ASSERT_OK(engine_time(layers.layers, 4, &batch, seconds, VKMOE_COUNT(seconds), &error));
    batch.input = batch.output = memcpy(expected, input, sizeof input);
    run_reference_chain(4, &batch);
    for (size_t i = 0; i < HIDDEN; i++) {
        distance = hypot(distance, output[i] - expected[i]);
        change = hypot(change, expected[i] - input[i]);
    }
    ck_assert_double_lt(distance, 5e-2 * change);
}
END_TEST

static void scale_if(bool chosen, const tensor *from, float *values, float factor) {
    for (int64_t i = 0; chosen && i < ggml_nelements(from); i++) values[i] *= factor;
}

static void spoil_output(const tensor *from, void *values) {
    scale_if(from->ne[0] == HIDDEN, from, values, 1.1F);
}

/* A shift changes no softmax, so only the check of the logits can see it. */
static void spoil_logits(const tensor *from, void *values) {
    for (int64_t i = 0; from->ne[0] == EXPERTS && i < EXPERTS; i++) ((float *)values)[i] += 0.25F;
}

static void spoil_weights(const tensor *from, void *values) {
    scale_if(from->ne[0] == 1, from, values, 1.01F);
}

static void spoil_choice(const tensor *from, void *values) {
    if (from->type == GGML_TYPE_I32) *(int32_t *)values ^= 1;
}

START_TEST(a_wrong_result_gets_no_time) {
    static void (*const FAULTS[])(const tensor *, void *) = {spoil_output, spoil_logits,
                                                             spoil_weights, spoil_choice};
    use_rules_of("v2");
    spoil = FAULTS[_i];
    expect_no_time(CELL_FAILED, _i < 2 ? "e-01 (limit 5e-02)" : "1 token misrouted");
}
END_TEST

START_TEST(what_ggml_lacks_is_skipped) {
    use_rules_of("v3");
    layers.description.shared.down_format = VKMOE_FORMAT_FP4;
    expect_no_time(CELL_SKIPPED, "no type fp4");
    layers.layout = 1, layers.description.routed.up_format = VKMOE_FORMAT_Q8_0;
    expect_no_time(CELL_SKIPPED, "cannot be merged");
    use_rules_of("v2");
    layers.description.groups = EXPERTS, layers.description.groups_kept = 4;
    expect_no_time(CELL_SKIPPED, "two experts in each group");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("peer");
    TCase *tests = tcase_create("peer");
    tcase_add_unchecked_fixture(tests, open_device, close_device);
    tcase_add_loop_test(tests, each_family_agrees_with_the_reference, 0, 2 * VKMOE_COUNT(FAMILIES));
    tcase_add_loop_test(tests, a_hash_layer_and_a_single_expert_agree, 0, 2);
    tcase_add_loop_test(tests, types_keep_their_meaning, 0, 3);
    tcase_add_test(tests, every_timed_run_is_the_whole_chain);
    tcase_add_loop_test(tests, a_wrong_result_gets_no_time, 0, 4);
    tcase_add_test(tests, what_ggml_lacks_is_skipped);
    suite_add_tcase(suite, tests);
    return suite;
}
