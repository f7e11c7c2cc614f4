/* Several devices, their traffic, and the runtime's calls on every placement. */
#include "placement/members.h"

#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 70, MANY = 512 };

static const struct {
    uint32_t members;
    const char *budget;
} SETTINGS[] = {{1, NULL}, {1, "25%"}, {3, NULL}, {2, "25%"}};

START_TEST(traffic_follows_the_formula) {
    const vkmoe_description *d = _i ? &V2 : &V3;
    members_use(8, NULL);
    trial t = trial_make(d, NULL, MANY);
    members_check(&t, MANY);
    ck_assert_uint_eq(vkmoe_device_get_counters(device).most_members, d->groups_kept);
    const uint64_t row = 4 * HIDDEN, routing = 8 * d->top_k;
    for (uint32_t member = 0; member < 8; member++) {
        uint64_t reached = 0;
        for (size_t token = 0; token < MANY; token++) {
            bool here = false;
            for (size_t k = 0; k < d->top_k; k++)
                here |= t.batch.expert_ids[token * d->top_k + k] / (d->experts / 8) == member;
            reached += here;
        }
        const vkmoe_counters c = vkmoe_device_get_counters(vkmoe_device_get_member(device, member));
        ck_assert_uint_eq(c.tokens, reached);
        ck_assert_uint_eq(c.sent_bytes, member ? reached * (row + routing) : MANY * row);
        ck_assert_uint_eq(c.returned_bytes, member ? reached * row : MANY * (row + routing));
    }
    trial_free(&t);
}
END_TEST

/* With one expert in each group, a token's routing goes once for each pick, and its values once. */
START_TEST(a_member_that_streams_is_sent_each_token_once) {
    members_use(_i, "25%");
    for (uint32_t i = 0; i < device->member_count; i++) device->members[i]->window_bytes = 0;
    device->slice_bytes = 4 * HIDDEN * (TOKENS / 3 + 1);
    trial t = trial_make(&V2, NULL, TOKENS);
    members_check(&t, TOKENS);
    ck_assert_uint_eq(members_total().readback_waits, 3); /* one for each slice */
    for (uint32_t i = 0; i < device->member_count; i++) {
        const vkmoe_counters c = vkmoe_device_get_counters(device->members[i]);
        ck_assert_uint_gt(c.misses, TOKENS);
        ck_assert_uint_eq(c.sent_bytes, 4 * HIDDEN * (i ? c.tokens : TOKENS) +
                                            8 * V2.top_k * (c.hits + c.misses));
    }
    trial_free(&t);
}
END_TEST

static PFN_vkQueueSubmit submit;
static uint32_t most_pending;

static VKAPI_ATTR VkResult VKAPI_CALL count_pending(VkQueue queue, uint32_t count,
                                                    const VkSubmitInfo *infos, VkFence fence) {
    most_pending = 1;
    for (uint32_t i = 0; i + 1 < device->member_count; i++) most_pending += members_pending(i) > 0;
    return submit(queue, count, infos, fence);
}

START_TEST(all_members_have_work_before_any_is_waited_for) {
    members_use(4, NULL);
    trial t = trial_make(&V3, NULL, TOKENS);
    submit = device->members[3]->vk.QueueSubmit, device->members[3]->vk.QueueSubmit = count_pending;
    members_check(&t, TOKENS);
    ck_assert_uint_eq(most_pending, 4);
    trial_free(&t);
}
END_TEST

START_TEST(a_table_of_the_callers_and_absent_experts) {
    members_use(3, _i ? "50%" : NULL);
    uint32_t homes[256];
    trial t = trial_make(&V3, NULL, TOKENS);
    for (uint32_t i = 0; i < V3.experts; i++) {
        homes[i] = i % 2 * 2; /* which leaves one member idle */
        if (i % 5 == 4) t.experts[i].gate.data = NULL;
    }
    const vkmoe_placement_params placement = {{VKMOE_EXTENSION_PLACEMENT, NULL}, .homes = homes};
    const vkmoe_layer_params params = {.next = &placement.head};
    homes[7] = 3;
    ASSERT_REFUSED(vkmoe_layer_load(device, t.weights, &params, &t.layer, &error),
                   VKMOE_ERROR_ARGUMENT, "homes[7] is 3, but must be from 0 to 2");
    homes[7] = 2;
    ASSERT_OK(vkmoe_layer_load(device, t.weights, &params, &t.layer, &error));
    ck_assert_uint_eq(vkmoe_layer_get_seat(t.layer, 7).member, 2);
    members_check(&t, 1);
    members_check(&t, TOKENS);
    ck_assert_uint_eq(vkmoe_device_get_counters(device->members[1]).submissions, 0);
    trial_free(&t);
}
END_TEST

static void check_flags(trial *t, uint32_t tokens) {
    t->batch.flags = VKMOE_FORWARD_RESIDUAL | VKMOE_FORWARD_NO_SHARED;
    members_check(t, tokens);
    t->batch.flags = VKMOE_FORWARD_ROUTE_ONLY;
    memset(t->batch.expert_ids, 0xff, sizeof(int32_t) * tokens * V3.top_k);
    members_check(t, tokens);
    t->batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    int32_t *ids = t->batch.expert_ids;
    ids[0] = -1, ids[1] = (int32_t)V3.experts, ids[2] = ids[3] = 255, ids[4] = INT32_MIN;
    members_check(t, tokens);
    t->batch.flags = 0;
}

