/* The core as a host uses it: its features, ranges, staging and scratch. The rig lends the memory.
 */
#include "gpu/context.h"
#include "gpu/rig.h"

#include <stdlib.h>

enum { TOKENS = 100, HIDDEN = 160, EXPERTS = 6, TOP_K = 2, GUARD_BYTES = 48, GUARD = 0xa5 };

static const vkmoe_description LAYER = {.hidden = HIDDEN,
                                        .experts = EXPERTS,
                                        .top_k = TOP_K,
                                        .hash_rows = 2000,
                                        .shared_gated = true,
                                        .routed = {.width = 70,
                                                   .gate_format = VKMOE_FORMAT_FP4,
                                                   .up_format = VKMOE_FORMAT_FP8,
                                                   .biased = true},
                                        .shared = {.width = 32, .down_format = VKMOE_FORMAT_Q5_0}};

/* Everything lies in one host-visible buffer, at the least alignment, with guards between. */
static vkmoe_buffer arena;
static vkmoe_range taken[32];
static uint32_t taken_count;
static trial t;
static const vkmoe_plan *plan;
static vkmoe_forward forward;

static uint8_t *bytes_of(vkmoe_range range) { return arena.mapped + range.offset; }

static vkmoe_range take(VkDeviceSize bytes) {
    const VkDeviceSize end =
        taken_count ? taken[taken_count - 1].offset + taken[taken_count - 1].bytes : 0;
    taken[taken_count] = vkmoe_buffer_part(&arena, VKMOE_ROUND_UP(end, 16U) + GUARD_BYTES, bytes);
    return taken[taken_count++];
}

static VkCommandBuffer begin(void) {
    ASSERT_OK(vkmoe_queue_begin(device, &error));
    return device->open->commands;
}

/* Through staging that holds little more than one band. */
static vkmoe_range upload(uint32_t part, VkDeviceSize bytes, vkmoe_range staging_range) {
    vkmoe_upload progress = {.weights = t.weights, .part = part, .destination = take(bytes)};
    uint32_t calls = 0;
    for (; !progress.done; calls++) {
        vkmoe_staging staging = {staging_range, bytes_of(staging_range), 0};
        ASSERT_OK(vkmoe_upload_record(plan, begin(), &progress, &staging, &error));
        ASSERT_OK(vkmoe_queue_finish(device, &error));
    }
    ck_assert_uint_gt(calls, 2);
    return progress.destination;
}

static void set_up(void) {
    t = trial_make(&LAYER, NULL, TOKENS);
    t.batch.tokens = TOKENS;
    ASSERT_OK(vkmoe_device_plan(device, &LAYER, &plan, &error));
    ASSERT_OK(vkmoe_buffer_reserve(device, &arena, 4 << 20, VKMOE_ON_HOST, &error));
    memset(arena.mapped, GUARD, arena.range.bytes);
    taken_count = 0;
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&LAYER);
    const vkmoe_range staging = take(6000);
    vkmoe_range experts[EXPERTS];
    for (uint32_t i = 0; i < EXPERTS; i++) experts[i] = upload(i, sizes.expert_bytes, staging);
    const vkmoe_range shared = upload(VKMOE_PART_SHARED, sizes.shared_bytes, staging);
    forward = (vkmoe_forward){.tokens = TOKENS};
    forward.router = upload(VKMOE_PART_ROUTER, sizes.router_bytes, staging);
    forward.table = take(sizes.table_bytes);
    forward.input = take(4 * TOKENS * HIDDEN);
    forward.output = take(4 * TOKENS * HIDDEN);
    forward.token_ids = take(4 * TOKENS);
    forward.expert_ids = take(4 * TOKENS * TOP_K);
    forward.expert_weights = take(4 * TOKENS * TOP_K);
    ASSERT_OK(vkmoe_table_record(plan, begin(), experts, shared, forward.table, &error));
    ASSERT_OK(vkmoe_queue_finish(device, &error));
}

static void tear_down(void) {
    bool intact = true;
    for (const vkmoe_range *range = taken; range < taken + taken_count; range++)
        for (size_t i = 0; i < GUARD_BYTES; i++)
            intact &= bytes_of(*range)[range->bytes + i] == GUARD;
    vkmoe_buffer_release(device, &arena);
    trial_free(&t);
    ck_assert_msg(intact, "a kernel wrote past a range");
}

static void run(void) {
    memcpy(bytes_of(forward.input), t.input, forward.input.bytes);
    memcpy(bytes_of(forward.token_ids), t.token_ids, forward.token_ids.bytes);
    ASSERT_OK(vkmoe_forward_record(plan, begin(), &forward, &error));
    ASSERT_OK(vkmoe_queue_finish(device, &error));
    memcpy(t.batch.output, bytes_of(forward.output), forward.output.bytes);
    memcpy(t.batch.expert_ids, bytes_of(forward.expert_ids), forward.expert_ids.bytes);
    memcpy(t.batch.expert_weights, bytes_of(forward.expert_weights), forward.expert_weights.bytes);
}

START_TEST(any_scratch_from_one_token_up_works_in_place) {
    static const uint32_t SCRATCH_TOKENS[] = {1, 5, 40, TOKENS};
    forward.scratch = take(vkmoe_plan_get_scratch_bytes(plan, SCRATCH_TOKENS[_i]));
    forward.output = forward.input;
    forward.flags = t.batch.flags = VKMOE_FORWARD_RESIDUAL;
    run();
    trial_verify(&t);
}
END_TEST

