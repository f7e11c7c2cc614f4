/* What a caller does with sequences: chunks, prefixes, probabilities and switches. */
#include "whole/loaded.h"

enum { PROMPT = 70 };

static loaded load_grouped(vkmoe_model_capacity capacity) {
    return load(generate_model(grouped_model()), capacity);
}

static const vkmoe_model_capacity CAPACITIES[] = {
    {0}, {.step_tokens = 33}, {.step_tokens = 3}, {.step_tokens = 50, .step_outputs = 7}};

START_TEST(a_prompt_in_any_steps_alone_or_beside_others) {
    loaded l = load_grouped(CAPACITIES[_i]);
    feed_to(&l, 0, PROMPT, PROMPT);
    expect_sequence(&l, 0, PROMPT);
    ck_assert_uint_eq(vkmoe_model_keep_prefix(l.model, 0, NULL, 0), 0);
    const vkmoe_feed feeds[] = {next_feed(&l, 1, 9), next_feed(&l, 0, PROMPT),
                                next_feed(&l, 2, 40)};
    ASSERT_OK(vkmoe_model_feed(l.model, feeds, SEQUENCES, &error));
    for (size_t i = 0; i < SEQUENCES; i++) expect_sequence(&l, feeds[i].sequence, feeds[i].count);
    unload(&l);
}
END_TEST

static double log_probability(const float *logits, uint32_t vocabulary, int32_t id) {
    double sum = 0;
    for (uint32_t i = 0; i < vocabulary; i++) sum += exp((double)logits[i]);
    return logits[id] - log(sum);
}

/* The rules of sampling must not reach them. */
START_TEST(log_probabilities_follow_from_the_logits) {
    loaded l = load_grouped(CAPACITIES[_i]);
    feed_to(&l, 0, 5, 5);
    float found[2][PROMPT];
    vkmoe_feed feeds[] = {next_feed(&l, 0, PROMPT), next_feed(&l, 1, 12)};
    for (size_t i = 0; i < 2; i++) {
        feeds[i].log_probabilities = found[i], found[i][feeds[i].count - 1] = 1;
        feeds[i].sampling = (vkmoe_sampling){2, .temperature = 0.5F, .top_k = 3};
    }
    ASSERT_OK(vkmoe_model_feed(l.model, feeds, 2, &error));
    for (size_t i = 0; i < 2; i++) {
        for (size_t at = 0; at + 1 < feeds[i].count; at++)
            ck_assert_double_eq_tol(found[i][at],
                                    log_probability(feeds[i].logits + at * l.vocabulary,
                                                    l.vocabulary, feeds[i].ids[at + 1]),
                                    1e-4);
        ck_assert_float_eq(found[i][feeds[i].count - 1], 1);
    }
    unload(&l);
}
END_TEST

START_TEST(only_the_last_rows_are_asked_for) {
    loaded l = load_grouped(CAPACITIES[_i]);
    float *expected = reference_logits(l.weights, l.ids[0], PROMPT);
    for (uint32_t rows = 0; rows <= 10; rows += 10) {
        const uint32_t given = rows ? rows : 1;
        vkmoe_model_keep_prefix(l.model, 0, NULL, 0);
        vkmoe_feed feed = next_feed(&l, 0, PROMPT);
        feed.logit_rows = rows;
        ASSERT_OK(vkmoe_model_feed(l.model, &feed, 1, &error));
        expect_close_logits(feed.logits, expected + (size_t)(PROMPT - given) * l.vocabulary, given,
                            l.vocabulary);
        ck_assert(isnan(feed.logits[(size_t)given * l.vocabulary]));
    }
    free(expected);
    unload(&l);
}
END_TEST

START_TEST(a_sequence_goes_on_from_a_common_prefix) {
    loaded l = load(generate_model(_i ? latent_model() : grouped_model()), CAPACITIES[0]);
    feed_to(&l, 0, PROMPT, PROMPT);
    feed_to(&l, 1, 20, 20);
    ck_assert_uint_eq(vkmoe_model_keep_prefix(l.model, 0, l.ids[0], CONTEXT), PROMPT);
    ck_assert_uint_eq(vkmoe_model_keep_prefix(l.model, 0, l.ids[0], 60), 60);
    for (size_t i = 13; i < CONTEXT; i++) l.ids[0][i] = (l.ids[0][i] + 1) % (int32_t)l.vocabulary;
    ck_assert_uint_eq(vkmoe_model_keep_prefix(l.model, 0, l.ids[0], CONTEXT), 13);
    feed_to(&l, 0, 20, 1);
    feed_to(&l, 0, 55, 35);
    feed_to(&l, 1, 30, 1);
    expect_sequence(&l, 0, 55);
    expect_sequence(&l, 1, 30);
    ck_assert_uint_eq(vkmoe_model_keep_prefix(l.model, SEQUENCES, l.ids[0], 5), 0);
    ck_assert_uint_eq(length_of(&l, SEQUENCES), 0);
    unload(&l);
}
END_TEST

/* Whatever the cache and the scratch held before. */
START_TEST(the_same_calls_give_the_same_bits) {
    loaded l = load(generate_model(_i ? latent_model() : grouped_model()), CAPACITIES[0]);
    const size_t bytes = sizeof(float) * 310 * l.vocabulary;
    for (int round = 0; round < 2; round++) {
        vkmoe_model_keep_prefix(l.model, 0, NULL, 0);
        feed_to(&l, 0, 300, 300);
        feed_to(&l, 0, 305, 5);
        feed_to(&l, 0, 310, 1);
        if (round) break;
        memcpy(l.logits[1], l.logits[0], bytes);
        feed_to(&l, 0, CONTEXT, 45);
    }
    ck_assert(memcmp(l.logits[0], l.logits[1], bytes) == 0);
    unload(&l);
}
END_TEST

