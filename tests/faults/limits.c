/* Past each limit comes a refusal within a second, with no more than 1 GB of new address space. */
#include "faults/scale.h"

#include <stdio.h>
#include <sys/resource.h>

#define LAYER(hidden_size, count, chosen, routed_width, ...)                                       \
    {                                                                                              \
        .hidden = (hidden_size), .experts = (count), .top_k = (chosen),                            \
        .routed.width = (routed_width), __VA_ARGS__                                                \
    }

static const struct {
    vkmoe_description layer;
    const char *words;
} PAST[] = {
    {LAYER(VKMOE_MAX_SIZE + 1, 2, 1, 8, ), "hidden is 131073"},
    {LAYER(8, 2, 1, VKMOE_MAX_SIZE + 1, ), "routed experts: width is 131073"},
    {LAYER(8, 2, 1, 8, .shared.width = VKMOE_MAX_SIZE + 1), "shared expert: width is 131073"},
    {LAYER(VKMOE_MAX_SIZE, 2, 1, 2049, ), "width x hidden"},
    {LAYER(VKMOE_MAX_SIZE, 2, 1, VKMOE_MAX_SIZE, ), "width x hidden"},
    {LAYER(VKMOE_MAX_SIZE, 2049, 1, 8, ), "experts x hidden"},
    {LAYER(8, VKMOE_MAX_EXPERTS + 1, 1, 8, ), "experts is 4097"},
    {LAYER(8, UINT32_MAX, 1, 8, ), "experts is 4294967295"},
    {LAYER(8, 512, VKMOE_MAX_TOP_K + 1, 8, ), "top_k is 257"},
    {LAYER(8, 2050, 1, 8, .groups = 1025, .groups_kept = 1, .group_best = 1), "groups is 1025"},
    {LAYER(8, 2, 2, 8, .hash_rows = VKMOE_MAX_HASH_ENTRIES / 2 + 1), "hash_rows x top_k"},
};

static double capped_at;

/* The driver has reserved much by now, so the cap is on what comes after. */
static void cap(void) {
    const rlim_t bytes = (rlim_t)address_bytes() + 1000000000;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
    capped_at = processor_seconds();
}

static void finish(const char *what) {
    const double seconds = processor_seconds() - capped_at;
    printf("all refusals of %s: %.1f ms\n", what, 1e3 * seconds);
    ck_assert_double_lt(seconds, 1);
}

#define REFUSED(call, words) ASSERT_REFUSED(call, VKMOE_ERROR_ARGUMENT, words)

START_TEST(a_layer_past_a_limit_is_refused) {
    scale_open(NULL, NULL);
    cap();
    for (size_t i = 0; i < VKMOE_COUNT(PAST); i++) {
        const vkmoe_weights weights = {.description = PAST[i].layer};
        const char *words = PAST[i].words;
        vkmoe_weights *made;
        vkmoe_layer *layer;
        vkmoe_fit fit;
        uint32_t home;
        REFUSED(vkmoe_weights_generate(&PAST[i].layer, NULL, &made, &error), words);
        REFUSED(vkmoe_layer_load(device, &weights, NULL, &layer, &error), words);
        REFUSED(vkmoe_reference_run(&weights, &(vkmoe_batch){0}, &error), words);
        REFUSED(vkmoe_fit_estimate(&PAST[i].layer, 1, NULL, NULL, 1, &fit, &error), words);
        REFUSED(vkmoe_homes_choose(&PAST[i].layer, &(uint64_t){1}, 1, NULL, &home, &error), words);
    }
    finish("layers");
    scale_close();
}
END_TEST

START_TEST(too_many_places_are_refused) {
    static const vkmoe_description SMALL = LAYER(8, 2, 1, 8, );
    static vkmoe_device_params members[VKMOE_MAX_DEVICES + 1];
    char list[2 * VKMOE_COUNT(members)] = "";
    for (size_t i = 0; i < sizeof list - 1; i++) list[i] = i % 2 ? ',' : '0';
    uint32_t homes[2];
    vkmoe_fit fit;
    vkmoe_device *many;
    vkmoe_memory_params memory;
    scale_open(NULL, NULL);
    cap();
    REFUSED(vkmoe_homes_choose(&SMALL, &(uint64_t){1}, VKMOE_MAX_PLACES + 1, NULL, homes, &error),
            "places is 65537");
    REFUSED(vkmoe_fit_estimate(&SMALL, 1, NULL, NULL, VKMOE_COUNT(members), &fit, &error),
            "members is 65");
    REFUSED(vkmoe_device_open_members(members, VKMOE_COUNT(members), &many, &error), "count is 65");
    REFUSED(vkmoe_device_open(&(vkmoe_device_params){.device = list}, &many, &error), "1 to 64");
    REFUSED(vkmoe_memory_parse("100.1%", &memory, &error), "0% to 100%");
    REFUSED(vkmoe_memory_parse("99999999999T", &memory, &error), "neither a size");
    finish("places");
    scale_close();
}
END_TEST

/* The batches claim far more tokens than their arrays hold, so none may be read. */
START_TEST(too_much_work_is_refused) {
    static const vkmoe_description SMALL = LAYER(32, 31, 2, 32, .shared.width = 32),
                                   HUGE_LAYER = LAYER(4096, 4096, 2, 4096,
                                                      .routed.gate_format = VKMOE_FORMAT_Q4_0,
                                                      .routed.up_format = VKMOE_FORMAT_Q4_0);
    scale_open(NULL, _i ? "25%" : NULL);
    trial t = trial_make(&SMALL, NULL, 1), huge = trial_make(&HUGE_LAYER, NULL, 1);
    trial_load(&t);
    vkmoe_balancer *balancer;
    ASSERT_OK(vkmoe_balancer_create(t.layer, NULL, &balancer, &error));
    cap();
    ASSERT_REFUSED(vkmoe_layer_load(device, huge.weights, NULL, &huge.layer, &error),
                   VKMOE_ERROR_MEMORY, "the layer needs more memory than is left");
    t.batch.tokens = UINT32_MAX;
    double seconds;
    ASSERT_REFUSED(vkmoe_chain_time(&t.layer, 1, &t.batch, &seconds, 1, &error), VKMOE_ERROR_MEMORY,
                   _i ? "out of host memory" : "a buffer of");
    REFUSED(vkmoe_balancer_run(balancer, &t.batch, &(vkmoe_balancing){0}, &error),
            "tokens x top_k");
    vkmoe_ablation row = {.switches.top_k = VKMOE_MAX_TOP_K + 1};
    REFUSED(vkmoe_layer_ablate(t.layer, &t.batch, NULL, &row, 1, &error), "top_k is 257");
    REFUSED(vkmoe_layer_ablate(t.layer, &t.batch, &(vkmoe_ablate_params){.samples = UINT32_MAX},
                               &row, 1, &error),
            "samples is 4294967295");
    finish("work");
    vkmoe_balancer_destroy(balancer);
    trial_free(&huge), trial_free(&t), scale_close();
}
END_TEST

void add_limit_tests(TCase *tests) {
    tcase_add_test(tests, a_layer_past_a_limit_is_refused);
    tcase_add_test(tests, too_many_places_are_refused);
    tcase_add_loop_test(tests, too_much_work_is_refused, 0, 2);
}
