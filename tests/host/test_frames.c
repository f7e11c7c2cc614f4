/* A layer in a frame loop: replayed, spread over submissions, timed, and recorded on threads. */
#include "host/fixture.h"

#include <pthread.h>
#include <stdlib.h>

/* A loop test runs on each layer with 1 token, 5 tokens and many. */
enum { SHAPES = 3 * LAYERS };

static frame frame_of_shape(int shape) {
    const uint32_t tokens = (const uint32_t[]){1, 5, MANY}[shape / LAYERS];
    return frame_make(fixture_layer(shape % LAYERS), tokens, tokens, VKMOE_FORWARD_RESIDUAL);
}

/* Three chunks of many tokens. */
static frame frame_of_chunks(int which) {
    const frame f = frame_make(fixture_layer(which), 3 * MANY, MANY, 0);
    ck_assert_uint_ge(vkmoe_plan_get_chunks(f.layer->plan, f.tokens, f.forward.scratch.bytes), 3);
    return f;
}

START_TEST(one_command_buffer_serves_new_tokens_and_counts) {
    frame f = _i < SHAPES ? frame_of_shape(_i) : frame_of_chunks(_i - SHAPES);
    f.forward.token_count = f.count;
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    frame_record(&f, commands);
    engine_end(commands);
    const uint32_t counts[] = {0, f.tokens, f.tokens / 2, f.tokens + 1, 1, UINT32_MAX, 0};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        frame_fill(&f, 10 + i);
        frame_set_count(&f, counts[i]);
        engine_submit(commands);
        frame_verify(&f, 0, counts[i] < f.tokens ? counts[i] : f.tokens);
    }
}
END_TEST

/* Each bit of `cuts` ends a submission after one pass. */
static void run_in_parts(frame f, uint32_t cuts) {
    for (uint32_t pass = 0; pass + 1 < VKMOE_PASS_COUNT; pass++) {
        if (!(cuts >> pass & 1)) continue;
        f.forward.pass_count = pass + 1 - f.forward.first_pass;
        frame_run(&f);
        f.forward.first_pass = pass + 1;
    }
    f.forward.pass_count = 0;
    frame_run(&f);
}

/* The whole is timed, which keeps its passes apart too, so that both take the same kernels. */
START_TEST(any_split_by_pass_equals_the_whole) {
    frame whole = frame_of_shape(_i);
    const frame split = frame_of_shape(_i);
    frame_set_timed(&whole);
    frame_run(&whole);
    frame_verify(&whole, 0, whole.tokens);
    for (uint32_t cuts = 1; cuts < 1U << (VKMOE_PASS_COUNT - 1); cuts++) {
        memset(engine_bytes(split.all), SPOILED, split.all.bytes);
        frame_fill(&split, 1);
        run_in_parts(split, cuts);
        ck_assert_msg(memcmp(engine_bytes(split.results), engine_bytes(whole.results),
                             whole.results.bytes) == 0,
                      "cuts %#x give other bytes", cuts);
    }
}
END_TEST

START_TEST(a_split_by_pass_must_be_one_chunk_and_name_real_passes) {
    frame f = frame_of_chunks(WIDE);
    f.forward.pass_count = 1;
    ASSERT_REFUSED(vkmoe_forward_record(f.layer->plan, VK_NULL_HANDLE, &f.forward, &error),
                   VKMOE_ERROR_ARGUMENT, "chunk");
    f.forward.tokens = 1;
    f.forward.first_pass = VKMOE_PASS_COMBINE, f.forward.pass_count = 2;
    ASSERT_REFUSED(vkmoe_forward_record(f.layer->plan, VK_NULL_HANDLE, &f.forward, &error),
                   VKMOE_ERROR_ARGUMENT, "pass");
}
END_TEST

/* Ranges of other sizes take other kernels, so their outputs agree within the tolerance only. */
START_TEST(a_split_by_token_range_equals_the_whole) {
    const frame whole = frame_of_chunks(_i);
    frame split = frame_of_chunks(_i);
    frame_run(&whole);
    const uint32_t sizes[] = {1, 5, MANY, 2 * MANY - 6};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        split.forward.tokens = sizes[i];
        frame_run(&split);
        split.forward.first_token += sizes[i];
        frame_verify(&split, 0, split.forward.first_token);
    }
    ck_assert_mem_eq(engine_bytes(split.forward.expert_ids), engine_bytes(whole.forward.expert_ids),
                     whole.forward.expert_ids.bytes);
}
END_TEST

enum { FIRST_QUERY = 3 };

