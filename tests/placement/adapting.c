/* Hit rates and bytes moved. With CK_VERBOSITY=verbose, this prints the table of docs/placement.md.
 */
#include "placement/members.h"

#include <stdio.h>
#include <stdlib.h>

enum { PHASE_TOKENS = 200, TOKENS = 5 * PHASE_TOKENS, LARGE = 512 };

static uint32_t draw(uint64_t *state, uint32_t count) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * count >> 32);
}

/* Distinct experts, with `hot_percent` of the picks on a fifth that is drawn anew for each phase.
 */
static void route(trial *t, uint32_t hot_percent, uint32_t phase_tokens) {
    const vkmoe_description *d = &t->weights->description;
    const uint32_t hot = d->experts / 5;
    int32_t order[VKMOE_MAX_EXPERTS] = {0}, *ids = t->batch.expert_ids;
    uint64_t state = 1;
    for (uint32_t token = 0; token < TOKENS; token++, ids += d->top_k) {
        for (uint32_t i = 0; token % phase_tokens == 0 && i < d->experts; i++) {
            const uint32_t j = draw(&state, i + 1);
            order[i] = order[j], order[j] = (int32_t)i;
        }
        for (uint32_t k = 0; k < d->top_k; k++) {
            const bool is_hot = draw(&state, 100) < hot_percent;
            for (bool repeated = true; repeated;) {
                ids[k] = order[is_hot ? draw(&state, hot) : hot + draw(&state, d->experts - hot)];
                repeated = false;
                for (uint32_t j = 0; j < k; j++) repeated |= ids[j] == ids[k];
            }
            t->batch.expert_weights[token * d->top_k + k] = 0.25F;
        }
    }
    t->batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
}

static void run_step(const trial *t, size_t first, uint32_t tokens) {
    const size_t top_k = t->weights->description.top_k;
    const vkmoe_batch batch = {.tokens = tokens,
                               .flags = t->batch.flags,
                               .input = t->input + first * HIDDEN,
                               .output = t->batch.output + first * HIDDEN,
                               .expert_ids = t->batch.expert_ids + first * top_k,
                               .expert_weights = t->batch.expert_weights + first * top_k};
    ASSERT_OK(vkmoe_layer_run(t->layer, &batch, &error));
}

static void run_steps(trial *t, uint32_t tokens, uint32_t step) {
    for (size_t first = 0; first < tokens; first += step) run_step(t, first, step);
    t->batch.tokens = tokens;
    trial_verify(t);
}

typedef struct workload {
    const char *name;
    uint32_t hot_percent, phase_tokens, tokens, step;
} workload;

/* Returns the experts that crossed the bus for each step, with a quarter resident. */
static double crossings(const vkmoe_description *d, workload w, bool pinned) {
    members_use(1, "25%");
    device->budget.pinned = pinned;
    trial t = trial_make(d, NULL, TOKENS);
    trial_load(&t);
    route(&t, w.hot_percent, w.phase_tokens);
    run_steps(&t, w.tokens, w.step);
    trial_free(&t);
    const vkmoe_counters c = members_total();
    ck_assert_uint_eq(c.hits + c.misses, w.tokens * d->top_k);
    ck_assert_uint_eq(c.readback_waits, 0);
    ck_assert(!pinned || !c.promotions);
    const double unit = (double)vkmoe_description_get_sizes(d).expert_bytes * w.tokens / w.step;
    const char *verbosity = getenv("CK_VERBOSITY");
    if (verbosity && !strcmp(verbosity, "verbose"))
        printf("%u experts, %s, %s: %.1f%% hits, %.2f missed and %.2f moved a step\n", d->experts,
               w.name, pinned ? "pinned" : "adaptive",
               100.0 * (double)c.hits / (w.tokens * d->top_k), (double)c.missed_bytes / unit,
               (double)c.moved_bytes / unit);
    return (double)(c.missed_bytes + c.moved_bytes) / unit;
}

START_TEST(a_moving_hot_set_takes_a_fraction_of_the_pinned_traffic) {
    const workload moving = {"moving hot set", 90, PHASE_TOKENS, TOKENS, 1};
    const vkmoe_description *d = _i ? &V2 : &V3;
    const double fixed = crossings(d, moving, true);
    ck_assert_double_lt(2.8 * crossings(d, moving, false), fixed);
}
END_TEST

