#include "placement/members.h"

#define ROUTING(count, chosen, kept, best)                                                         \
    .hidden = HIDDEN, .experts = (count), .top_k = (chosen), .groups = 8, .groups_kept = (kept),   \
    .group_best = (best)

const vkmoe_description V2 = {ROUTING(160, 6, 3, 1), .routed.width = 16, .scale = 16};
const vkmoe_description V3 = {ROUTING(256, 8, 4, 2), .routed.width = 24, .shared.width = 24,
                              .scoring = VKMOE_SCORING_SIGMOID, .normalize = true};

static vkmoe_device *opened[MOST_MEMBERS], as_opened[MOST_MEMBERS];

static vkmoe_device *member_at(uint32_t index) {
    static const uint32_t DISABLED[] = {
        VKMOE_FEATURE_MATRIX | VKMOE_FEATURE_FLOAT16 | VKMOE_FEATURE_SUBGROUPS,
        VKMOE_FEATURE_MATRIX | VKMOE_FEATURE_SUBGROUPS, VKMOE_FEATURE_MATRIX};
    if (opened[index]) return opened[index];
    opened[0] = device;
    if (index) {
        const vkmoe_device_params params = {.disabled = DISABLED[index < 4 ? index - 1 : 0]};
        ASSERT_OK(vkmoe_device_attach(&device->vulkan, &as_opened[0].info, NULL, &params,
                                      &opened[index], &error));
    }
    as_opened[index] = *opened[index];
    return opened[index];
}

void members_use(uint32_t count, const char *budget) {
    device->member_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        vkmoe_device *member = member_at(i);
        const vkmoe_device *was = &as_opened[i];
        member->vk = was->vk, member->info = was->info;
        member->slab_bytes = was->slab_bytes, member->scratch_bytes = was->scratch_bytes;
        member->slice_bytes = was->slice_bytes;
        member->budget = (vkmoe_memory_params){0}, member->lost = false;
        if (budget) ASSERT_OK(vkmoe_memory_parse(budget, &member->budget, &error));
        ASSERT_OK(vkmoe_heaps_read(member, &error));
        if (budget) ASSERT_OK(vkmoe_memory_parse(budget, &member->budget, &error));
        member->heaps.shared &= !budget; /* also on an integrated GPU */
        vkmoe_device_join(device, member);
    }
    vkmoe_device_reset_counters(device);
}

void members_pretend_card(uint64_t device_bytes, uint64_t host_bytes) {
    device->heaps.apart = true, device->heaps.shared = false;
    device->info.memory_bytes = device_bytes, device->heaps.host_bytes = host_bytes;
    device->scratch_bytes = device_bytes / 16, device->window_bytes = device_bytes / 32;
}

static void be_single(void) { members_use(1, NULL); }

static void require_no_weights(void) {
    for (uint32_t i = 0; i < MOST_MEMBERS && opened[i]; i++) {
        const vkmoe_device *member = opened[i];
        ck_assert_uint_eq(member->fixed_bytes, 0);
        ck_assert_uint_eq(member->heaps.held_bytes[VKMOE_ON_HOST], member->staging.range.bytes);
        ck_assert_uint_eq(member->heaps.held_bytes[VKMOE_ON_DEVICE],
                          member->tokens.range.bytes + member->scratch.range.bytes +
                              member->window.range.bytes);
    }
}

/* So that the rig closes them all. */
static void join_all(void) {
    uint32_t count = 1;
    while (count < MOST_MEMBERS && opened[count]) count++;
    members_use(count, NULL);
}

TCase *members_case(Suite *suite, const char *name) {
    TCase *tests = rig_case(suite, name);
    tcase_add_checked_fixture(tests, be_single, require_no_weights);
    tcase_add_unchecked_fixture(tests, NULL, join_all);
    return tests;
}

vkmoe_counters members_total(void) {
    uint64_t sums[sizeof(vkmoe_counters) / sizeof(uint64_t)] = {0}, own[VKMOE_COUNT(sums)];
    vkmoe_counters counters;
    for (uint32_t i = 0; i < vkmoe_device_count_members(device); i++) {
        counters = vkmoe_device_get_counters(vkmoe_device_get_member(device, i));
        memcpy(own, &counters, sizeof own);
        for (size_t j = 0; j < VKMOE_COUNT(sums); j++) sums[j] += own[j];
    }
    memcpy(&counters, sums, sizeof sums);
    return counters;
}

uint32_t members_pending(uint32_t member) {
    uint32_t count = 0;
    for (size_t i = 0; i < VKMOE_COUNT(device->submissions); i++)
        count += device->members[member]->submissions[i].pending;
    return count;
}

double members_check(trial *t, uint32_t tokens) {
    trial_load(t);
    t->batch.tokens = tokens;
    memset(t->batch.output, 0xff, sizeof(float) * tokens * t->weights->description.hidden);
    ASSERT_OK(vkmoe_layer_run(t->layer, &t->batch, &error));
    return trial_verify(t);
}
