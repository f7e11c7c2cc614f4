/* Budgets, and experts in host memory. */
#include "placement/members.h"

#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 70, LAYERS = 4 };

static uint32_t count_resident(const trial *t) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < t->weights->description.experts; i++)
        count += vkmoe_layer_get_seat(t->layer, i).resident;
    return count;
}

static trial loaded(const vkmoe_description *description, uint64_t seed) {
    trial t = trial_make(description, &(vkmoe_generate_params){.seed = seed}, TOKENS);
    trial_load(&t);
    return t;
}

static void use_bytes(uint64_t bytes) {
    char text[32];
    snprintf(text, sizeof text, "%lluB", (unsigned long long)bytes);
    members_use(1, text);
}

START_TEST(what_fits_takes_one_submission_and_no_host_memory) {
    if (_i) members_pretend_card(1ULL << 30, 1ULL << 30);
    trial t = loaded(&V3, 0);
    ck_assert(vkmoe_layer_is_whole(t.layer));
    ck_assert_uint_eq(device->heaps.held_bytes[VKMOE_ON_HOST], device->staging.range.bytes);
    vkmoe_device_reset_counters(device);
    members_check(&t, 1);
    members_check(&t, TOKENS);
    ck_assert_uint_eq(members_total().submissions, 2);
    ck_assert_uint_eq(members_total().readback_waits, 0);
    trial_free(&t);
}
END_TEST

START_TEST(any_share_gives_the_result) {
    static const struct {
        const char *budget;
        uint32_t resident;
    } SHARES[] = {{"25%", 64}, {"1%", 2}, {"0%", 0}};
    members_use(1, SHARES[_i].budget);
    device->slab_bytes = 40 * vkmoe_description_get_sizes(&V3).expert_bytes;
    trial t = loaded(&V3, 0);
    ck_assert(!vkmoe_layer_is_whole(t.layer));
    ck_assert_uint_eq(count_resident(&t), SHARES[_i].resident);
    members_check(&t, 3);
    ck_assert_uint_eq(members_total().readback_waits, 0);
    members_check(&t, TOKENS);
    device->window_bytes = 0; /* a group is then one expert */
    members_check(&t, 32);
    ck_assert_uint_eq(members_total().readback_waits, 2);
    trial_free(&t);
}
END_TEST

/* The two sizes of expert cannot trade slots, so each load makes the other's buffers shrink. */
START_TEST(later_layers_push_earlier_ones_out) {
    const uint64_t budget = vkmoe_description_get_sizes(&V3).total_bytes;
    const vkmoe_description layers[LAYERS] = {V3, V2, V3, V2};
    use_bytes(budget);
    trial t[LAYERS];
    for (uint32_t i = 0; i < LAYERS; i++) {
        t[i] = loaded(&layers[i], i);
        ck_assert_int_eq(vkmoe_layer_is_whole(t[0].layer), !i);
        vkmoe_fit expected, fit = vkmoe_device_get_fit(device);
        ASSERT_OK(vkmoe_fit_estimate(layers, i + 1, &device->budget, NULL, 1, &expected, &error));
        ck_assert_mem_eq(&fit, &expected, sizeof fit);
        ck_assert_uint_le(device->heaps.held_bytes[VKMOE_ON_DEVICE] - device->tokens.range.bytes -
                              device->scratch.range.bytes - device->window.range.bytes,
                          budget);
    }
    const vkmoe_fit fit = vkmoe_device_get_fit(device);
    for (uint32_t i = 0; i < LAYERS; i++)
        ck_assert_double_eq_tol((double)count_resident(&t[i]) / layers[i].experts,
                                (double)fit.resident_experts / (double)fit.experts, 0.01);
    for (uint32_t i = 0; i < 2 * LAYERS; i++) members_check(&t[i / 2], i % 2 ? TOKENS : 2);
    for (uint32_t i = 0; i < LAYERS; i++)
        if (i != 2) trial_free(&t[i]);
    members_check(&t[2], TOKENS);
    ck_assert(vkmoe_layer_is_whole(t[2].layer));
    ck_assert_uint_eq(device->heaps.held_bytes[VKMOE_ON_HOST], device->staging.range.bytes);
    trial_free(&t[2]);
}
END_TEST

