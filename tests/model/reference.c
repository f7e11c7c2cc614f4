/* The reference on layers small enough to work out by hand: a token is one number. */
#include "layers.h"

enum { EXPERTS = 6 };

static const float ONE = 1, DOWN[EXPERTS + 1] = {1, 2, 3, 4, 5, 6, 100};
static vkmoe_error error;
static vkmoe_expert experts[EXPERTS + 1];
static vkmoe_weights weights;
static float input, output, gates[2];
static int32_t ids[2];
static vkmoe_batch batch;

/* At an input of 1, the router's rows are the logits, and expert e gives DOWN[e] silu(1). */
static void build(vkmoe_scoring scoring, const float *logits) {
    const vkmoe_matrix one = float_matrix(&ONE, 1, 1);
    for (size_t e = 0; e <= EXPERTS; e++)
        experts[e] = (vkmoe_expert){one, one, float_matrix(&DOWN[e], 1, 1), one, one, one};
    weights = (vkmoe_weights){.description = {.hidden = 1,
                                              .experts = EXPERTS,
                                              .top_k = 2,
                                              .routed.width = 1,
                                              .scoring = scoring},
                              .router = float_matrix(logits, EXPERTS, 1),
                              .experts = experts,
                              .shared = experts[EXPERTS],
                              .shared_gate = one};
    input = 1;
    batch = (vkmoe_batch){1, 0, &input, NULL, &output, ids, gates, NULL};
}

static const float LOGITS[EXPERTS] = {3, -4, 2, 1.5F, 0, 2.5F};

static double sigmoid(double value) { return 1 / (1 + exp(-value)); }

static void expect_experts(int32_t first, int32_t second) {
    ASSERT_OK(vkmoe_reference_run(&weights, &batch, &error));
    ck_assert_msg(ids[0] == first && ids[1] == second, "chose %d and %d", ids[0], ids[1]);
}

static void expect_output(double expected) {
    ASSERT_OK(vkmoe_reference_run(&weights, &batch, &error));
    ck_assert_double_eq_tol(output, expected, 1e-6 * fabs(expected));
}

static void give_routing(int32_t first, int32_t second) {
    batch.flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    ids[0] = first, ids[1] = second, gates[0] = 1, gates[1] = 0.5F;
}

START_TEST(softmax_runs_over_all_experts) {
    build(VKMOE_SCORING_SOFTMAX, LOGITS);
    const double sum = exp(3) + exp(-4) + exp(2) + exp(1.5) + 1 + exp(2.5);
    expect_experts(0, 5);
    expect_output((exp(3) + 6 * exp(2.5)) / sum * sigmoid(1));
    weights.description.normalize = true, weights.description.scale = 16;
    expect_experts(0, 5);
    ck_assert_double_eq_tol(gates[0], 16 * sigmoid(0.5), 1e-5);
}
END_TEST

START_TEST(only_the_router_bias_reaches_the_weights) {
    static const float bias[EXPERTS] = {[4] = 5};
    build(VKMOE_SCORING_SIGMOID, LOGITS);
    weights.selection_bias = weights.router_bias = float_matrix(bias, 1, EXPERTS);
    weights.description.selection_biased = true;
    expect_experts(4, 0);
    ck_assert_float_eq(gates[0], 0.5F);
    weights.description.selection_biased = false, weights.description.router_biased = true;
    expect_experts(4, 0);
    ck_assert_double_eq_tol(gates[0], sigmoid(5), 1e-7);
}
END_TEST

START_TEST(groups_rank_by_their_best) {
    static const float bias[EXPERTS] = {-9, -9, -9, -9, -9, -9};
    build(VKMOE_SCORING_SIGMOID, LOGITS);
    vkmoe_description *layer = &weights.description;
    layer->groups = 3, layer->groups_kept = 1, layer->group_best = 1;
    expect_experts(0, 1);
    layer->group_best = 2;
    expect_experts(2, 3);
    layer->selection_biased = true, weights.selection_bias = float_matrix(bias, 1, EXPERTS);
    expect_experts(2, 3);
}
END_TEST

