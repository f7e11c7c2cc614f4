/* What only a real card shows: queue families, a host cache, a watchdog, and slow waking. */
#include "runtime/card.h"

#include <math.h>
#include <stdlib.h>
#include <vkmoe/layer_balance.h>

/* A card that took this long would be reset if it were only half as fast. */
#define TOO_LONG_SECONDS 1.0
#define SLOW_FLOPS 3e10
#define FAST_FLOPS 1e13

enum { SMALL_HIDDEN = 256, SMALL_TOKENS = 600, LARGE_TOKENS = 20000, CHAIN_LAYERS = 3 };

#define Q4(width)                                                                                  \
    { (width), VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, 0, false }

/* With 64 experts and two picks, the mat-vec takes as many tokens as it ever does. */
static const vkmoe_description SMALL = {.hidden = SMALL_HIDDEN,
                                        .experts = 64,
                                        .top_k = 2,
                                        .routed.width = 32,
                                        .shared.width = 32,
                                        .selection_biased = true};
/* A token is 12.6 MFLOP. */
static const vkmoe_description LARGE = {
    .hidden = 256, .experts = 16, .top_k = 8, .routed = Q4(1024)};

static trial t;
static vkmoe_balance balance;

static void load(const vkmoe_description *description, uint32_t tokens) {
    t = trial_make(description, NULL, tokens);
    t.batch.tokens = tokens;
    ASSERT_OK(vkmoe_layer_load(card.device, t.weights, NULL, &t.layer, &error));
    card_reset_counts();
}

static void tear_down(void) {
    trial_free(&t);
    t = (trial){0};
    card_close();
}

static void run(void) { ASSERT_OK(vkmoe_layer_run(t.layer, &t.batch, &error)); }

static void run_chain(void) {
    vkmoe_layer *const chain[CHAIN_LAYERS] = {t.layer, t.layer, t.layer};
    double seconds;
    ASSERT_OK(vkmoe_chain_time(chain, CHAIN_LAYERS, &t.batch, &seconds, 1, &error));
}

static void run_balancer_with(const vkmoe_balancing *asked) {
    vkmoe_balancer *balancer;
    ASSERT_OK(vkmoe_balancer_create(t.layer, NULL, &balancer, &error));
    ASSERT_OK(vkmoe_balancer_run(balancer, &t.batch, asked, &error));
    vkmoe_balancer_destroy(balancer);
}

static void run_balancer(void) {
    run_balancer_with(&(vkmoe_balancing){.balance = card.muted ? NULL : &balance});
}

/* The first `picks` of each token name experts in turn, and the rest name none. */
static void give_routing(uint32_t picks) {
    const vkmoe_description *d = &t.weights->description;
    t.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    for (size_t i = 0; i < (size_t)t.batch.tokens * d->top_k; i++)
        t.batch.expert_ids[i] = i % d->top_k < picks ? (int32_t)(i % d->experts) : -1;
}

/* Each way in which the runtime comes to record a forward. */
static const struct way {
    uint32_t members;
    const char *budget;
    void (*run)(void);
} WAYS[] = {{1, NULL, run}, {1, NULL, run_chain}, {1, NULL, run_balancer},
            {2, NULL, run}, {1, "25%", run},      {2, "25%", run}};

#define COMPUTE (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT)
#define FAMILY(flags, bits)                                                                        \
    { .queueFlags = (flags), .queueCount = 1, .timestampValidBits = (bits) }
#define GRAPHICS(bits) FAMILY(VK_QUEUE_GRAPHICS_BIT | COMPUTE, bits)