static void require_timestamps(frame f, uint32_t passes) {
    const uint32_t promised =
        1 + passes * vkmoe_plan_get_chunks(f.layer->plan, f.tokens, f.forward.scratch.bytes);
    frame_set_timed(&f);
    f.forward.first_query = FIRST_QUERY, f.forward.query_count = promised - 1;
    ASSERT_REFUSED(vkmoe_forward_record(f.layer->plan, VK_NULL_HANDLE, &f.forward, &error),
                   VKMOE_ERROR_ARGUMENT, "query_count");

    f.forward.query_count = promised;
    frame_run(&f);
    struct {
        uint64_t ticks, available;
    } stamps[ENGINE_QUERIES] = {0};
    vkGetQueryPoolResults(engine.device, f.forward.query_pool, 0, ENGINE_QUERIES, sizeof stamps,
                          stamps, sizeof *stamps,
                          VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT);

    const uint32_t last = FIRST_QUERY + promised - 1;
    for (uint32_t i = 0; i < ENGINE_QUERIES; i++)
        ck_assert_msg(!stamps[i].available == (i < FIRST_QUERY || i > last), "query %u", i);
    for (uint32_t i = FIRST_QUERY; i < last; i++)
        ck_assert_uint_le(stamps[i].ticks, stamps[i + 1].ticks);
    if (passes == VKMOE_PASS_COUNT)
        ck_assert_uint_lt(stamps[FIRST_QUERY].ticks, stamps[last].ticks);
}

START_TEST(exactly_the_promised_timestamps_are_written) {
    const frame f = _i < SHAPES ? frame_of_shape(_i) : frame_of_chunks(_i - SHAPES);
    require_timestamps(f, VKMOE_PASS_COUNT);
    frame_verify(&f, 0, f.tokens);
}
END_TEST

START_TEST(passes_that_are_left_empty_are_timed_too) {
    const uint32_t flags = _i % 2 ? VKMOE_FORWARD_ROUTE_ONLY : VKMOE_FORWARD_GIVEN_ROUTING;
    const uint32_t tokens = _i / 2 ? MANY : 1;
    require_timestamps(frame_make(fixture_layer(WIDE), tokens, tokens, flags), VKMOE_PASS_COUNT);
}
END_TEST

START_TEST(a_part_times_only_its_own_passes) {
    frame f = frame_of_shape(_i);
    f.forward.pass_count = VKMOE_PASS_BUCKET;
    require_timestamps(f, VKMOE_PASS_BUCKET);
    f.forward.first_pass = VKMOE_PASS_BUCKET, f.forward.pass_count = 0;
    require_timestamps(f, VKMOE_PASS_COUNT - VKMOE_PASS_BUCKET);
    frame_verify(&f, 0, f.tokens);
}
END_TEST

enum { THREADS = 2, RECORDINGS = 200 };

typedef struct worker {
    frame frame;
    pthread_barrier_t *start;
    VkCommandPool pool;
    VkCommandBuffer commands;
    vkmoe_status status;
} worker;

/* Many times over, so that the threads do overlap. Check's assertions are not for threads. */
static void *record_often(void *argument) {
    worker *w = argument;
    pthread_barrier_wait(w->start);
    for (uint32_t i = 0; i < RECORDINGS && w->status == VKMOE_OK; i++) {
        w->commands = engine_begin(w->pool);
        w->status =
            vkmoe_forward_record(w->frame.layer->plan, w->commands, &w->frame.forward, NULL);
        engine_end(w->commands);
    }
    return NULL;
}

START_TEST(two_threads_record_one_plan_at_once) {
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){frame_of_shape(_i), &start, .pool = engine_pool()};
        frame_fill(&workers[i].frame, 20 + i);
    }
    for (uint32_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, record_often, &workers[i]), 0);
    for (uint32_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    for (const worker *w = workers; w < workers + THREADS; w++) {
        ck_assert_int_eq(w->status, VKMOE_OK);
        engine_submit(w->commands);
        frame_verify(&w->frame, 0, w->frame.tokens);
    }
}
END_TEST

Suite *test_suite(void) {
    engine_open(0);
    vkmoe_context_params params = engine.params;
    params.debug_utils = true;
    fixture_open(&params);
    Suite *suite = suite_create("frames");
    TCase *tests = fixture_case(suite, "replay");
    tcase_add_loop_test(tests, one_command_buffer_serves_new_tokens_and_counts, 0, SHAPES + LAYERS);
    tests = fixture_case(suite, "splits");
    tcase_add_loop_test(tests, any_split_by_pass_equals_the_whole, 0, SHAPES);
    tcase_add_test(tests, a_split_by_pass_must_be_one_chunk_and_name_real_passes);
    tcase_add_loop_test(tests, a_split_by_token_range_equals_the_whole, 0, LAYERS);
    tests = fixture_case(suite, "timestamps");
    tcase_add_loop_test(tests, exactly_the_promised_timestamps_are_written, 0, SHAPES + LAYERS);
    tcase_add_loop_test(tests, passes_that_are_left_empty_are_timed_too, 0, 4);
    tcase_add_loop_test(tests, a_part_times_only_its_own_passes, 0, SHAPES);
    tests = fixture_case(suite, "threads");
    tcase_add_loop_test(tests, two_threads_record_one_plan_at_once, 0, SHAPES);
    return suite;
}
