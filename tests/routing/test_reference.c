/* The reference's balance, and the rules for its params. */
#include "routing/examples.h"

#include "lab/reference/rules.h"
#include <math.h>
#include <string.h>

static vkmoe_error error;

START_TEST(the_bias_moves_towards_the_mean) {
    float bias[] = {1, 1, 1, 1};
    vkmoe_reference_update_bias(4, (uint32_t[]){5, 2, 1, 0}, 0.25F, bias);
    ck_assert_mem_eq(bias, ((float[]){0.75F, 1, 1.25F, 1.25F}), sizeof bias);
    vkmoe_reference_update_bias(4, (uint32_t[]){3, 2, 2, 2}, 0.25F, bias);
    ck_assert_mem_eq(bias, ((float[]){0.5F, 1.25F, 1.5F, 1.5F}), sizeof bias);
}
END_TEST

START_TEST(defaults_follow_the_layer) {
    vkmoe_description layer = layer_of(16, 4);
    vkmoe_balance_params p;
    ASSERT_OK(vkmoe_balance_params_resolve(NULL, &layer, &p, &error));
    ck_assert(p.devices == 1 && p.devices_kept == 1 && p.expert_coefficient == 0.003F);
    layer.groups = 4, layer.groups_kept = 3, layer.group_best = 1;
    ASSERT_OK(vkmoe_balance_params_resolve(NULL, &layer, &p, &error));
    ck_assert(p.devices == 4 && p.devices_kept == 3);
    p = (vkmoe_balance_params){.devices = 8};
    ASSERT_OK(vkmoe_balance_params_resolve(&p, &layer, &p, &error));
    ck_assert_uint_eq(p.devices_kept, 4);
}
END_TEST

START_TEST(a_capacity_is_the_decimal_that_was_meant) {
    const vkmoe_description layer = layer_of(4, 1);
    vkmoe_limit limit;
    ASSERT_OK(vkmoe_limit_of(&layer, 1, (vkmoe_capacity){1.1, false}, 400, &limit, &error));
    ck_assert_uint_eq(limit.pairs, 110);
    ASSERT_OK(vkmoe_limit_of(&layer, 1, (vkmoe_capacity){1e300, false}, 400, &limit, &error));
    ck_assert_uint_eq(limit.pairs, 400);
}
END_TEST

#define REFUSED(call, words) ASSERT_REFUSED(call, VKMOE_ERROR_ARGUMENT, words)

START_TEST(misuse_is_named) {
    const vkmoe_description layer = layer_of(16, 4);
    static vkmoe_balance b;
    int32_t ids[8] = {0};
    vkmoe_scored_routing routing = {
        .tokens = 2, .expert_ids = ids, .sequences = {2, (uint32_t[]){1, 2}}};
    REFUSED(vkmoe_reference_balance(&layer, NULL, &routing, &b, &error), "add up to 3");
    routing.tokens = 1U << 30;
    REFUSED(vkmoe_reference_balance(&layer, NULL, &routing, &b, &error), "tokens x top_k");
    vkmoe_balance_params p = {.devices = 3};
    REFUSED(vkmoe_balance_params_resolve(&p, &layer, &p, &error), "divide the 16");
    p = (vkmoe_balance_params){.devices = 2, .devices_kept = 3};
    REFUSED(vkmoe_balance_params_resolve(&p, &layer, &p, &error), "devices_kept is 3");
    p = (vkmoe_balance_params){.device_coefficient = NAN};
    REFUSED(vkmoe_balance_params_resolve(&p, &layer, &p, &error), "device_coefficient");
    vkmoe_limit limit;
    REFUSED(vkmoe_limit_of(&layer, 1, (vkmoe_capacity){-1, false}, 1, &limit, &error), "factor");
    vkmoe_weights weights = {.description = layer};
    weights.description.hash_rows = 5;
    REFUSED(vkmoe_weights_with_bias(&weights, NULL, &weights, &error), "hash layer");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("balance-reference");
    TCase *tests = tcase_create("reference");
    add_examples(tests, (balance_calls){vkmoe_reference_balance, vkmoe_reference_drop});
    tcase_add_test(tests, the_bias_moves_towards_the_mean);
    tcase_add_test(tests, defaults_follow_the_layer);
    tcase_add_test(tests, a_capacity_is_the_decimal_that_was_meant);
    tcase_add_test(tests, misuse_is_named);
    suite_add_tcase(suite, tests);
    return suite;
}
