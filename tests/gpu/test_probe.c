/* What a context makes of the probe's answer. */
#include "gpu/context.h"
#include "support/suite.h"

#include <string.h>

enum { M = 16, N = 8, K = 16, LANES = 32, HELD = 4 };

static vkmoe_context context;
static vkmoe_probe_answer answer;

static void multiply(uint32_t m, uint32_t n, uint32_t depth) {
    for (uint32_t i = 0; i < m * n; i++) {
        uint32_t sum = 0;
        for (uint32_t k = 0; k < depth; k++)
            sum += VKMOE_PROBE_A(i / n * depth + k) * VKMOE_PROBE_B(i % n * depth + k);
        answer.assigned[i] = answer.loaded[i] = 0x1p-24F * (float)sum;
    }
}

/* The right answer of an NVIDIA GPU. */
static void set_up(void) {
    context = (vkmoe_context){.capabilities = {.float16 = true,
                                               .packs_float16 = true,
                                               .matrix = {.m = M, .n = N, .k = K, .lanes = LANES}}};
    answer = (vkmoe_probe_answer){.held_count = HELD};
    multiply(M, N, K);
    for (uint32_t lane = 0; lane < LANES; lane++)
        for (uint32_t i = 0; i < HELD; i++)
            answer.held[lane * VKMOE_PROBE_HELD + i] =
                lane / 4 * K + lane % 4 * 2 + i / 2 * 8 + i % 2;
}

static vkmoe_kernel_report accept(void) {
    vkmoe_probe_accept(&context, &answer);
    return vkmoe_context_get_kernels(&context);
}

START_TEST(a_right_answer_turns_registers_on) {
    const vkmoe_kernel_report report = accept();
    ck_assert_str_eq(report.many_tokens, "matrix-registers");
    ck_assert_ptr_null(report.why_no_registers);
    const vkmoe_lane_map expected = {
        .row_lanes = 4, .row_shift = 2, .piece_shift = 0, .k_order = {0xba329810, 0xfe76dc54}};
    ck_assert_mem_eq(&context.capabilities.matrix.map, &expected, sizeof expected);
}
END_TEST

START_TEST(a_wrong_product_turns_matrices_off) {
    answer.loaded[M * N - 1] = _i ? 0 : answer.loaded[M * N - 1] + 0x1p-24F;
    const vkmoe_kernel_report report = accept();
    ck_assert_str_eq(report.many_tokens, "tiles-f16");
    ck_assert_ptr_nonnull(strstr(report.why_no_matrix, "known product"));
}
END_TEST

START_TEST(a_doubt_keeps_the_shared_kernel) {
    uint32_t *last = &answer.held[(LANES - 1) * VKMOE_PROBE_HELD];
    switch (_i) {
    case 0: answer.assigned[5] *= 2; break;
    case 1: last[3] -= K; break;      /* from another row */
    case 2: last[0] = last[2]; break; /* unlike the lanes of other rows */
    case 3: last[0] = UINT32_MAX; break;
    case 4: answer.held_count = 0; break;
    case 5: answer.held_count = 1000; break;
    default: context.capabilities.lean = true;
    }
    const vkmoe_kernel_report report = accept();
    ck_assert_str_eq(report.many_tokens, "matrix-shared");
    ck_assert_ptr_nonnull(report.why_no_registers);
}
END_TEST

/* A GPU that flushes f16 subnormals in this instruction gives 0. */
START_TEST(pair_dots_wait_for_a_right_answer) {
    vkmoe_capabilities *device = &context.capabilities;
    device->matrix = (vkmoe_matrix_units){0}, device->offers_pair_dots = true;
    ck_assert_str_eq(vkmoe_context_get_kernels(&context).many_tokens, "tiles-f16");
    multiply(16, 16, 8);
    if (_i) answer.loaded[255] = 0;
    ck_assert_str_eq(accept().many_tokens, _i ? "tiles-f16" : "tiles-dot");
}
END_TEST

START_TEST(byte_matrices_wait_for_a_right_answer) {
    vkmoe_capabilities *device = &context.capabilities;
    device->int8 = device->prefers_byte_matrices = true, device->matrix.byte_k = 32;
    for (uint32_t i = 0; i < M * N; i++) {
        int32_t sum = 1;
        for (uint32_t k = 0; k < VKMOE_PIECE; k++)
            sum += (int8_t)VKMOE_PROBE_BYTE(i / N * VKMOE_PIECE + k, 0U) *
                   (int8_t)VKMOE_PROBE_BYTE(i % N * VKMOE_PIECE + k, 1U);
        answer.scaled[i] =
            (float)((double)sum * VKMOE_PROBE_SCALE(i / N, 0U) * VKMOE_PROBE_SCALE(i % N, 1U));
    }
    if (_i) answer.scaled[M * N - 1] = answer.scaled[0];
    ck_assert_str_eq(accept().many_tokens, _i ? "matrix-registers" : "matrix-int8");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("probe");
    TCase *tests = tcase_create("probe");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_right_answer_turns_registers_on);
    tcase_add_loop_test(tests, a_wrong_product_turns_matrices_off, 0, 2);
    tcase_add_loop_test(tests, a_doubt_keeps_the_shared_kernel, 0, 7);
    tcase_add_loop_test(tests, pair_dots_wait_for_a_right_answer, 0, 2);
    tcase_add_loop_test(tests, byte_matrices_wait_for_a_right_answer, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
