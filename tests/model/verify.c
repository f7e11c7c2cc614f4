/* The verdict accepts what rounding explains, and nothing else. */
#include "layers.h"

enum { TOKENS = 1100, HIDDEN = 32, EXPERTS = 16, TOP_K = 4, VICTIM = 1050 };

static vkmoe_error error;
static vkmoe_description layer;
static vkmoe_weights *weights;
static test_batch made;
static float *output, *gates; /* of the victim */
static int32_t *ids;

static void run(void) { ASSERT_OK(vkmoe_reference_run(weights, &made.batch, &error)); }

static void start(void) { layer = grouped_layer(VKMOE_FORMAT_F32, HIDDEN); }

static void prepare(float router_gain) {
    weights = generate_layer(&layer, (vkmoe_generate_params){.router_gain = router_gain});
    made = random_batch(&layer, TOKENS, 0);
    output = made.batch.output + VICTIM * HIDDEN;
    ids = made.batch.expert_ids + VICTIM * TOP_K;
    gates = made.batch.expert_weights + VICTIM * TOP_K;
    run();
}

static void finish(void) {
    free_batch(&made);
    vkmoe_weights_destroy(weights);
}

static vkmoe_verdict verify(void) {
    vkmoe_verdict verdict;
    ASSERT_OK(vkmoe_reference_verify(weights, &made.batch, &verdict, &error));
    return verdict;
}

static void expect_pass(void) {
    const vkmoe_verdict verdict = verify();
    ck_assert_msg(verdict.passed && verdict.error < 1e-5, "%u misrouted, error %g",
                  verdict.misrouted, verdict.error);
}

/* Also undoes the damage. */
static void expect_misrouted(void) {
    const vkmoe_verdict verdict = verify();
    ck_assert(!verdict.passed && verdict.misrouted == 1 && verdict.first_misrouted == VICTIM);
    run();
}

/* Makes the output agree with the routing that the batch now holds. */
static void follow_routing(void) {
    made.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    run();
    made.batch.flags = 0;
}

/* Large gains saturate scores or make them underflow. */
START_TEST(the_reference_passes) {
    static const float GAINS[] = {1e-6F, 1, 100, 1e6F};
    layer.scoring = (vkmoe_scoring)(_i % 3), layer.normalize = _i / 3 % 2;
    prepare(GAINS[_i / 6]);
    expect_pass();
}
END_TEST

/* In experts this wide no neuron carries the output, so the error is relative to its norm. */
START_TEST(wrong_output_fails) {
    layer.routed.width = layer.shared.width = 256;
    prepare(1);
    for (size_t i = 0; i < HIDDEN; i++) output[i] *= 1.004F;
    ck_assert(verify().passed);
    for (size_t i = 0; i < HIDDEN; i++) output[i] *= 1.004F;
    const vkmoe_verdict verdict = verify();
    ck_assert(!verdict.passed && !verdict.misrouted && verdict.worst_token == VICTIM);
    ck_assert_double_eq_tol(verdict.error, 0.008016, 1e-5);
    output[3] = NAN;
    ck_assert(!verify().passed && isinf(verify().error));
}
END_TEST

START_TEST(wrong_experts_or_weights_fail) {
    layer.scoring = (vkmoe_scoring)_i;
    prepare(1);
    ids[1] = ids[0];
    expect_misrouted();
    ids[3] = EXPERTS;
    expect_misrouted();
    ids[0] = -1;
    expect_misrouted();
    gates[0] *= 1.0005F;
    expect_misrouted();
    gates[2] = NAN;
    expect_misrouted();
}
END_TEST

/* The batch is consistent in itself, but follows another rule. Exactly its changed tokens fail. */
START_TEST(another_rule_fails) {
    prepare(1);
    static int32_t right[TOKENS * TOP_K];
    memcpy(right, made.batch.expert_ids, sizeof right);
    if (_i == 0) weights->description.groups = 0;
    if (_i == 1) weights->description.group_best = 1;
    if (_i == 2) weights->description.groups_kept = 1;
    if (_i == 3) weights->description.selection_biased = false;
    run();
    weights->description = layer;
    uint32_t changed = 0;
    for (size_t token = 0; token < TOKENS; token++) {
        uint32_t difference = 0;
        for (size_t i = token * TOP_K; i < (token + 1) * TOP_K; i++)
            difference ^= 1U << right[i] ^ 1U << made.batch.expert_ids[i];
        changed += difference != 0;
    }
    ck_assert_uint_gt(changed, 100);
    ck_assert_uint_eq(verify().misrouted, changed);
}
END_TEST

