/* Each refusal names the field, its value and the limit. */
#include "model/validate.h"
#include "layers.h"

#include <stdio.h>

#define BAD_LAYER(change, words)                                                                   \
    REFUSES(vkmoe_description, d, vkmoe_description_validate(&d, &error), change, words)
#define BAD_WEIGHTS(change, words)                                                                 \
    REFUSES(vkmoe_weights, w, vkmoe_weights_validate(&w, &error), change, words)
#define BAD_BATCH(change, words)                                                                   \
    REFUSES(vkmoe_batch, b, vkmoe_batch_validate(&layer, &b, &error), change, words)

static vkmoe_error error;

static vkmoe_description hash_layer(void) {
    vkmoe_description layer = grouped_layer(VKMOE_FORMAT_FP4, 32);
    layer.groups = 0, layer.selection_biased = false, layer.hash_rows = 2;
    return layer;
}

START_TEST(shapes) {
    const vkmoe_description valid = grouped_layer(VKMOE_FORMAT_Q4_K, 256);
    ASSERT_OK(vkmoe_description_validate(&valid, &error));
    ASSERT_REFUSED(vkmoe_description_validate(NULL, &error), VKMOE_ERROR_ARGUMENT, "NULL");
    BAD_LAYER(d.hidden = 0, "hidden is 0, but must be from 1 to 131072");
    BAD_LAYER(d.hidden = 288,
              "hidden is 288, but must be a multiple of 256, since gate_format is q4_k");
    BAD_LAYER(d.routed.width = 0, "routed experts: width is 0");
    BAD_LAYER(d.shared.width = 1408, "shared expert: width is 1408, but must be a multiple of 256");
    BAD_LAYER(d.hidden = d.routed.width = 131072, "131072 x 131072, but must be at most 268435456");
    char first_unknown[32];
    snprintf(first_unknown, sizeof first_unknown, "up_format is %d", VKMOE_FORMAT_COUNT);
    BAD_LAYER(d.routed.up_format = VKMOE_FORMAT_COUNT, first_unknown);
    BAD_LAYER(d.routed.clamp = NAN, "clamp is");
    BAD_LAYER(d.shared.clamp = -1, "clamp is -1");
    snprintf(first_unknown, sizeof first_unknown, "activation is %d", VKMOE_ACTIVATION_COUNT);
    BAD_LAYER(d.activation = VKMOE_ACTIVATION_COUNT, first_unknown);
    BAD_LAYER((d.shared_gated = true, d.shared.width = 0), "shared_gated");
}
END_TEST

START_TEST(routing_rules) {
    const vkmoe_description valid = grouped_layer(VKMOE_FORMAT_F32, 3);
    BAD_LAYER(d.experts = 4097, "experts is 4097, but must be from 1 to 4096");
    BAD_LAYER(d.top_k = 0, "top_k is 0");
    BAD_LAYER(d.top_k = 17, "top_k is 17, but must be from 1 to 16");
    BAD_LAYER(d.top_k = 9, "from 1 to 8 (the experts in the kept groups)");
    BAD_LAYER(d.groups = 3, "groups is 3, but must divide the 16 experts");
    BAD_LAYER(d.groups_kept = 5, "groups_kept is 5, but must be from 1 to 4");
    BAD_LAYER(d.group_best = 5, "group_best is 5, but must be from 1 to 4");
    BAD_LAYER(d.router_format = VKMOE_FORMAT_FP8, "router_format is fp8");
    BAD_LAYER(d.scoring = (vkmoe_scoring)3, "scoring is 3");
    BAD_LAYER(d.scale = INFINITY, "scale is inf");
    BAD_LAYER(d.hash_rows = 5, "hash routing takes no group limit");
    BAD_LAYER((d.hash_rows = 5, d.groups = 0), "hash routing takes no selection bias");
}
END_TEST