START_TEST(a_compute_queue_with_timestamps_is_preferred) {
    static const struct {
        VkQueueFamilyProperties families[4];
        uint32_t best;
    } CARDS[] = {
        {{GRAPHICS(64), FAMILY(COMPUTE, 64)}, 1},
        {{GRAPHICS(64), FAMILY(VK_QUEUE_TRANSFER_BIT, 64), FAMILY(COMPUTE, 64),
          FAMILY(COMPUTE, 64)},
         2},
        {{GRAPHICS(0), FAMILY(COMPUTE, 0)}, 1},
        {{FAMILY(COMPUTE, 0), GRAPHICS(36)}, 1},
        {{FAMILY(VK_QUEUE_TRANSFER_BIT, 64), GRAPHICS(0)}, 1},
    };
    for (size_t i = 0; i < VKMOE_COUNT(CARDS); i++) {
        memcpy(card.families, CARDS[i].families, sizeof card.families);
        card.family = UINT32_MAX;
        card_open(1, NULL);
        ck_assert_msg(card.family == CARDS[i].best, "card %zu got family %u", i, card.family);
    }
}
END_TEST

/* Each round has new tokens, so that nothing that a cache has kept passes for a result. */
START_TEST(results_are_read_through_an_incoherent_cache) {
    static float chained[SMALL_TOKENS * SMALL_HIDDEN];
    static const uint32_t TOKENS[] = {SMALL_TOKENS, 3, 3, 101, 101};
    const struct way *way = &WAYS[_i];
    card.incoherent = true;
    card_open(way->members, way->budget);
    load(&SMALL, SMALL_TOKENS);
    for (uint32_t round = 0; round < VKMOE_COUNT(TOKENS); round++) {
        const size_t values = (size_t)TOKENS[round] * SMALL_HIDDEN;
        t.batch.tokens = TOKENS[round];
        vkmoe_values_generate(round, t.input, values);
        card_reset_counts();
        way->run();
        ck_assert_uint_gt(card.invalidations, 0);
        if (way->run == run_balancer) ck_assert_uint_eq(balance.tokens, t.batch.tokens);
        if (way->run == run_chain) {
            const vkmoe_batch in_place = {
                .tokens = TOKENS[round], .input = chained, .output = chained};
            memcpy(chained, t.input, values * sizeof(float));
            for (uint32_t i = 0; i < CHAIN_LAYERS; i++)
                ASSERT_OK(vkmoe_layer_run(t.layer, &in_place, &error));
            ck_assert_mem_eq(t.batch.output, chained, values * sizeof(float));
        } else {
            trial_verify(&t);
        }
    }
}
END_TEST

START_TEST(a_chain_reads_its_routing_through_an_incoherent_cache) {
    card.incoherent = true;
    card_open(1, "25%");
    load(&SMALL, 7);
    double seconds;
    ASSERT_OK(vkmoe_chain_time(&t.layer, 1, &t.batch, &seconds, 1, &error));
    const uint64_t hits = vkmoe_device_get_counters(card.device).hits;
    ck_assert_uint_gt(card.invalidations, 0);
    run();
    ck_assert_uint_eq(vkmoe_device_get_counters(card.device).hits, 2 * hits);
}
END_TEST

START_TEST(a_failed_flush_or_invalidation_gives_no_stale_result) {
    card.incoherent = true;
    card_open(1, NULL);
    ASSERT_OK(vkmoe_device_probe(card.device, &error));
    ck_assert_uint_eq(card.invalidations, 1);
    load(&SMALL, 3);
    card.failing_flushes = 1;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_MEMORY, "vkFlush");
    card.failing_invalidations = 2;
    run();
    trial_verify(&t);
    card.failing_invalidations = 100;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_DEVICE, "lost");
}
END_TEST

START_TEST(a_balancer_works_through_an_incoherent_cache) {
    static vkmoe_balance balances[2];
    static vkmoe_drops drops[2];
    const uint32_t lengths[] = {30, 70};
    float bias[64], read[64];
    vkmoe_values_generate(1, bias, VKMOE_COUNT(bias));
    for (uint32_t incoherent = 0; incoherent < 2; incoherent++) {
        tear_down();
        card.incoherent = incoherent;
        card_open(1, NULL);
        load(&SMALL, 100);
        ASSERT_OK(vkmoe_layer_set_bias(t.layer, bias, &error));
        run_balancer_with(&(vkmoe_balancing){.sequences = {2, lengths},
                                             .capacity.factor = 1,
                                             .balance = &balances[incoherent],
                                             .drops = &drops[incoherent]});
        ASSERT_OK(vkmoe_layer_get_bias(t.layer, read, &error));
        ck_assert_mem_eq(read, bias, sizeof bias);
        ck_assert_int_eq(card.invalidations > 0, incoherent);
    }
    ck_assert_uint_gt(drops->dropped_pairs, 0);
    ck_assert_mem_eq(&balances[0], &balances[1], sizeof *balances);
    ck_assert_mem_eq(&drops[0], &drops[1], sizeof *drops);
}
END_TEST

