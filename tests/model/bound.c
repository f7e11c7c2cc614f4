/* The bound holds for f16's roundings on any layer, and not for bugs. A stand-in for a device runs
 * the reference on rounded or damaged copies of the weights and the tokens. */
#include "layers.h"

enum { TOKENS = 400, SIZE = 256, EXPERTS = 4, TOP_K = 2, HOT_NEURON = 5, VICTIM = 1 };
enum { GATE, UP, DOWN, MATRICES };
enum { F16_BITS = 11, BF16_BITS = 8 };

static vkmoe_error error;
static vkmoe_description layer;
static vkmoe_weights *generated, weights, device_weights;
static vkmoe_expert experts[EXPERTS], device_experts[EXPERTS];
static float values[EXPERTS][MATRICES][SIZE][SIZE], device_values[EXPERTS][MATRICES][SIZE][SIZE];
static float device_input[TOKENS * SIZE], exact[TOKENS * SIZE];
static test_batch made;

static void start(void) {
    layer = (vkmoe_description){.hidden = SIZE,
                                .experts = EXPERTS,
                                .top_k = TOP_K,
                                .routed.width = SIZE,
                                .normalize = true};
}

static void finish(void) {
    free_batch(&made);
    vkmoe_weights_destroy(generated);
}

static vkmoe_expert expert_of(float (*matrices)[SIZE][SIZE]) {
    return (vkmoe_expert){.gate = float_matrix(matrices[GATE][0], SIZE, SIZE),
                          .up = float_matrix(matrices[UP][0], SIZE, SIZE),
                          .down = float_matrix(matrices[DOWN][0], SIZE, SIZE)};
}

/* `gain` is the size of the gate and up products, and one neuron's are `heat` times that. */
static void prepare(float gain, float heat) {
    generated = generate_layer(&layer, (vkmoe_generate_params){.router_gain = 2});
    weights = device_weights = *generated;
    weights.experts = experts, device_weights.experts = device_experts;
    for (uint32_t e = 0; e < EXPERTS; e++) {
        experts[e] = expert_of(values[e]), device_experts[e] = expert_of(device_values[e]);
        for (uint32_t m = 0; m < MATRICES; m++)
            for (uint32_t row = 0; row < SIZE; row++) {
                const float size = m == DOWN ? 1 : row == HOT_NEURON ? gain * heat : gain;
                vkmoe_values_generate((e * MATRICES + m) * SIZE + row + 100, values[e][m][row],
                                      SIZE);
                for (size_t i = 0; i < SIZE; i++) values[e][m][row][i] *= size / sqrtf(SIZE);
            }
    }
    made = random_batch(&layer, TOKENS, 0);
    ASSERT_OK(vkmoe_reference_run(&weights, &made.batch, &error));
    memcpy(exact, made.batch.output, sizeof exact);
    made.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
}

static void round_values(const float *from, float *to, size_t count, int bits) {
    for (size_t i = 0; i < count; i++) {
        int exponent;
        const float mantissa = frexpf(from[i], &exponent);
        to[i] = ldexpf(rintf(ldexpf(mantissa, bits)), exponent - bits);
    }
}

static void round_operands(int bits) {
    round_values(made.input, device_input, VKMOE_COUNT(device_input), bits);
    for (size_t e = 0; e < EXPERTS; e++)
        for (size_t m = 0; m < MATRICES; m++)
            for (size_t row = 0; row < SIZE; row++)
                round_values(values[e][m][row], device_values[e][m][row], SIZE, bits);
}

static vkmoe_verdict run_device(vkmoe_precision precision) {
    vkmoe_batch batch = made.batch;
    batch.input = device_input;
    ASSERT_OK(vkmoe_reference_run(&device_weights, &batch, &error));
    vkmoe_verdict verdict;
    ASSERT_OK(vkmoe_reference_verify_at(&weights, &made.batch, precision, &verdict, &error));
    return verdict;
}

/* The worst token's distance over its norm alone. */
static double plain_error(void) {
    double worst = 0;
    for (size_t token = 0; token < TOKENS; token++) {
        double distance = 0, norm = 0;
        for (size_t i = token * SIZE; i < (token + 1) * SIZE; i++)
            distance = hypot(distance, made.batch.output[i] - exact[i]),
            norm = hypot(norm, exact[i]);
        worst = fmax(worst, distance / norm);
    }
    return worst;
}

/* The rounding must be more than a bound on the norm alone would take, or the case shows nothing.
 * Eight bits are about as coarse as the fast precision's bytes. */
static void expect_rounding_to_pass(bool fast) {
    round_operands(fast ? BF16_BITS : F16_BITS);
    const vkmoe_verdict verdict = run_device(fast ? VKMOE_PRECISION_FAST : VKMOE_PRECISION_DEFAULT);
    ck_assert_msg(verdict.passed, "off by %g", verdict.error);
    ck_assert_double_gt(plain_error(), fast ? VKMOE_FAST_TOLERANCE : VKMOE_TOLERANCE);
}

START_TEST(rounding_passes_with_a_hot_neuron) {
    prepare(1, _i ? 1000 : 30);
    expect_rounding_to_pass(_i == 2);
}
END_TEST

/* Under the smallest clamp, a gate's largest effect is where the activation dips below zero. */
START_TEST(rounding_passes_with_a_clamp_that_is_a_step) {
    static const float CLAMPS[] = {7, 7, 7, 0.01F}, GAINS[] = {1e3F, 1e4F, 1e6F, 1e4F};
    layer.activation = _i % 2 ? VKMOE_ACTIVATION_GPT_OSS : VKMOE_ACTIVATION_SWIGLU;
    layer.routed.clamp = CLAMPS[_i / 2];
    prepare(GAINS[_i / 2], 1);
    expect_rounding_to_pass(false);
}
END_TEST

