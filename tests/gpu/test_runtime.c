/* The runtime: memory, slices of large batches, chains and failures. */
#include "gpu/context.h"
#include "gpu/rig.h"
#include "util/clock.h"

#include <stdlib.h>

enum { TOKENS = 90, HIDDEN = 32 };
static const vkmoe_description LAYER = {
    .hidden = HIDDEN, .experts = 9, .top_k = 2, .routed.width = 32, .shared.width = 40};

static vkmoe_device unchanged;
static void save_device(void) { unchanged = *device; }
static void restore_device(void) {
    device->vk = unchanged.vk, device->lost = false, device->info = unchanged.info;
    device->heaps.host_bytes = unchanged.heaps.host_bytes;
    device->slab_bytes = unchanged.slab_bytes, device->scratch_bytes = unchanged.scratch_bytes;
}

static void note_progress(void *user, uint64_t done_bytes, uint64_t total_bytes) {
    *(double *)user = (double)done_bytes / (double)total_bytes;
}

START_TEST(small_limits_split_weights_and_batches) {
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&LAYER);
    device->slab_bytes = 2 * sizes.expert_bytes;
    trial t = trial_make(&LAYER, NULL, TOKENS);
    double progress = 0;
    const vkmoe_layer_params params = {.progress = note_progress, .user = &progress};
    ASSERT_OK(vkmoe_layer_load(device, t.weights, &params, &t.layer, &error));
    ck_assert_double_eq(progress, 1);
    uint32_t slabs = 0;
    for (const vkmoe_slab *slab = t.layer->set->pool->slabs; slab; slab = slab->next) slabs++;
    ck_assert_uint_eq(slabs, 5);
    const vkmoe_fit fit = vkmoe_device_get_fit(device);
    ck_assert_uint_eq(fit.fixed_bytes + fit.resident_bytes, sizes.total_bytes);
    device->scratch_bytes = vkmoe_plan_get_scratch_bytes(t.layer->plan, 20);
    trial_check(&t, TOKENS);
    trial_free(&t);
}
END_TEST

START_TEST(more_tokens_than_a_grid_has_workgroups) {
    const vkmoe_description tiny = {.hidden = 3,
                                    .experts = 2,
                                    .top_k = 1,
                                    .routed.width = 2,
                                    .shared.width = (uint32_t)_i,
                                    .shared_gated = _i};
    trial t = trial_make(&tiny, NULL, 70000);
    trial_check(&t, 70000);
    trial_free(&t);
}
END_TEST

START_TEST(no_tokens_need_no_arrays) {
    trial t = trial_make(&LAYER, NULL, 1);
    trial_load(&t);
    ASSERT_OK(vkmoe_layer_run(t.layer, &(vkmoe_batch){0}, &error));
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &(vkmoe_batch){.tokens = 1}, &error),
                   VKMOE_ERROR_ARGUMENT, "input");
    trial_free(&t);
}
END_TEST

START_TEST(a_chain_equals_its_layers_in_turn) {
    trial t = trial_make(&LAYER, NULL, TOKENS),
          other =
              trial_make(&LAYER, &(vkmoe_generate_params){.seed = 1, .router_only = true}, TOKENS);
    trial_load(&t);
    ASSERT_OK(vkmoe_layer_load(device, other.weights, &(vkmoe_layer_params){.experts_of = t.layer},
                               &other.layer, &error));
    vkmoe_layer *const chain[] = {t.layer, other.layer, t.layer};
    t.batch.flags = VKMOE_FORWARD_RESIDUAL, t.batch.tokens = _i ? TOKENS : 1;
    double seconds[2] = {0, 0};
    ASSERT_OK(vkmoe_chain_time(chain, 3, &t.batch, seconds, 2, &error));
    ck_assert(seconds[0] > 0 && seconds[1] > 0);
    const vkmoe_batch in_place = {
        .tokens = t.batch.tokens, .flags = t.batch.flags, .input = t.input, .output = t.input};
    for (size_t i = 0; i < VKMOE_COUNT(chain); i++)
        ASSERT_OK(vkmoe_layer_run(chain[i], &in_place, &error));
    ck_assert_mem_eq(t.batch.output, t.input, sizeof(float) * t.batch.tokens * HIDDEN);

    /* The second layer is its own router on the first one's experts. */
    other.weights->experts = t.weights->experts, other.weights->shared = t.weights->shared;
    trial_check(&other, TOKENS);
    trial_free(&other);
    trial_free(&t);
}
END_TEST

START_TEST(passes_add_up_to_no_more_than_the_wall_time) {
    trial t = trial_make(&LAYER, NULL, TOKENS);
    trial_check(&t, TOKENS);
    device->scratch_bytes = vkmoe_plan_get_scratch_bytes(t.layer->plan, 70);
    double seconds[2][VKMOE_PASS_COUNT], total = 0;
    const vkmoe_moment start = vkmoe_now();
    ASSERT_OK(vkmoe_chain_time_passes(&t.layer, 1, &t.batch, seconds[0], 2, &error));
    const double wall = vkmoe_seconds_since(start);
    for (size_t i = 0; i < 2 * VKMOE_PASS_COUNT; i++) total += seconds[i % 2][i / 2];
    ck_assert(seconds[0][VKMOE_PASS_UP] > 0 && seconds[1][VKMOE_PASS_UP] > 0);
    ck_assert_double_le(total, wall);
    trial_verify(&t);
    trial_free(&t);
}
END_TEST

