/* What the core calls and allocates, seen through a counting table and a counting allocator. */
#include "host/fixture.h"
#include "host/ledger.h"
#include "host/spy.h"

#include <stdio.h>

static vkmoe_context *context;
static layer l;
static char logged[4096];

static void keep_log(void *user, const char *message) {
    const size_t used = strlen(user);
    snprintf((char *)user + used, sizeof logged - used, "%s\n", message);
}

static vkmoe_context_params counted_params(void) {
    vkmoe_context_params params = spy_params();
    params.vulkan.allocator = spy.allocator = &LEDGER_ALLOCATOR;
    params.pipeline_cache = spy.cache;
    params.log = keep_log, params.log_user = logged;
    return params;
}

static void load(const vkmoe_context_params *params, uint32_t which) {
    ASSERT_OK(vkmoe_context_create(params, &context, &error));
    l = layer_make(context, &DESCRIPTIONS[which]);
}

static void set_up(void) {
    const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    ck_assert_int_eq(vkCreatePipelineCache(engine.device, &info, NULL, &spy.cache), VK_SUCCESS);
    spy_rewind();
    *logged = 0;
}

static void unload(void) {
    layer_free(&l);
    vkmoe_context_destroy(context);
    l = (layer){0}, context = NULL;
}

static void tear_down(void) {
    unload();
    vkDestroyPipelineCache(engine.device, spy.cache, NULL);
    ck_assert_msg(!*spy.stranger, "the core asked for %s", spy.stranger);
}

START_TEST(the_allocator_and_the_cache_reach_every_call_and_all_is_freed) {
    const vkmoe_context_params params = counted_params();
    const unsigned heap_calls = ledger.heap_calls;
    VkDeviceCreateInfo info = {0};
    vkmoe_additions *additions;
    ASSERT_OK(vkmoe_device_info_extend(&params.vulkan, &info, &additions, &error));
    ck_assert_uint_gt(ledger.live, 0);
    vkmoe_additions_destroy(additions);
    ASSERT_OK(vkmoe_context_create(&params, &context, &error));
    ASSERT_OK(vkmoe_plan_create(context, &DESCRIPTIONS[WIDE], NULL, &l.plan, &error));
    unload();
    ck_assert_uint_eq(ledger.heap_calls, heap_calls);
    ck_assert_uint_gt(spy.counts.pipelines, 0);
    ck_assert_uint_eq(spy.counts.other_allocators, 0);
    ck_assert_uint_eq(spy.counts.other_caches, 0);
    ck_assert_uint_eq(spy.counts.destroys, spy.counts.creates);
    ck_assert_uint_eq(ledger.live, 0);
}
END_TEST

/* Which shows that the ledger does see the core's use of the heap. */
START_TEST(without_an_allocator_the_heap_is_used) {
    const unsigned heap_calls = ledger.heap_calls, allocations = ledger.allocations;
    ASSERT_OK(vkmoe_context_create(&engine.params, &context, &error));
    ck_assert_uint_gt(ledger.heap_calls, heap_calls);
    ck_assert_uint_eq(ledger.allocations, allocations);
}
END_TEST

/* Every kind of forward, with all that is optional. */
static void record_forwards(VkCommandBuffer commands) {
    const uint32_t tokens[] = {1, 5, MANY, 2 * MANY};
    for (size_t i = 0; i < sizeof tokens / sizeof *tokens; i++) {
        frame f = frame_make(&l, tokens[i], MANY, 0);
        frame_record(&f, commands);
        f.forward.token_count = f.count;
        frame_set_timed(&f);
        frame_record(&f, commands);
    }
}

START_TEST(recording_does_nothing_but_record_for_a_compute_queue) {
    vkmoe_context_params params = counted_params();
    params.debug_utils = true;
    load(&params, _i);
    spy_rewind();
    *logged = 0;
    const unsigned heap_calls = ledger.heap_calls, allocations = ledger.allocations;

    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    ASSERT_OK(vkmoe_probe_record(context, commands, engine_take(VKMOE_PROBE_BYTES), &error));
    layer_record_upload(&l, commands);
    record_forwards(commands);
    engine_end(commands);

    ck_assert_uint_gt(spy.tape.length, 0);
    ck_assert_uint_eq(ledger.heap_calls, heap_calls);
    ck_assert_uint_eq(ledger.allocations, allocations);
    ck_assert_uint_eq(spy.counts.lookups, 0);
    ck_assert_uint_eq(spy.counts.creates + spy.counts.destroys + spy.counts.named, 0);
    ck_assert_uint_eq(spy.counts.graphics_commands, 0);
    ck_assert_uint_eq(spy.counts.open_labels + spy.counts.stray_label_ends, 0);
    ck_assert_str_eq(logged, "");
}
END_TEST

static void record_and_discard(const frame *f) {
    spy_rewind();
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    frame_record(f, commands);
    engine_end(commands);
    ck_assert_uint_eq(spy.counts.open_labels + spy.counts.stray_label_ends, 0);
    for (const command *c = spy.tape.commands; c < spy.tape.commands + spy.tape.length; c++)
        if (c->kind == COMMAND_DISPATCH) ck_assert(c->labelled == (spy.counts.labels > 0));
}