START_TEST(ties_go_low_and_nan_goes_last) {
    static const float logits[EXPERTS] = {NAN, 0, 1, 1, 1, 1};
    build(VKMOE_SCORING_SIGMOID, logits);
    expect_experts(2, 3);
    weights.description.groups = 6, weights.description.groups_kept = 2,
    weights.description.group_best = 1;
    expect_experts(2, 3);
    input = NAN;
    expect_experts(0, 1);
}
END_TEST

START_TEST(hash_rows_are_weighted_by_sqrt_softplus) {
    static const float logits[EXPERTS] = {[1] = 1e6F};
    static const int64_t table[] = {0, 5, 4, 1};
    static const int32_t token_id = 1;
    build(VKMOE_SCORING_SQRT_SOFTPLUS, logits);
    weights.description.hash_rows = 2, weights.hash_table = table, weights.hash_entry_bytes = 8;
    batch.token_ids = &token_id;
    expect_experts(4, 1);
    ck_assert(gates[0] == (float)sqrt(log(2)) && gates[1] == 1000);
}
END_TEST

START_TEST(clamps_biases_and_activations) {
    build(VKMOE_SCORING_SOFTMAX, LOGITS);
    give_routing(1, -1);
    weights.description.routed.clamp = 2;
    input = 5;
    expect_output(2 * (2 * sigmoid(2) * 2));
    input = -5;
    expect_output(2 * (-5 * sigmoid(-5) * -2));
    weights.description.routed.biased = true,
    weights.description.activation = VKMOE_ACTIVATION_GPT_OSS;
    input = 0.5F, gates[0] = 3;
    expect_output(3 * (2 * (1.5 * sigmoid(1.702 * 1.5) * 2.5) + 1));
}
END_TEST

START_TEST(flags_and_absent_experts) {
    const double silu = sigmoid(1);
    build(VKMOE_SCORING_SOFTMAX, LOGITS);
    weights.description.shared.width = 1, weights.description.scale = 7;
    give_routing(2, 2);
    expect_output((4.5 + 100) * silu);
    weights.description.shared_gated = true;
    give_routing(EXPERTS, 3);
    expect_output((2 + 100 * sigmoid(1)) * silu);
    batch.flags |= VKMOE_FORWARD_NO_SHARED | VKMOE_FORWARD_RESIDUAL;
    expect_output(1 + 2 * silu);
    experts[3].gate.data = NULL;
    expect_output(1);
    batch.flags = VKMOE_FORWARD_ROUTE_ONLY, batch.output = NULL;
    expect_experts(0, 5);
}
END_TEST

START_TEST(a_token_does_not_depend_on_its_batch) {
    enum { TOKENS = 2500, HIDDEN = 19 };
    const vkmoe_description layer = grouped_layer(VKMOE_FORMAT_BF16, HIDDEN);
    vkmoe_weights *generated = generate_layer(&layer, (vkmoe_generate_params){0});
    test_batch all = random_batch(&layer, TOKENS, VKMOE_FORWARD_RESIDUAL);
    all.input[0] = INFINITY;
    ASSERT_OK(vkmoe_reference_run(generated, &all.batch, &error));
    for (size_t token = 1; token < TOKENS; token += 93) {
        float *values = all.input + token * HIDDEN;
        const vkmoe_batch in_place = {
            .tokens = 1, .flags = all.batch.flags, .input = values, .output = values};
        ASSERT_OK(vkmoe_reference_run(generated, &in_place, &error));
        ck_assert_mem_eq(values, all.batch.output + token * HIDDEN, HIDDEN * sizeof *values);
    }
    ASSERT_OK(vkmoe_reference_run(generated, &(vkmoe_batch){0}, &error));
    free_batch(&all);
    vkmoe_weights_destroy(generated);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("reference", &tests);
    tcase_add_test(tests, softmax_runs_over_all_experts);
    tcase_add_test(tests, only_the_router_bias_reaches_the_weights);
    tcase_add_test(tests, groups_rank_by_their_best);
    tcase_add_test(tests, ties_go_low_and_nan_goes_last);
    tcase_add_test(tests, hash_rows_are_weighted_by_sqrt_softplus);
    tcase_add_test(tests, clamps_biases_and_activations);
    tcase_add_test(tests, flags_and_absent_experts);
    tcase_add_test(tests, a_token_does_not_depend_on_its_batch);
    return suite;
}