/* A kernel that the compiler had emptied would seem faster than any device is. */
START_TEST(ceilings_are_plausible) {
    vkmoe_ceilings found;
    ASSERT_OK(vkmoe_device_measure(device, &found, &error));
    const double most = device->info.kind == VKMOE_DEVICE_SOFTWARE ? 1e13 : 1e16;
    ck_assert(found.read_bytes_per_second > 1e7 && found.read_bytes_per_second < most / 10);
    ck_assert(found.plain_flops > 1e7 && found.plain_flops < most);
    ck_assert_int_eq(found.matrix_flops > 1e6, vkmoe_device_get_kernels(device).matrix_m != 0);
    ck_assert(found.matrix_flops < most && found.dispatch_seconds > 1e-8 &&
              found.dispatch_seconds < 0.1);
    double from_host;
    ASSERT_OK(vkmoe_device_measure_host(device, &from_host, &error));
    ck_assert(from_host > 1e7 && from_host < most / 10);
}
END_TEST

START_TEST(a_layer_too_large_is_refused) {
    trial t = trial_make(&LAYER, NULL, 1);
    device->heaps.host_bytes = 0;
    device->info.memory_bytes = vkmoe_description_get_sizes(&LAYER).total_bytes - 1;
    ASSERT_REFUSED(vkmoe_layer_load(device, t.weights, NULL, &t.layer, &error), VKMOE_ERROR_MEMORY,
                   "the layer needs");
    ck_assert(!t.layer && !device->fixed_bytes && !vkmoe_device_get_fit(device).experts);
    trial_free(&t);
}
END_TEST

static VKAPI_ATTR VkResult VKAPI_CALL lose_device(VkQueue queue, uint32_t count,
                                                  const VkSubmitInfo *infos, VkFence fence) {
    (void)queue, (void)count, (void)infos, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

START_TEST(a_lost_device_stays_lost) {
    trial t = trial_make(&LAYER, NULL, 1);
    trial_check(&t, 1);
    device->vk.QueueSubmit = lose_device;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_DEVICE, "lost");
    device->vk = unchanged.vk;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_DEVICE, "lost");
    trial_free(&t);
}
END_TEST

START_TEST(missing_arguments_are_refused) {
#define MISSING(call) ASSERT_REFUSED(call, VKMOE_ERROR_ARGUMENT, " is NULL")
    trial t = trial_make(&LAYER, NULL, 1);
    trial_load(&t);
    t.batch.tokens = 1;
    vkmoe_layer *none = NULL;
    double seconds;
    MISSING(vkmoe_layer_load(NULL, t.weights, NULL, &none, &error));
    MISSING(vkmoe_layer_load(device, NULL, &(vkmoe_layer_params){.experts_of = t.layer}, &none,
                             &error));
    MISSING(vkmoe_layer_run(none, &t.batch, &error));
    MISSING(vkmoe_chain_time(&none, 1, &t.batch, &seconds, 1, &error));
    MISSING(vkmoe_chain_time(&t.layer, 1, NULL, &seconds, 1, &error));
    MISSING(vkmoe_chain_time(&t.layer, 1, &t.batch, NULL, 1, &error));
    MISSING(vkmoe_device_measure(device, NULL, &error));
    MISSING(vkmoe_device_measure_host(NULL, &seconds, &error));
    trial_free(&t);
}
END_TEST

/* An AMD card without a resizable BAR. */
START_TEST(weights_avoid_the_small_window) {
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                host = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                       VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkPhysicalDeviceMemoryProperties memory = {
        4,
        {{local | host, 2}, {host, 1}, {local, 0}, {host | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
        3,
        {{8ULL << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
         {32ULL << 30, 0},
         {256 << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
    ck_assert_uint_eq(vkmoe_memory_type(&memory, 0xf, VKMOE_ON_DEVICE), 2);
    ck_assert_uint_eq(vkmoe_memory_type(&memory, 0xf, VKMOE_ON_HOST), 3);
    ck_assert_uint_eq(vkmoe_memory_type(&memory, 0x2, VKMOE_ON_DEVICE), VK_MAX_MEMORY_TYPES);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("runtime");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "runtime");
    tcase_add_checked_fixture(tests, save_device, restore_device);
    tcase_add_test(tests, small_limits_split_weights_and_batches);
    tcase_add_loop_test(tests, more_tokens_than_a_grid_has_workgroups, 0, 2);
    tcase_add_test(tests, no_tokens_need_no_arrays);
    tcase_add_loop_test(tests, a_chain_equals_its_layers_in_turn, 0, 2);
    tcase_add_test(tests, passes_add_up_to_no_more_than_the_wall_time);
    tcase_add_test(tests, ceilings_are_plausible);
    tcase_add_test(tests, a_layer_too_large_is_refused);
    tcase_add_test(tests, a_lost_device_stays_lost);
    tcase_add_test(tests, missing_arguments_are_refused);
    tcase_add_test(tests, weights_avoid_the_small_window);
    return suite;
}