/* In place, on the transpose, and with no arrays for the routing. */
static void check_views(trial *t, uint32_t tokens) {
    members_check(t, tokens);
    float values[TOKENS * HIDDEN], results[TOKENS * HIDDEN];
    for (size_t i = 0; i < (size_t)tokens * HIDDEN; i++)
        values[i % HIDDEN * tokens + i / HIDDEN] = t->input[i];
    const vkmoe_matrix view = {.data = values,
                               .rows = tokens,
                               .columns = HIDDEN,
                               .row_stride_bytes = 4,
                               .column_stride_bytes = 4ULL * tokens};
    ASSERT_OK(vkmoe_layer_run_view(t->layer, &(vkmoe_batch){.tokens = tokens}, &view, results,
                                   VKMOE_FORMAT_F32, &error));
    ck_assert_mem_eq(results, t->batch.output, sizeof(float) * tokens * HIDDEN);
    memcpy(values, t->input, sizeof values);
    const vkmoe_batch in_place = {.tokens = tokens, .input = values, .output = values};
    ASSERT_OK(vkmoe_layer_run(t->layer, &in_place, &error));
    ck_assert_mem_eq(values, results, sizeof(float) * tokens * HIDDEN);
}

static void check_chain(trial *t, const trial *other, uint32_t tokens) {
    vkmoe_layer *const chain[] = {t->layer, other->layer, t->layer};
    float values[TOKENS * HIDDEN];
    memcpy(values, t->input, sizeof values);
    vkmoe_batch batch = {.tokens = tokens,
                         .flags = VKMOE_FORWARD_RESIDUAL,
                         .input = values,
                         .output = t->batch.output};
    double seconds[12];
    ASSERT_OK(vkmoe_chain_time(chain, 3, &batch, seconds, tokens > 2 ? 2 : 12, &error));
    batch.output = values;
    for (size_t i = 0; i < VKMOE_COUNT(chain); i++)
        ASSERT_OK(vkmoe_layer_run(chain[i], &batch, &error));
    ck_assert_mem_eq(t->batch.output, values, sizeof(float) * tokens * HIDDEN);
}

START_TEST(every_call_works_on_every_placement) {
    members_use(SETTINGS[_i].members, SETTINGS[_i].budget);
    trial t = trial_make(&V3, NULL, TOKENS),
          other = trial_make(&V3, &(vkmoe_generate_params){.seed = 1, .router_only = true}, TOKENS);
    trial_load(&t);
    ASSERT_OK(vkmoe_layer_load(device, other.weights, &(vkmoe_layer_params){.experts_of = t.layer},
                               &other.layer, &error));
    other.weights->experts = t.weights->experts, other.weights->shared = t.weights->shared;
    for (uint32_t tokens = 2; tokens <= TOKENS; tokens += TOKENS - 2) {
        check_chain(&t, &other, tokens);
        ck_assert_int_eq(members_total().promotions > 0, SETTINGS[_i].budget != NULL);
        check_flags(&t, tokens);
        check_views(&t, tokens);
        members_check(&other, tokens);
    }
    trial_free(&other), trial_free(&t);
}
END_TEST

START_TEST(switches_reach_every_member) {
    members_use(2, "25%");
    trial t = trial_make(&V2, NULL, TOKENS);
    const vkmoe_switches switches = {{VKMOE_EXTENSION_SWITCHES, NULL}, .top_k = 3};
    t.batch.next = &switches.head;
    members_check(&t, TOKENS);
    ck_assert_uint_eq(members_total().hits + members_total().misses, TOKENS * 3);
    trial_free(&t);
}
END_TEST

START_TEST(lists_open_members) {
    char list[600];
    vkmoe_memory_params memory = {.head.type = VKMOE_EXTENSION_MEMORY, .bytes = 1};
    vkmoe_device_params params = {.device = list, .disabled = VKMOE_FEATURE_FLOAT16};
    vkmoe_device *opened;
    snprintf(list, sizeof list, "%s", device->info.name); /* lavapipe's has a comma */
    ASSERT_OK(vkmoe_device_open(&params, &opened, &error));
    ck_assert_uint_eq(vkmoe_device_count_members(opened), 1);
    vkmoe_device_close(opened);
    snprintf(list, sizeof list, "%u, %u", device->info.index, device->info.index);
    ASSERT_OK(vkmoe_device_open(&params, &opened, &error));
    ck_assert(vkmoe_device_count_members(opened) == 2 && !vkmoe_device_get_member(opened, 2));
    ck_assert_str_eq(vkmoe_device_get_kernels(vkmoe_device_get_member(opened, 1)).few_tokens,
                     "matvec-f32");
    vkmoe_device_close(opened);
    params.next = &memory.head;
    ASSERT_REFUSED(vkmoe_device_open(&params, &opened, &error), VKMOE_ERROR_ARGUMENT,
                   "bytes goes only");
    params.next = NULL, params.device = "0,,0";
    ASSERT_REFUSED(vkmoe_device_open(&params, &opened, &error), VKMOE_ERROR_ARGUMENT, "none empty");
    const vkmoe_device_params members[] = {{0}, {.device = "no such"}};
    ASSERT_REFUSED(vkmoe_device_open_members(members, 2, &opened, &error), VKMOE_ERROR_ARGUMENT,
                   "no device matches \"no such\"");
    ck_assert_ptr_null(opened);
}
END_TEST

void add_sharding_tests(TCase *tests) {
    tcase_add_loop_test(tests, traffic_follows_the_formula, 0, 2);
    tcase_add_loop_test(tests, a_member_that_streams_is_sent_each_token_once, 1, 3);
    tcase_add_test(tests, all_members_have_work_before_any_is_waited_for);
    tcase_add_loop_test(tests, a_table_of_the_callers_and_absent_experts, 0, 2);
    tcase_add_loop_test(tests, every_call_works_on_every_placement, 1, VKMOE_COUNT(SETTINGS));
    tcase_add_test(tests, switches_reach_every_member);
    tcase_add_test(tests, lists_open_members);
}