START_TEST(a_token_id_outside_the_table_chooses_no_expert) {
    forward.scratch = take(vkmoe_plan_get_scratch_bytes(plan, TOKENS));
    forward.tokens = t.batch.tokens = _i == 0 ? 2 : _i == 1 ? 5 : TOKENS;
    t.token_ids[0] = -1, t.token_ids[1] = (int32_t)LAYER.hash_rows;
    run();
    for (size_t i = 0; i < 2 * TOP_K; i++)
        ck_assert(t.batch.expert_ids[i] == -1 && t.batch.expert_weights[i] == 0);
    t.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    trial_verify(&t);
}
END_TEST

#define ASSERT_FORWARD_REFUSED(change, words)                                                      \
    do {                                                                                           \
        vkmoe_forward f = forward;                                                                 \
        (change);                                                                                  \
        ASSERT_REFUSED(vkmoe_forward_record(plan, VK_NULL_HANDLE, &f, &error),                     \
                       VKMOE_ERROR_ARGUMENT, words);                                               \
    } while (0)

/* With no command buffer, so that anything recorded would be noticed. */
START_TEST(misuse_is_named) {
    forward.scratch = take(vkmoe_plan_get_scratch_bytes(plan, 1));
    ASSERT_FORWARD_REFUSED(f.scratch.bytes--, "scratch has");
    ASSERT_FORWARD_REFUSED(f.tokens++, "input has 64000 bytes, and needs 64640");
    ASSERT_FORWARD_REFUSED(f.output.bytes = VK_WHOLE_SIZE, "VK_WHOLE_SIZE");
    ASSERT_FORWARD_REFUSED(f.router.offset += 4, "not aligned to 16");
    ASSERT_FORWARD_REFUSED(f.token_ids.buffer = VK_NULL_HANDLE, "token_ids has no buffer");
    ASSERT_FORWARD_REFUSED(f.output.offset = f.input.offset + 16, "overlaps");
    ASSERT_FORWARD_REFUSED(f.first_token = UINT32_MAX, "first_token + tokens");
    ASSERT_FORWARD_REFUSED(f.pass_count = 7, "there are 6 passes");
    ASSERT_FORWARD_REFUSED(f.first_pass = VKMOE_PASS_UP, "must be one chunk");
    ASSERT_FORWARD_REFUSED(
        (f.flags = VKMOE_FORWARD_ROUTE_ONLY, f.expert_ids.buffer = VK_NULL_HANDLE), "expert_ids");
    const vkmoe_forward empty = {0};
    ASSERT_OK(vkmoe_forward_record(plan, VK_NULL_HANDLE, &empty, &error));

    vkmoe_staging staging = {take(100), arena.mapped, 0};
    vkmoe_upload part = {.weights = t.weights, .part = EXPERTS, .destination = arena.range};
    ASSERT_REFUSED(vkmoe_upload_record(plan, VK_NULL_HANDLE, &part, &staging, &error),
                   VKMOE_ERROR_ARGUMENT, "has 6 experts");
    part.part = 0;
    ASSERT_REFUSED(vkmoe_upload_record(plan, VK_NULL_HANDLE, &part, &staging, &error),
                   VKMOE_ERROR_ARGUMENT, "staging has 100");
    t.weights->description.routed.clamp = 1;
    ASSERT_REFUSED(vkmoe_upload_record(plan, VK_NULL_HANDLE, &part, &staging, &error),
                   VKMOE_ERROR_ARGUMENT, "description");
}
END_TEST

START_TEST(features_join_the_structs_that_a_host_has) {
    VkPhysicalDeviceVulkan12Features own = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE};
    const char *extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    VkDeviceCreateInfo info = {
        .pNext = &own, .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension};
    vkmoe_additions *additions;
    ASSERT_OK(vkmoe_device_info_extend(&device->vulkan, &info, &additions, &error));
    ck_assert(own.bufferDeviceAddress && own.timelineSemaphore);
    ck_assert_str_eq(info.ppEnabledExtensionNames[0], extension);
    const VkBaseInStructure *link = info.pNext;
    for (; link->pNext; link = link->pNext)
        ck_assert_int_ne(link->sType,
                         VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES);
    ck_assert_ptr_eq(link, &own);
    vkmoe_additions_destroy(additions);
}
END_TEST

START_TEST(only_enabled_features_are_used) {
    VkPhysicalDeviceVulkan12Features own = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    const VkDeviceCreateInfo info = {.pNext = &own};
    const vkmoe_context_params params = {
        .vulkan = device->vulkan, .device = device->handle, .device_info = &info};
    vkmoe_context *context;
    ASSERT_REFUSED(vkmoe_context_create(&params, &context, &error), VKMOE_ERROR_UNSUPPORTED,
                   "bufferDeviceAddress");
    own.bufferDeviceAddress = VK_TRUE;
    ASSERT_OK(vkmoe_context_create(&params, &context, &error));
    const vkmoe_kernel_report report = vkmoe_context_get_kernels(context);
    ck_assert_str_eq(report.few_tokens, "matvec-f32");
    ck_assert_str_eq(report.many_tokens, "tiles-f32");
    ck_assert_uint_eq(report.subgroup_size, 0);
    vkmoe_context_destroy(context);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("core");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "forward");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, any_scratch_from_one_token_up_works_in_place, 0, 4);
    tcase_add_loop_test(tests, a_token_id_outside_the_table_chooses_no_expert, 0, 3);
    tcase_add_test(tests, misuse_is_named);
    tests = rig_case(suite, "features");
    tcase_add_test(tests, features_join_the_structs_that_a_host_has);
    tcase_add_test(tests, only_enabled_features_are_used);
    return suite;
}
