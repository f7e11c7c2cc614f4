/* A model gives the same logits wherever its weights lie, and they lie where the estimate says. */
#include "placement/members.h"
#include "whole/loaded.h"

enum { LAYERS = 4 };

typedef struct placement {
    uint32_t members;
    const char *budget;
    bool dense;
} placement;

static const placement PLACEMENTS[] = {{.members = 1},
                                       {.members = 1, "25%"},
                                       {.members = 1, "0%"},
                                       {.members = 1, "700K"},
                                       {.members = 1, "50%", .dense = true},
                                       {.members = 2},
                                       {.members = 2, "50%"},
                                       {.members = 2, .dense = true}};

static test_model deep_model(bool dense) {
    test_model model = grouped_model();
    model.architecture.layers = LAYERS;
    for (size_t i = 1; i < LAYERS; i++) model.blocks[i] = model.blocks[!dense];
    return model;
}

static void expect_estimated_fit(const loaded *l, const placement *where) {
    vkmoe_memory_params budget = {.head.type = VKMOE_EXTENSION_MEMORY};
    if (where->budget) ASSERT_OK(vkmoe_memory_parse(where->budget, &budget, &error));
    vkmoe_room rooms[2];
    vkmoe_fit fits[2];
    for (uint32_t i = 0; i < where->members; i++)
        rooms[i] = vkmoe_device_get_room(vkmoe_device_get_member(device, i));
    ASSERT_OK(vkmoe_model_fit_estimate(&l->weights->architecture,
                                       &vkmoe_model_get_sizes(l->model)->capacity, &budget, rooms,
                                       where->members, fits, &error));
    for (uint32_t i = 0; i < where->members; i++) {
        const vkmoe_fit fit = vkmoe_device_get_fit(vkmoe_device_get_member(device, i));
        ck_assert_uint_eq(fit.fixed_bytes, fits[i].fixed_bytes);
        ck_assert_uint_eq(fit.resident_bytes, fits[i].resident_bytes);
        ck_assert_uint_eq(fit.host_bytes, fits[i].host_bytes);
        ck_assert_uint_eq(fit.resident_experts, fits[i].resident_experts);
        ck_assert_uint_eq(fit.experts, fits[i].experts);
        ck_assert_uint_gt(fit.fixed_bytes, 0);
        ck_assert_int_eq(fit.host_bytes > 0, where->budget != NULL);
    }
}

START_TEST(every_placement_gives_the_logits) {
    const placement *where = &PLACEMENTS[_i];
    members_use(where->members, where->budget);
    loaded l =
        load(generate_model(deep_model(where->dense)), (vkmoe_model_capacity){.step_tokens = 40});
    expect_estimated_fit(&l, where);
    feed_to(&l, 0, 90, 90);
    feed_to(&l, 1, 10, 5);
    vkmoe_device_reset_counters(device);
    for (size_t i = 0; i < 30; i++) {
        const vkmoe_feed feeds[] = {next_feed(&l, 0, 1), next_feed(&l, 1, 1)};
        ASSERT_OK(vkmoe_model_feed(l.model, feeds, 1 + i % 2, &error));
    }
    ck_assert_uint_eq(members_total().readback_waits, 0);
    feed_to(&l, 1, 65, 40);
    expect_sequence(&l, 0, 120);
    expect_sequence(&l, 1, 65);
    unload(&l);
}
END_TEST

START_TEST(a_budget_below_the_fixed_weights_is_refused) {
    members_use(1, "8K");
    vkmoe_model_weights *weights = generate_model(grouped_model());
    vkmoe_model *model;
    ASSERT_REFUSED(vkmoe_model_load(device, weights, NULL, &model, &error), VKMOE_ERROR_MEMORY,
                   "budget");
    vkmoe_model_weights_destroy(weights);
}
END_TEST

/* Loading a second model moves the first one's experts, under the steps that it has recorded. */
START_TEST(two_models_share_a_budget) {
    members_use(1, "50%");
    loaded first = load(generate_model(deep_model(false)), (vkmoe_model_capacity){0});
    feed_to(&first, 0, 10, 1);
    loaded second = load(generate_model(grouped_model()), (vkmoe_model_capacity){0});
    feed_to(&second, 0, 300, 300);
    feed_to(&first, 0, 20, 1);
    expect_sequence(&second, 0, 300);
    unload(&second);
    feed_to(&first, 0, 30, 1);
    expect_sequence(&first, 0, 30);
    unload(&first);
}
END_TEST

void add_placement_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_placement_gives_the_logits, 0, VKMOE_COUNT(PLACEMENTS));
    tcase_add_test(tests, a_budget_below_the_fixed_weights_is_refused);
    tcase_add_test(tests, two_models_share_a_budget);
}