START_TEST(a_full_card_spills_and_then_refuses) {
    const uint64_t bytes = vkmoe_description_get_sizes(&V3).total_bytes;
    members_pretend_card(bytes, 3 * bytes / 2);
    trial first = loaded(&V3, 0), second = loaded(&V3, 1), third = trial_make(&V3, NULL, 1);
    const vkmoe_fit fit = vkmoe_device_get_fit(device);
    ck_assert_uint_lt(fit.fixed_bytes + fit.resident_bytes, bytes - bytes / 8);
    vkmoe_device_reset_counters(device);
    ASSERT_REFUSED(vkmoe_layer_load(device, third.weights, NULL, &third.layer, &error),
                   VKMOE_ERROR_MEMORY, "MiB, of which the device can take");
    ck_assert_uint_eq(members_total().submissions, 0);
    members_check(&first, TOKENS);
    members_check(&second, 1);
    trial_free(&first), trial_free(&second);
    use_bytes(1000);
    ASSERT_REFUSED(vkmoe_layer_load(device, third.weights, NULL, &third.layer, &error),
                   VKMOE_ERROR_MEMORY, "and the budget is 0.98 KiB");
    trial_free(&third);
}
END_TEST

/* An integrated GPU whose own heap is a small part of the memory. */
START_TEST(shared_memory_holds_nothing_twice_and_moves_nothing) {
    const uint64_t bytes = vkmoe_description_get_sizes(&V3).total_bytes;
    members_pretend_card(bytes / 2, 4 * bytes);
    device->heaps.shared = true;
    trial t[] = {loaded(&V3, 0), loaded(&V3, 1)};
    const VkDeviceSize *held = device->heaps.held_bytes;
    ck_assert_uint_gt(held[VKMOE_ON_HOST] - device->staging.range.bytes, bytes);
    ck_assert_uint_eq(held[VKMOE_ON_HOST] + held[VKMOE_ON_DEVICE] - device->staging.range.bytes -
                          device->tokens.range.bytes - device->scratch.range.bytes -
                          device->window.range.bytes,
                      2 * bytes);
    for (size_t i = 0; i < VKMOE_COUNT(t); i++) {
        ck_assert(vkmoe_layer_is_whole(t[i].layer));
        members_check(&t[i], TOKENS);
        trial_free(&t[i]);
    }
    ck_assert_uint_eq(members_total().moved_bytes + members_total().missed_bytes, 0);
}
END_TEST

START_TEST(loads_choose_what_starts_resident) {
    members_use(1, "25%");
    double loads[160];
    for (uint32_t i = 0; i < V2.experts; i++) loads[i] = i % 4 == 3 ? 9 : 1;
    const vkmoe_placement_params placement = {{VKMOE_EXTENSION_PLACEMENT, NULL}, .loads = loads};
    trial t = trial_make(&V2, NULL, 1);
    ASSERT_OK(vkmoe_layer_load(device, t.weights, &(vkmoe_layer_params){.next = &placement.head},
                               &t.layer, &error));
    for (uint32_t i = 0; i < V2.experts; i++)
        ck_assert_int_eq(vkmoe_layer_get_seat(t.layer, i).resident, i % 4 == 3);
    trial_free(&t);
}
END_TEST

static PFN_vkAllocateMemory allocate;
static uint32_t urgent_allocations;

static VKAPI_ATTR VkResult VKAPI_CALL note_priority(VkDevice handle,
                                                    const VkMemoryAllocateInfo *info,
                                                    const VkAllocationCallbacks *allocator,
                                                    VkDeviceMemory *memory) {
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext)
        if (link->sType == VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT)
            urgent_allocations += ((const VkMemoryPriorityAllocateInfoEXT *)link)->priority == 1;
    return allocate(handle, info, allocator, memory);
}

START_TEST(resident_weights_have_priority_where_there_is_any) {
    members_use(1, "50%");
    allocate = device->vk.AllocateMemory, device->vk.AllocateMemory = note_priority;
    trial t = loaded(&V2, 0);
    ck_assert_uint_eq(urgent_allocations, device->heaps.has_priority ? 2 : 0);
    trial_free(&t);
}
END_TEST

void add_memory_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_fits_takes_one_submission_and_no_host_memory, 0, 2);
    tcase_add_loop_test(tests, any_share_gives_the_result, 0, 3);
    tcase_add_test(tests, later_layers_push_earlier_ones_out);
    tcase_add_test(tests, a_full_card_spills_and_then_refuses);
    tcase_add_test(tests, shared_memory_holds_nothing_twice_and_moves_nothing);
    tcase_add_test(tests, loads_choose_what_starts_resident);
    tcase_add_test(tests, resident_weights_have_priority_where_there_is_any);
}