START_TEST(views) {
    vkmoe_description layer = grouped_layer(VKMOE_FORMAT_FP8, 40);
    layer.shared.biased = layer.shared_gated = true;
    vkmoe_weights *weights = generate_layer(&layer, (vkmoe_generate_params){0});
    const vkmoe_weights valid = *weights;
    BAD_WEIGHTS(w.router.data = NULL, "router.data is NULL");
    BAD_WEIGHTS(w.router.rows = 15, "router is 15 x 40, but the description needs 16 x 40");
    BAD_WEIGHTS(w.router.row_stride_bytes = 40,
                "row_stride_bytes is 40, but must be 0 or at least 160");
    BAD_WEIGHTS(w.selection_bias.format = VKMOE_FORMAT_Q8_0, "selection_bias.format is q8_0");
    BAD_WEIGHTS(w.selection_bias.format = (vkmoe_format)INT32_MAX, "format is unknown");
    BAD_WEIGHTS(w.experts = NULL, "experts is NULL");
    BAD_WEIGHTS(w.description.routed.width = 41, "expert 0: gate is 40 x 40");
    BAD_WEIGHTS(w.shared.up.format = VKMOE_FORMAT_F16,
                "up.format is f16, but the description says fp8");
    BAD_WEIGHTS(w.shared.up.column_stride_bytes = 2, "must be 0 for fp8");
    BAD_WEIGHTS(w.shared.down.scales.data = NULL, "shared expert: down.scales.data is NULL");
    BAD_WEIGHTS(w.shared.down.scales.block_rows = 0, "blocks of 0 x 128");
    BAD_WEIGHTS(w.shared.down.scales.block_columns = 48, "blocks of 128 x 48");
    BAD_WEIGHTS(w.shared.down.scales.first_row = 4, "first_row is 4");
    BAD_WEIGHTS(w.shared.down_bias.columns = 39, "down_bias is 1 x 39");
    BAD_WEIGHTS(w.shared_gate.data = NULL, "shared_gate.data is NULL");
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(hash_tables_and_fp4_scales) {
    const vkmoe_description layer = hash_layer();
    vkmoe_weights *weights = generate_layer(&layer, (vkmoe_generate_params){0});
    const vkmoe_weights valid = *weights;
    const int64_t wide[8] = {[5] = (int64_t)1 << 32};
    const int32_t negative[8] = {-1};
    BAD_WEIGHTS((w.hash_table = wide, w.hash_entry_bytes = 8), "row 1 names expert 4294967296");
    BAD_WEIGHTS(w.hash_table = negative, "row 0 names expert -1, but experts are 0 to 15");
    BAD_WEIGHTS(w.hash_entry_bytes = 2, "hash_entry_bytes is 2");
    BAD_WEIGHTS(w.description.hash_rows = 1U << 31, "hash_rows x top_k");
    BAD_WEIGHTS(w.shared.up.scales.block_rows = 8, "fp4 takes 1 x 32");
    BAD_WEIGHTS(w.shared.up.scales.format = VKMOE_SCALE_F32, "fp4 takes E8M0");
    vkmoe_weights_destroy(weights);
}
END_TEST

START_TEST(batches) {
    const vkmoe_description layer = hash_layer();
    test_batch made = random_batch(&layer, 2, 0);
    const vkmoe_batch valid = made.batch;
    const int32_t wild[] = {0, 2};
    ASSERT_OK(vkmoe_batch_validate(&layer, &valid, &error));
    ASSERT_OK(vkmoe_batch_validate(&layer, &(vkmoe_batch){0}, &error));
    BAD_BATCH(b.flags = 16, "flags is 0x10");
    BAD_BATCH(b.flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_ROUTE_ONLY, "both");
    BAD_BATCH(b.input = NULL, "input is NULL");
    BAD_BATCH(b.output = NULL, "output is NULL");
    BAD_BATCH((b.flags = VKMOE_FORWARD_ROUTE_ONLY, b.expert_ids = NULL), "expert_ids is NULL");
    BAD_BATCH(b.token_ids = NULL, "token_ids is NULL");
    BAD_BATCH(b.token_ids = wild, "token_ids[1] is 2, but must be from 0 to 1");
    free_batch(&made);
}
END_TEST

START_TEST(messages_hold_no_control_characters) {
    vkmoe_error_write(&error, "%s", "a\x1b[2J\n\xc3\xa9\xc2\x9b\xff");
    vkmoe_error_prefix(&error, "file %d", 3);
    ck_assert_str_eq(error.message, "file 3: a?[2J?\xc3\xa9???");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("validate", &tests);
    tcase_add_test(tests, shapes);
    tcase_add_test(tests, routing_rules);
    tcase_add_test(tests, views);
    tcase_add_test(tests, hash_tables_and_fp4_scales);
    tcase_add_test(tests, batches);
    tcase_add_test(tests, messages_hold_no_control_characters);
    return suite;
}