START_TEST(even_routing_moves_little) {
    const workload even = {"even routing", 20, TOKENS, TOKENS, 1};
    ck_assert_double_lt(crossings(&V3, even, false), 1.1 * 0.75 * V3.top_k);
}
END_TEST

START_TEST(a_slight_lasting_skew_is_found) {
    const workload slight = {"slight skew", 45, TOKENS, TOKENS, 1};
    ck_assert_double_lt(crossings(&V3, slight, false), 0.9 * 0.75 * V3.top_k);
}
END_TEST

START_TEST(a_large_batch_copies_each_missed_expert_once) {
    const workload large = {"512 tokens", 20, TOKENS, LARGE, LARGE};
    ck_assert_double_eq(crossings(&V3, large, false), 0.75 * V3.experts);
}
END_TEST

START_TEST(a_step_on_resident_experts_is_one_submission) {
    members_use(1, "25%");
    trial t = trial_make(&V3, NULL, 1);
    for (uint32_t i = 0; i < 60; i++) members_check(&t, 1);
    vkmoe_device_reset_counters(device);
    members_check(&t, 1);
    const vkmoe_counters c = members_total();
    ck_assert(c.hits == V3.top_k && c.submissions == 1 && !c.readback_waits && !c.missed_bytes);
    trial_free(&t);
}
END_TEST

/* The layer that ran last is no hotter than the one that runs next. */
START_TEST(layers_in_turn_keep_their_slots) {
    static const uint32_t STEPS[] = {8, 64};
    const uint32_t step = STEPS[_i];
    members_use(1, "25%");
    trial t[3];
    for (uint32_t i = 0; i < VKMOE_COUNT(t); i++) {
        t[i] = trial_make(&V3, &(vkmoe_generate_params){.seed = i}, TOKENS);
        trial_load(&t[i]);
        route(&t[i], 20, TOKENS);
    }
    for (size_t i = 0; i < 12 * VKMOE_COUNT(t); i++)
        run_step(&t[i % VKMOE_COUNT(t)], i / VKMOE_COUNT(t) * step, step);
    ck_assert_uint_lt(20 * members_total().moved_bytes, members_total().missed_bytes);
    for (uint32_t i = 0; i < VKMOE_COUNT(t); i++) trial_free(&t[i]);
}
END_TEST

START_TEST(a_busy_layer_takes_slots_from_an_idle_one) {
    members_use(1, "10%");
    trial idle = trial_make(&V3, &(vkmoe_generate_params){.seed = 1}, 40),
          busy = trial_make(&V3, NULL, TOKENS);
    trial_load(&idle), trial_load(&busy);
    route(&busy, 100, TOKENS);
    run_steps(&busy, 400, 4);
    uint32_t resident = 0;
    for (uint32_t i = 0; i < V3.experts; i++)
        resident += vkmoe_layer_get_seat(busy.layer, i).resident;
    ck_assert_uint_ge(resident, 48); /* of 51 slots, and 51 hot experts */
    members_check(&idle, 2);
    members_check(&idle, 40);
    trial_free(&idle), trial_free(&busy);
}
END_TEST

START_TEST(bits_repeat_while_experts_move) {
    enum { COUNT = 40 };
    members_use(_i + 1, "25%");
    trial t = trial_make(&V3, NULL, TOKENS);
    route(&t, 90, TOKENS);
    float first[COUNT * HIDDEN];
    members_check(&t, COUNT);
    memcpy(first, t.batch.output, sizeof first);
    vkmoe_device_reset_counters(device);
    for (uint32_t i = 0; i < 3; i++) {
        members_check(&t, COUNT);
        ck_assert_mem_eq(t.batch.output, first, sizeof first);
    }
    ck_assert_uint_gt(members_total().promotions, 0);
    trial_free(&t);
}
END_TEST

void add_adapting_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_moving_hot_set_takes_a_fraction_of_the_pinned_traffic, 0, 2);
    tcase_add_test(tests, even_routing_moves_little);
    tcase_add_test(tests, a_slight_lasting_skew_is_found);
    tcase_add_test(tests, a_large_batch_copies_each_missed_expert_once);
    tcase_add_test(tests, a_step_on_resident_experts_is_one_submission);
    tcase_add_loop_test(tests, layers_in_turn_keep_their_slots, 0, 2);
    tcase_add_test(tests, a_busy_layer_takes_slots_from_an_idle_one);
    tcase_add_loop_test(tests, bits_repeat_while_experts_move, 0, 2);
}