/* Multiplies some columns of one of the victim's matrices, on the device. */
static void damage(size_t matrix, size_t columns, float factor) {
    for (size_t row = 0; row < SIZE; row++)
        for (size_t i = SIZE - columns; i < SIZE; i++)
            device_values[VICTIM][matrix][row][i] *= factor;
}

/* The victim stays only in tokens that give it less than a twentieth of their weight. */
static void keep_victim_small(void) {
    for (size_t i = 0; i < TOKENS * TOP_K; i++)
        if (made.batch.expert_ids[i] == VICTIM && made.batch.expert_weights[i] > 0.05F)
            made.batch.expert_ids[i] = -1;
}

enum { COARSE_OPERANDS, LOST_INPUTS, LOST_NEURONS, WRONG_SCALE, LOST_SMALL_EXPERT, BUGS };

START_TEST(bugs_fail) {
    static const float HEATS[] = {1, 10, 100, 100}, CLAMPS[] = {0, 0, 0, 7};
    const int bug = _i % BUGS;
    layer.routed.clamp = CLAMPS[_i / BUGS];
    prepare(1, HEATS[_i / BUGS]);
    round_operands(bug == COARSE_OPERANDS ? BF16_BITS : F16_BITS);
    if (bug == LOST_INPUTS) damage(UP, 16, 0);
    if (bug == LOST_NEURONS) damage(DOWN, 16, 0);
    if (bug == WRONG_SCALE) damage(DOWN, SIZE, 1.02F);
    if (bug == LOST_SMALL_EXPERT) keep_victim_small(), damage(DOWN, SIZE, 0);
    const vkmoe_verdict verdict = run_device(VKMOE_PRECISION_DEFAULT);
    ck_assert_msg(!verdict.passed, "off by only %g", verdict.error);
}
END_TEST

static double error_of_token(size_t token, vkmoe_precision precision) {
    vkmoe_batch batch = made.batch;
    batch.tokens = 1;
    batch.input += token * SIZE, batch.output += token * SIZE;
    batch.expert_ids += token * TOP_K, batch.expert_weights += token * TOP_K;
    vkmoe_verdict verdict;
    ASSERT_OK(vkmoe_reference_verify_at(&weights, &batch, precision, &verdict, &error));
    return verdict.error;
}

START_TEST(ordinary_tokens_are_measured_by_their_norm) {
    layer.routed.clamp = _i / 2 ? 7 : 0;
    prepare(1, 1);
    for (size_t i = 0; i < TOKENS * SIZE; i++) made.batch.output[i] *= 1.01F;
    for (size_t token = 0; token < TOKENS; token++)
        ck_assert_double_eq_tol(error_of_token(token, (vkmoe_precision)(_i % 2)), 0.01, 1e-6);
}
END_TEST

/* Layers whose output is 0, worked by hand. The token is all ones, so the weights are the terms.
 * The columns of down are 2 and -2 in turn, and two such experts have the weights 0.3 and -0.4. */
START_TEST(the_sensitivity_is_as_documented) {
    const double reach = 1.25 * VKMOE_TOLERANCE, cancelled = reach * sqrt(9 + 16 + 49);
    const struct {
        size_t neurons;
        float gate[3], up[3];
        double shift;
    } cases[] = {
        {1, {20}, {3, 4, -7}, 20 * cancelled},
        {4, {20}, {3, 4, -7}, 20 * cancelled},      /* the largest neuron */
        {36, {20}, {3, 4, -7}, 20 * cancelled * 2}, /* a third of all */
        {1, {3e3F, 4e3F, -7e3F}, {3, 4, -7}, 1e3 * cancelled * cancelled},
        {36, {20}, {1}, 20 * reach * sqrt((1 + reach) * (1 + reach) + 1 + 1) * 2},
    };
    prepare(0, 1);
    memset(values, 0, sizeof values);
    for (size_t e = 0; e < TOP_K; e++) {
        for (size_t n = 0; n < cases[_i].neurons; n++) {
            memcpy(values[e][GATE][n], cases[_i].gate, sizeof cases->gate);
            memcpy(values[e][UP][n], cases[_i].up, sizeof cases->up);
            values[e][DOWN][1][n] = n % 2 ? -2 : 2;
        }
        made.batch.expert_ids[e] = (int32_t)e, made.batch.expert_weights[e] = e ? -0.4F : 0.3F;
    }
    for (size_t i = 0; i < SIZE; i++) made.input[i] = 1, made.batch.output[i] = i ? 0 : 1;
    const double size = cases[_i].shift * 2 * 0.5 / VKMOE_TOLERANCE;
    ck_assert_double_eq_tol(error_of_token(0, VKMOE_PRECISION_DEFAULT) * size, 1, 1e-4);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("bound", &tests);
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, rounding_passes_with_a_hot_neuron, 0, 3);
    tcase_add_loop_test(tests, rounding_passes_with_a_clamp_that_is_a_step, 0, 8);
    tcase_add_loop_test(tests, bugs_fail, 0, 4 * BUGS);
    tcase_add_loop_test(tests, ordinary_tokens_are_measured_by_their_norm, 0, 4);
    tcase_add_loop_test(tests, the_sensitivity_is_as_documented, 0, 5);
    return suite;
}