/* A muted card routes nothing, so a layer that is spread is given its routing. */
static void load_large(const struct way *way, double flops) {
    card.flops = flops, card.muted = true;
    card_open(way->members, way->budget);
    load(&LARGE, LARGE_TOKENS);
    if (way->members > 1 || way->budget) give_routing(LARGE.top_k);
}

START_TEST(a_slow_card_is_never_given_too_much) {
    load_large(&WAYS[_i], SLOW_FLOPS);
    WAYS[_i].run();
    WAYS[_i].run();
    ck_assert_double_lt(card.longest_seconds, TOO_LONG_SECONDS);
    ck_assert_double_gt(card.longest_seconds, 0.1);
}
END_TEST

START_TEST(a_fast_card_soon_takes_whole_batches) {
    load_large(&WAYS[_i], FAST_FLOPS);
    WAYS[_i].run();
    const uint32_t first = card.submissions;
    card_reset_counts();
    WAYS[_i].run();
    const uint32_t second = card.submissions;
    tear_down();
    card.software = true; /* which is not paced */
    load_large(&WAYS[_i], FAST_FLOPS);
    WAYS[_i].run();
    ck_assert_uint_le(first, card.submissions + 2 * WAYS[_i].members);
    ck_assert_uint_eq(second, card.submissions);
}
END_TEST

START_TEST(a_card_that_slows_down_is_given_less) {
    load_large(&WAYS[_i], 3 * SLOW_FLOPS);
    WAYS[_i].run();
    card.flops = SLOW_FLOPS / 2;
    WAYS[_i].run();
    card_reset_counts();
    WAYS[_i].run();
    ck_assert_double_lt(card.longest_seconds, TOO_LONG_SECONDS);
}
END_TEST

START_TEST(cheap_work_does_not_pass_for_speed) {
    load_large(WAYS, SLOW_FLOPS);
    give_routing(0);
    run();
    t.batch.flags = VKMOE_FORWARD_ROUTE_ONLY;
    run();
    t.batch.flags = 0;
    run();
    ck_assert_double_lt(card.longest_seconds, TOO_LONG_SECONDS);
}
END_TEST

START_TEST(absent_experts_do_not_pass_for_speed) {
    card.muted = true; /* and no pick takes time, as if all went to the absent experts */
    card_open(1, NULL);
    t = trial_make(&LARGE, NULL, LARGE_TOKENS);
    t.batch.tokens = LARGE_TOKENS;
    for (uint32_t i = 0; i < LARGE.experts / 2; i++) t.experts[i].gate.data = NULL;
    ASSERT_OK(vkmoe_layer_load(card.device, t.weights, NULL, &t.layer, &error));
    card.router_flops = SLOW_FLOPS;
    run();
    card.flops = SLOW_FLOPS;
    run();
    ck_assert_double_lt(card.longest_seconds, TOO_LONG_SECONDS);
}
END_TEST

START_TEST(each_plan_has_its_own_speed) {
    load_large(WAYS, FAST_FLOPS);
    run();
    static const vkmoe_tuning slow = {.head.type = VKMOE_EXTENSION_TUNING,
                                      .knobs[VKMOE_KNOB_TILE_TOKENS] = 16};
    t.batch.next = &slow.head, card.flops = SLOW_FLOPS;
    run();
    ck_assert_double_lt(card.longest_seconds, TOO_LONG_SECONDS);
}
END_TEST