START_TEST(a_reply_takes_one_submission_a_token) {
    enum { REPLY = 20 };
    loaded l = load_grouped(CAPACITIES[0]);
    feed_to(&l, 0, 3, 1);
    vkmoe_device_reset_counters(device);
    int32_t id = l.ids[0][3];
    for (size_t at = 3; at < 3 + REPLY; at++) {
        l.ids[0][at] = id;
        vkmoe_feed feed = next_feed(&l, 0, 1);
        feed.ids = feed.next_id = &id;
        ASSERT_OK(vkmoe_model_feed(l.model, &feed, 1, &error));
        for (size_t i = 0; i < l.vocabulary; i++) ck_assert(feed.logits[i] <= feed.logits[id]);
    }
    const vkmoe_counters counters = vkmoe_device_get_counters(device);
    ck_assert_uint_eq(counters.submissions, REPLY);
    ck_assert_uint_eq(counters.readback_waits, 0);
    expect_sequence(&l, 0, 3 + REPLY);
    unload(&l);
}
END_TEST

/* tests/python holds the values to transformers'. Here only the last layer's are asked for. */
START_TEST(mlp_inputs_are_the_same_alone_or_beside_others) {
    loaded l = load_grouped(CAPACITIES[_i]);
    const uint32_t hidden = l.weights->architecture.hidden,
                   last = l.weights->architecture.layers - 1;
    float *alone = calloc((size_t)2 * PROMPT * hidden, sizeof *alone),
          *beside = alone + (size_t)PROMPT * hidden;
    float *wanted[VKMOE_MAX_LAYERS] = {NULL};
    for (size_t at = 0; at < PROMPT; at++) {
        vkmoe_feed feed = next_feed(&l, 0, 1);
        feed.mlp_inputs = wanted, wanted[last] = alone + at * hidden;
        ASSERT_OK(vkmoe_model_feed(l.model, &feed, 1, &error));
    }
    vkmoe_model_keep_prefix(l.model, 0, NULL, 0);
    vkmoe_feed feeds[] = {next_feed(&l, 1, 9), next_feed(&l, 0, PROMPT)};
    feeds[1].mlp_inputs = wanted, wanted[last] = beside;
    ASSERT_OK(vkmoe_model_feed(l.model, feeds, 2, &error));
    expect_close_logits(beside, alone, PROMPT, hidden);
    expect_sequence(&l, 0, PROMPT);
    free(alone);
    unload(&l);
}
END_TEST

static void expect_fresh_run(loaded *l) {
    ck_assert_uint_eq(length_of(l, 0), 0);
    feed_to(l, 0, 10, 1);
    feed_to(l, 0, 50, 40);
    feed_to(l, 0, 60, 1);
    expect_sequence(l, 0, 60);
}

/* The weights are changed so that the reference does what the switches ask. */
START_TEST(switches_reach_every_sparse_layer) {
    loaded l = load_grouped(CAPACITIES[0]);
    vkmoe_weights *mlp = (vkmoe_weights *)&l.weights->blocks[1].mlp;
    vkmoe_block *block = (vkmoe_block *)&l.weights->architecture.blocks[1];
    const vkmoe_weights own = *mlp;
    expect_fresh_run(&l);
    vkmoe_switches switches = {{VKMOE_EXTENSION_SWITCHES, NULL}, .top_k = 9};
    ASSERT_REFUSED(vkmoe_model_switch(l.model, &switches, true, &error), VKMOE_ERROR_ARGUMENT,
                   "top_k is 9");
    feed_to(&l, 0, 120, 1);
    expect_sequence(&l, 0, 120);

    block->mlp.top_k = mlp->description.top_k = switches.top_k = 4;
    ASSERT_OK(vkmoe_model_switch(l.model, &switches, false, &error));
    expect_fresh_run(&l);
    *mlp = own, block->mlp = own.description, mlp->shared = (vkmoe_expert){0};
    ASSERT_OK(vkmoe_model_switch(l.model, NULL, true, &error));
    expect_fresh_run(&l);
    *mlp = own;
    ASSERT_OK(vkmoe_model_switch(l.model, NULL, false, &error));
    expect_fresh_run(&l);
    unload(&l);
}
END_TEST

void add_sequence_tests(TCase *tests) {
    const int capacities = VKMOE_COUNT(CAPACITIES);
    tcase_add_loop_test(tests, a_prompt_in_any_steps_alone_or_beside_others, 0, capacities);
    tcase_add_loop_test(tests, log_probabilities_follow_from_the_logits, 0, capacities);
    tcase_add_loop_test(tests, only_the_last_rows_are_asked_for, 0, capacities);
    tcase_add_loop_test(tests, a_sequence_goes_on_from_a_common_prefix, 0, 2);
    tcase_add_loop_test(tests, the_same_calls_give_the_same_bits, 0, 2);
    tcase_add_loop_test(tests, mlp_inputs_are_the_same_alone_or_beside_others, 0, 2);
    tcase_add_test(tests, a_reply_takes_one_submission_a_token);
    tcase_add_test(tests, switches_reach_every_sparse_layer);
}