START_TEST(order_is_free) {
    prepare(1);
    const int32_t id = ids[0];
    const float gate = gates[0];
    ids[0] = ids[3], gates[0] = gates[3], ids[3] = id, gates[3] = gate;
    expect_pass();
}
END_TEST

/* Every logit of the victim is 1, but for a step that favours low experts and low groups. */
static void choose_last_groups(float step) {
    static float router[EXPERTS][HIDDEN];
    for (int e = 0; e < EXPERTS; e++) router[e][0] = 1 - step * (float)e;
    weights->router.data = router;
    made.input[VICTIM * HIDDEN] = 1;
    run();
    ids[0] = 15, ids[1] = 13, ids[2] = 9, ids[3] = 8;
    follow_routing();
}

START_TEST(near_ties_may_go_either_way) {
    layer.selection_biased = false;
    prepare(1);
    choose_last_groups(1e-7F);
    expect_pass();
    ids[3] = 0; /* a third group */
    follow_routing();
    expect_misrouted();
    choose_last_groups(1e-5F);
    expect_misrouted();
}
END_TEST

START_TEST(hash_routing_must_follow_the_table) {
    layer.groups = 0, layer.selection_biased = false, layer.hash_rows = TOKENS;
    prepare(1);
    expect_pass();
    made.token_ids[VICTIM] = 0;
    expect_misrouted();
}
END_TEST

START_TEST(a_broken_token_needs_only_valid_experts) {
    prepare(1);
    made.input[VICTIM * HIDDEN] = INFINITY;
    output[0] = gates[0] = NAN;
    expect_pass();
    ids[0] = EXPERTS;
    expect_misrouted();
}
END_TEST

START_TEST(zero_must_stay_zero) {
    prepare(1);
    memset(made.input + VICTIM * HIDDEN, 0, HIDDEN * sizeof *made.input);
    run();
    expect_pass();
    output[0] = 1e-20F;
    ck_assert(!verify().passed);
}
END_TEST

START_TEST(cancelling_terms_set_the_scale) {
    layer.shared.width = 0;
    prepare(1);
    ids[1] = ids[0], ids[2] = ids[3] = -1, gates[1] = 0;
    follow_routing();
    const float term = output[0];
    gates[1] = -gates[0];
    follow_routing();
    made.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    output[0] = term * 1e-4F;
    ck_assert(verify().passed && verify().worst_token == VICTIM);
    output[0] = term;
    ck_assert(!verify().passed);
}
END_TEST

START_TEST(flags_count) {
    prepare(1);
    made.batch.flags = _i ? VKMOE_FORWARD_RESIDUAL : VKMOE_FORWARD_NO_SHARED;
    ck_assert(!verify().passed);
    made.batch.flags |= VKMOE_FORWARD_ROUTE_ONLY;
    expect_pass();
    made.batch.flags ^= VKMOE_FORWARD_ROUTE_ONLY;
    run();
    expect_pass();
    vkmoe_batch in_place = made.batch;
    in_place.output = made.input;
    vkmoe_verdict verdict;
    ASSERT_REFUSED(vkmoe_reference_verify(weights, &in_place, &verdict, &error),
                   VKMOE_ERROR_ARGUMENT, "replaced the input");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("verify", &tests);
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, the_reference_passes, 0, 24);
    tcase_add_test(tests, wrong_output_fails);
    tcase_add_loop_test(tests, wrong_experts_or_weights_fail, 0, 3);
    tcase_add_loop_test(tests, another_rule_fails, 0, 4);
    tcase_add_test(tests, order_is_free);
    tcase_add_test(tests, near_ties_may_go_either_way);
    tcase_add_test(tests, hash_routing_must_follow_the_table);
    tcase_add_test(tests, a_broken_token_needs_only_valid_experts);
    tcase_add_test(tests, zero_must_stay_zero);
    tcase_add_test(tests, cancelling_terms_set_the_scale);
    tcase_add_loop_test(tests, flags_count, 0, 2);
    return suite;
}
