/* A failed call says why, and leaves every sequence as it was. */
#include "whole/loaded.h"

enum { SHORT_CONTEXT = 60, HELD = 10 };

static loaded load_and_start(vkmoe_model_weights *weights) {
    loaded l = load(weights, (vkmoe_model_capacity){.context = SHORT_CONTEXT, .step_tokens = 16});
    feed_to(&l, 0, HELD, HELD);
    feed_to(&l, 1, HELD, HELD);
    return l;
}

/* A good feed comes first, and must not take effect. */
#define BAD_FEED(change, words)                                                                    \
    do {                                                                                           \
        vkmoe_feed feeds[] = {next_feed(&l, 0, 20), next_feed(&l, 1, 3)};                          \
        feeds[1].change;                                                                           \
        ASSERT_REFUSED(vkmoe_model_feed(l.model, feeds, 2, &error), VKMOE_ERROR_ARGUMENT, words);  \
        ck_assert(length_of(&l, 0) == HELD && length_of(&l, 1) == HELD);                           \
    } while (0)

START_TEST(bad_feeds_are_refused) {
    loaded l = load_and_start(generate_model(grouped_model()));
    const int32_t too_high[] = {1, 2, 101}, negative[] = {-1, 2, 3};
    BAD_FEED(ids = too_high, "ids[2] is 101, but the vocabulary has ids 0 to 100");
    BAD_FEED(ids = negative, "ids[0] is -1");
    BAD_FEED(ids = NULL, "ids is NULL");
    BAD_FEED(count = 0, "count is 0");
    BAD_FEED(count = SHORT_CONTEXT - HELD + 1,
             "holds 10 ids, and 51 more would overfill the context of 60");
    BAD_FEED(count = UINT32_MAX, "4294967295 more would overfill");
    BAD_FEED(sequence = 0, "sequence");
    BAD_FEED(sequence = SEQUENCES, "sequence is 3");
    BAD_FEED(logit_rows = 4, "logit_rows is 4");
    BAD_FEED(sampling.top_p = 2, "top_p is 2");
    BAD_FEED(sampling.temperature = NAN, "temperature is");
    ASSERT_REFUSED(vkmoe_model_feed(l.model, NULL, 1, &error), VKMOE_ERROR_ARGUMENT, "NULL");
    ASSERT_OK(vkmoe_model_feed(l.model, NULL, 0, &error));
    for (uint32_t i = 0; i < 2; i++) feed_to(&l, i, SHORT_CONTEXT, i ? 1 : SHORT_CONTEXT);
    const vkmoe_feed one_more = {.ids = l.ids[0], .count = 1};
    ASSERT_REFUSED(vkmoe_model_feed(l.model, &one_more, 1, &error), VKMOE_ERROR_ARGUMENT, "60");
    for (uint32_t i = 0; i < 2; i++) expect_sequence(&l, i, SHORT_CONTEXT);
    unload(&l);
}
END_TEST

/* One id has an embedding of NaN, which so reaches the cache of every layer. What lies there past a
 * sequence's end must reach no later token, not even times zero. */
START_TEST(a_nan_is_reported_and_then_forgotten) {
    enum { SPOILED_ID = 100, COUNT = 40 };
    vkmoe_model_weights *weights = generate_model(_i % 2 ? latent_model() : grouped_model());
    const size_t hidden = weights->architecture.hidden;
    ((uint16_t *)weights->embedding.data)[SPOILED_ID * hidden] = 0x7e00;
    loaded l = load(weights, (vkmoe_model_capacity){0});
    for (uint32_t s = 0; s < 2; s++) random_ids(s, SPOILED_ID, l.ids[s], CONTEXT);
    feed_to(&l, 0, HELD, HELD);
    int32_t ids[COUNT] = {[2] = SPOILED_ID}, next_id;
    float probabilities[COUNT];
    vkmoe_feed feeds[] = {next_feed(&l, 1, 5), {.ids = ids, .count = COUNT}};
    if (_i / 2) feeds[1].log_probabilities = probabilities;
    else feeds[1].next_id = &next_id;
    ck_assert_int_ne(vkmoe_model_feed(l.model, feeds, 2, &error), VKMOE_OK);
    ck_assert_msg(strstr(error.message, "finite"), "%s", error.message);
    ck_assert(length_of(&l, 0) == HELD && length_of(&l, 1) == 0);

    /* Logits alone are handed over as they are, and the sequence beside them is sound. */
    feeds[1] = next_feed(&l, 0, COUNT), feeds[1].ids = ids;
    ASSERT_OK(vkmoe_model_feed(l.model, feeds, 2, &error));
    ck_assert(isnan(feeds[1].logits[(size_t)2 * l.vocabulary]));
    expect_sequence(&l, 1, 5);

    vkmoe_model_keep_prefix(l.model, 0, l.ids[0], HELD);
    feed_to(&l, 0, HELD + 3, _i / 2 ? 3 : 1);
    feed_to(&l, 0, HELD + 36, 33);
    expect_sequence(&l, 0, HELD + 36);
    unload(&l);
}
END_TEST

#define BAD_LOAD(field, value, status, words)                                                      \
    do {                                                                                           \
        const vkmoe_model_params params = {.capacity.field = (value)};                             \
        ASSERT_REFUSED(vkmoe_model_load(device, weights, &params, &model, &error), status, words); \
        ck_assert_ptr_null(model);                                                                 \
    } while (0)

START_TEST(bad_loads_are_refused) {
    vkmoe_model_weights *weights = generate_model(grouped_model());
    vkmoe_model *model;
    BAD_LOAD(context, VKMOE_MAX_CONTEXT + 1, VKMOE_ERROR_ARGUMENT, "context is 2097153");
    BAD_LOAD(sequences, VKMOE_MAX_SEQUENCES + 1, VKMOE_ERROR_ARGUMENT, "sequences is 1025");
    BAD_LOAD(step_tokens, VKMOE_MAX_STEP_TOKENS + 1, VKMOE_ERROR_ARGUMENT, "step_tokens is 16385");
    ((vkmoe_block_weights *)weights->blocks)[1].sinks.data = NULL;
    BAD_LOAD(context, 0, VKMOE_ERROR_ARGUMENT, "layer 1: sinks.data is NULL");
    vkmoe_model_destroy(NULL);
    vkmoe_model_weights_destroy(weights);
}
END_TEST

void add_error_tests(TCase *tests) {
    tcase_add_test(tests, bad_feeds_are_refused);
    tcase_add_loop_test(tests, a_nan_is_reported_and_then_forgotten, 0, 4);
    tcase_add_test(tests, bad_loads_are_refused);
}