/* Runs on a card that is fast and then ever slower, and returns how many submissions that adds. */
static int slow_down(const struct way *way) {
    static float expected[SMALL_TOKENS * SMALL_HIDDEN];
    card.flops = 0;
    way->run();
    card_reset_counts();
    way->run();
    const uint32_t uncut = card.submissions;
    const vkmoe_balance expected_balance = balance;
    memcpy(expected, t.batch.output, sizeof expected);
    for (uint32_t round = 0; round < 3; round++) {
        card.flops = 1e7 / pow(5, round);
        card_reset_counts();
        memset(t.batch.output, 0, sizeof expected);
        way->run();
        ck_assert_mem_eq(t.batch.output, expected, sizeof expected);
        ck_assert_mem_eq(&balance, &expected_balance, sizeof balance);
    }
    return (int)card.submissions - (int)uncut;
}

START_TEST(the_speed_changes_no_bit) {
    const struct way *way = &WAYS[_i];
    card_open(way->members, way->budget);
    load(&SMALL, SMALL_TOKENS);
    t.batch.flags = VKMOE_FORWARD_RESIDUAL;
    ck_assert_int_ge(slow_down(way), 2);
    if (way->run != run_chain) trial_verify(&t);
    /* With this little scratch, the core would cut a part of 75 tokens in two for the mat-vec. */
    for (uint32_t i = 0; i < way->members; i++)
        card.device->members[i]->scratch_bytes = vkmoe_plan_get_scratch_bytes(t.layer->plan, 70);
    slow_down(way);
}
END_TEST

START_TEST(passes_are_timed_while_the_pace_changes) {
    card.flops = 1e6;
    card_open(1, NULL);
    load(&SMALL, SMALL_TOKENS);
    double seconds[2][VKMOE_PASS_COUNT];
    ASSERT_OK(vkmoe_chain_time_passes(&t.layer, 1, &t.batch, seconds[0], 2, &error));
    ck_assert_uint_gt(card.submissions, 6);
    for (size_t i = 0; i < 2; i++)
        ck_assert(seconds[i][VKMOE_PASS_UP] > 0 && seconds[i][VKMOE_PASS_UP] < 10);
}
END_TEST

/* Takes a step, after the runtime has seen one like it. */
static void step(uint32_t tokens, double flops) {
    load_large(WAYS, flops);
    t.batch.tokens = tokens;
    run();
    card_reset_counts();
    run();
}

START_TEST(only_a_short_wait_on_a_card_polls) {
    step(1, 1e11);
    ck_assert(card.polls > 1 && card.sleeps == 0);
    tear_down();
    step(100, 1e11);
    ck_assert(card.polls == 0 && card.sleeps == 1);
    tear_down();
    card.software = true;
    step(1, 1e11);
    ck_assert(card.polls == 0 && card.sleeps == 1);
}
END_TEST

START_TEST(a_wait_that_proves_long_goes_to_sleep) {
    step(1, 1e11);
    card.flops /= 1000;
    card_reset_counts();
    run();
    ck_assert(card.polls > 1 && card.sleeps == 1);
    ck_assert_double_lt(card.polled_seconds, 5e-3);
}
END_TEST

START_TEST(a_poll_finds_a_lost_device) {
    step(1, 1e11);
    card_reset_counts();
    card.losing_poll = 20;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_DEVICE, "lost");
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_DEVICE, "lost");
    ck_assert(card.polls == 20 && card.sleeps == 0);
}
END_TEST

/* Every slice but the first is staged and submitted while the card works on the one before. */
START_TEST(two_slices_are_in_flight) {
    const struct way *way = &WAYS[_i];
    card.software = true, card.flops = 1e9; /* so that pacing adds no submission */
    card_open(way->members, way->budget);
    load(&SMALL, SMALL_TOKENS);
    const VkDeviceSize scratch_bytes = vkmoe_plan_get_scratch_bytes(t.layer->plan, 100);
    for (uint32_t i = 0; i < way->members; i++)
        card.device->members[i]->scratch_bytes = scratch_bytes;
    const uint32_t slices = vkmoe_plan_get_chunks(t.layer->plan, SMALL_TOKENS, scratch_bytes);
    ck_assert_uint_gt(slices, 2);
    way->run();
    ck_assert_uint_eq(card.overlaps, slices - 1);
    trial_verify(&t);
}
END_TEST

