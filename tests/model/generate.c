/* Generated weights have the promised sizes, and the same bits everywhere. */
#include "layers.h"
#include "model/view.h"

enum { SIZE = 512 };

static vkmoe_error error;

typedef struct moments {
    double mean, size;
} moments;

static moments measure(const vkmoe_matrix *matrix) {
    static float values[1 << 16];
    double sum = 0, squares = 0;
    for (uint32_t row = 0; row < matrix->rows; row++) {
        vkmoe_matrix_decode_row(matrix, row, values);
        for (size_t i = 0; i < matrix->columns; i++)
            sum += values[i], squares += (double)values[i] * values[i];
    }
    const double count = (double)matrix->rows * matrix->columns;
    return (moments){sum / count, sqrt(squares / count)};
}

static void expect_gain(const vkmoe_matrix *matrix, double gain) {
    const moments found = measure(matrix);
    ck_assert_double_eq_tol(found.size * sqrt(matrix->columns) / gain, 1, 0.2);
    ck_assert_double_eq_tol(found.mean / found.size, 0, 0.05);
}

START_TEST(gains_set_the_size) {
    const vkmoe_description layer = grouped_layer((vkmoe_format)_i, SIZE);
    vkmoe_weights *weights = generate_layer(
        &layer, (vkmoe_generate_params){.router_gain = 3, .up_gain = 40, .down_gain = 0.02F});
    expect_gain(&weights->router, 3);
    expect_gain(&weights->experts[15].gate, 1);
    expect_gain(&weights->experts[15].up, 40);
    expect_gain(&weights->shared.down, 0.02);
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(extreme_gains_are_met_or_saturate) {
    const vkmoe_description layer = grouped_layer((vkmoe_format)_i, SIZE);
    vkmoe_weights *weights =
        generate_layer(&layer, (vkmoe_generate_params){.gate_gain = 1e-9F, .up_gain = 1e12F});
    const vkmoe_expert *expert = weights->experts;
    ck_assert(measure(&expert->gate).size > 0 && isfinite(measure(&expert->up).size));
    if (_i != VKMOE_FORMAT_F16 && _i <= VKMOE_FORMAT_MXFP4) {
        expect_gain(&expert->gate, 1e-9);
        expect_gain(&expert->up, 1e12);
    }
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(all_matrices_differ) {
    const vkmoe_description layer = grouped_layer((vkmoe_format)_i, 256);
    vkmoe_weights *weights = generate_layer(&layer, (vkmoe_generate_params){0});
    const vkmoe_matrix *seen[3 * 17];
    size_t count = 0;
    for (size_t e = 0; e < 17; e++) {
        const vkmoe_expert *expert = e < 16 ? &weights->experts[e] : &weights->shared;
        seen[count++] = &expert->gate, seen[count++] = &expert->up, seen[count++] = &expert->down;
    }
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < a; b++) ck_assert_mem_ne(seen[a]->data, seen[b]->data, 16);
    vkmoe_weights_destroy(weights);
}
END_TEST

static uint32_t hash_bytes(uint32_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619;
    return hash;
}

/* Results measured on different machines compare only while this holds. */
START_TEST(a_seed_fixes_the_bits) {
    float values[100];
    vkmoe_values_generate(5, values, 100);
    uint32_t hash = hash_bytes(0, values, sizeof values);
    for (int format = 0; format < VKMOE_FORMAT_COUNT; format++) {
        const vkmoe_description layer = grouped_layer((vkmoe_format)format, 256);
        vkmoe_weights *weights =
            generate_layer(&layer, (vkmoe_generate_params){.seed = 5, .up_gain = 0.3F});
        const vkmoe_matrix *up = &weights->experts[3].up;
        hash = hash_bytes(hash, up->data, 256 * vkmoe_row_bytes(up->format, 256));
        if (up->scales.data) hash = hash_bytes(hash, up->scales.data, 16);
        vkmoe_weights_destroy(weights);
    }
    ck_assert_uint_eq(hash, 680862147U);
}
END_TEST

START_TEST(values_are_standard_and_extend) {
    static float values[1 << 16];
    float start[3], other[3];
    vkmoe_values_generate(1, values, VKMOE_COUNT(values));
    vkmoe_values_generate(1, start, 3);
    vkmoe_values_generate(2, other, 3);
    ck_assert_mem_eq(start, values, sizeof start);
    ck_assert_mem_ne(other, values, sizeof other);
    const vkmoe_matrix vector = float_matrix(values, 1, VKMOE_COUNT(values));
    ck_assert_double_eq_tol(measure(&vector).size, 1, 0.01);
    ck_assert_double_eq_tol(measure(&vector).mean, 0, 0.01);
}
END_TEST

START_TEST(a_lone_router_spreads_tokens_evenly) {
    enum { TOKENS = 4096, EXPERTS = 256, TOP_K = 8, MEAN = TOKENS * TOP_K / EXPERTS };
    vkmoe_description layer = grouped_layer(VKMOE_FORMAT_Q4_K, 1024);
    layer.experts = EXPERTS, layer.top_k = TOP_K, layer.groups = 8, layer.groups_kept = 4;
    vkmoe_weights *weights = generate_layer(&layer, (vkmoe_generate_params){.router_only = true});
    ck_assert(!weights->experts[0].gate.data && !weights->shared.gate.data);
    test_batch made = random_batch(&layer, TOKENS, VKMOE_FORWARD_ROUTE_ONLY);
    ASSERT_OK(vkmoe_reference_run(weights, &made.batch, &error));
    uint32_t loads[EXPERTS] = {0};
    for (size_t i = 0; i < TOKENS * TOP_K; i++) loads[made.batch.expert_ids[i]]++;
    for (size_t e = 0; e < EXPERTS; e++) ck_assert_double_eq_tol(loads[e], MEAN, 0.6 * MEAN);
    free_batch(&made);
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(bad_requests_are_refused) {
    vkmoe_description layer = grouped_layer(VKMOE_FORMAT_F32, 4);
    vkmoe_weights *weights;
    const vkmoe_generate_params params = {.down_gain = -1};
    ASSERT_REFUSED(vkmoe_weights_generate(&layer, &params, &weights, &error), VKMOE_ERROR_ARGUMENT,
                   "down_gain is -1");
    layer.top_k = 0;
    ASSERT_REFUSED(vkmoe_weights_generate(&layer, NULL, &weights, &error), VKMOE_ERROR_ARGUMENT,
                   "top_k");
    ck_assert_ptr_null(weights);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("generate", &tests);
    tcase_add_loop_test(tests, gains_set_the_size, 0, VKMOE_FORMAT_COUNT);
    tcase_add_loop_test(tests, extreme_gains_are_met_or_saturate, 0, VKMOE_FORMAT_COUNT);
    tcase_add_loop_test(tests, all_matrices_differ, 0, VKMOE_FORMAT_COUNT);
    tcase_add_test(tests, a_seed_fixes_the_bits);
    tcase_add_test(tests, values_are_standard_and_extend);
    tcase_add_test(tests, a_lone_router_spreads_tokens_evenly);
    tcase_add_test(tests, bad_requests_are_refused);
    return suite;
}