static frame unrun_frame(void) {
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    layer_record_upload(&l, commands);
    engine_end(commands);
    return frame_make(&l, MANY, MANY, 0);
}

START_TEST(debug_utils_names_each_pipeline_and_labels_each_pass) {
    vkmoe_context_params params = counted_params();
    params.debug_utils = true;
    load(&params, WIDE);
    ck_assert_uint_eq(spy.counts.named, spy.counts.pipelines);
    frame f = unrun_frame();
    record_and_discard(&f);
    const char *rest = spy.labels;
    for (uint32_t pass = 0; pass < VKMOE_PASS_COUNT; pass++) {
        rest = strstr(rest, vkmoe_pass_name(pass));
        ck_assert_msg(rest, "\"%s\" lacks %s", spy.labels, vkmoe_pass_name(pass));
    }
    ck_assert_ptr_null(vkmoe_pass_name(VKMOE_PASS_COUNT));
    f.forward.first_pass = VKMOE_PASS_DOWN, f.forward.pass_count = 1;
    record_and_discard(&f);
    ck_assert(strstr(spy.labels, "down") && !strstr(spy.labels, "combine"));
}
END_TEST

START_TEST(nothing_is_named_or_labelled_unasked) {
    const vkmoe_context_params params = counted_params();
    load(&params, WIDE);
    const frame f = unrun_frame();
    ck_assert_uint_eq(spy.counts.named + spy.counts.labels, 0);
    record_and_discard(&f);
    ck_assert_uint_eq(spy.counts.labels, 0);
}
END_TEST

START_TEST(the_log_tells_a_plans_kernels_and_why_not_faster_ones) {
    vkmoe_context_params params = counted_params();
    params.disabled = VKMOE_FEATURE_MATRIX;
    load(&params, WIDE);
    const char *told[] = {vkmoe_plan_get_path(l.plan, 1), vkmoe_plan_get_path(l.plan, MANY),
                          vkmoe_context_get_kernels(context).why_no_matrix};
    for (size_t i = 0; i < sizeof told / sizeof *told; i++)
        ck_assert_msg(strstr(logged, told[i]), "\"%s\" lacks \"%s\"", logged, told[i]);
}
END_TEST

START_TEST(an_unknown_extension_is_refused_with_nothing_made_or_recorded) {
    vkmoe_context_params params = counted_params();
    load(&params, SMALL);
    frame f = unrun_frame();
    spy_rewind();
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    const vkmoe_extension unknown = {.type = 4242};
#define ASSERT_NEXT_REFUSED(call) ASSERT_REFUSED(call, VKMOE_ERROR_UNSUPPORTED, "4242")
    vkmoe_context *no_context;
    params.next = &unknown;
    ASSERT_NEXT_REFUSED(vkmoe_context_create(&params, &no_context, &error));

    vkmoe_plan *no_plan;
    vkmoe_description description = DESCRIPTIONS[SMALL];
    const vkmoe_plan_params plan_params = {.next = &unknown};
    ASSERT_NEXT_REFUSED(vkmoe_plan_create(context, &description, &plan_params, &no_plan, &error));
    description.next = &unknown;
    ASSERT_NEXT_REFUSED(vkmoe_plan_create(context, &description, NULL, &no_plan, &error));

    vkmoe_staging staging = {f.forward.scratch, engine_bytes(f.forward.scratch), 0};
    vkmoe_upload upload = {l.weights, VKMOE_PART_ROUTER, l.router, .next = &unknown};
    ASSERT_NEXT_REFUSED(vkmoe_upload_record(l.plan, commands, &upload, &staging, &error));
    vkmoe_weights weights = *l.weights;
    weights.next = &unknown;
    upload.weights = &weights, upload.next = NULL;
    ASSERT_NEXT_REFUSED(vkmoe_upload_record(l.plan, commands, &upload, &staging, &error));

    f.forward.next = &unknown;
    ASSERT_NEXT_REFUSED(vkmoe_forward_record(l.plan, commands, &f.forward, &error));
    ck_assert_uint_eq(spy.counts.creates + spy.tape.length, 0);
}
END_TEST

Suite *test_suite(void) {
    engine_open(0);
    Suite *suite = suite_create("calls");
    TCase *tests = fixture_case(suite, "calls");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_allocator_and_the_cache_reach_every_call_and_all_is_freed);
    tcase_add_test(tests, without_an_allocator_the_heap_is_used);
    tcase_add_loop_test(tests, recording_does_nothing_but_record_for_a_compute_queue, 0, LAYERS);
    tcase_add_test(tests, debug_utils_names_each_pipeline_and_labels_each_pass);
    tcase_add_test(tests, nothing_is_named_or_labelled_unasked);
    tcase_add_test(tests, the_log_tells_a_plans_kernels_and_why_not_faster_ones);
    tcase_add_test(tests, an_unknown_extension_is_refused_with_nothing_made_or_recorded);
    return suite;
}