/* Runs steps on a new token, and returns what they allocated. Check allocates too, so it stays out.
 */
static uint32_t step_allocations(uint64_t seed) {
    vkmoe_values_generate(seed, t.input, SMALL_HIDDEN);
    vkmoe_device_reset_counters(card.device);
    card_reset_counts();
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 0; status == VKMOE_OK && i < 20; i++)
        status = vkmoe_layer_run(t.layer, &t.batch, &error);
    const uint32_t allocations = card.allocations;
    ASSERT_OK(status);
    return allocations;
}

/* The first step and the first exchange make buffers that are kept. Later ones make none. */
START_TEST(a_step_allocates_nothing) {
    const struct way *way = &WAYS[_i];
    card_open(way->members, way->budget);
    load(&SMALL, 1);
    ck_assert_uint_gt(step_allocations(1) + step_allocations(2) + step_allocations(3), 0);
    ck_assert_uint_eq(step_allocations(4), 0);
    uint64_t promotions = 0;
    for (uint32_t i = 0; i < way->members; i++)
        promotions += vkmoe_device_get_counters(card.device->members[i]).promotions;
    ck_assert_int_eq(promotions > 0, way->budget != NULL);
    trial_verify(&t);
}
END_TEST

static TCase *card_case(Suite *suite, const char *name) {
    TCase *tests = rig_case(suite, name);
    tcase_add_checked_fixture(tests, tear_down, tear_down);
    return tests;
}

Suite *test_suite(void) {
    Suite *suite = rig_suite("cards");
    if (!suite) return NULL;
    const int ways = VKMOE_COUNT(WAYS);
    tcase_add_test(card_case(suite, "queues"), a_compute_queue_with_timestamps_is_preferred);
    TCase *tests = card_case(suite, "memory");
    tcase_add_loop_test(tests, results_are_read_through_an_incoherent_cache, 0, ways);
    tcase_add_test(tests, a_chain_reads_its_routing_through_an_incoherent_cache);
    tcase_add_test(tests, a_failed_flush_or_invalidation_gives_no_stale_result);
    tcase_add_test(tests, a_balancer_works_through_an_incoherent_cache);
    tests = card_case(suite, "pace");
    tcase_add_loop_test(tests, a_slow_card_is_never_given_too_much, 0, ways);
    tcase_add_loop_test(tests, a_fast_card_soon_takes_whole_batches, 0, ways);
    tcase_add_loop_test(tests, a_card_that_slows_down_is_given_less, 0, ways);
    tcase_add_test(tests, cheap_work_does_not_pass_for_speed);
    tcase_add_test(tests, absent_experts_do_not_pass_for_speed);
    tcase_add_test(tests, each_plan_has_its_own_speed);
    tests = card_case(suite, "bits");
    tcase_add_loop_test(tests, the_speed_changes_no_bit, 0, ways);
    tcase_add_test(tests, passes_are_timed_while_the_pace_changes);
    tests = card_case(suite, "executor");
    for (int i = 0; i < ways; i++) {
        if (WAYS[i].run != run_chain && !WAYS[i].budget)
            tcase_add_loop_test(tests, two_slices_are_in_flight, i, i + 1);
        if (!i || WAYS[i].budget) tcase_add_loop_test(tests, a_step_allocates_nothing, i, i + 1);
    }
    tests = card_case(suite, "waits");
    tcase_add_test(tests, only_a_short_wait_on_a_card_polls);
    tcase_add_test(tests, a_wait_that_proves_long_goes_to_sleep);
    tcase_add_test(tests, a_poll_finds_a_lost_device);
    return suite;
}
