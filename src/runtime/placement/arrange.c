#include "runtime/placement/arrange.h"

#include "runtime/placement/move.h"
#include "runtime/queue.h"
#include "shared.h"
#include <stdlib.h>
#include <string.h>

vkmoe_fit vkmoe_device_get_fit(const vkmoe_device *member) {
    vkmoe_fit fit = {.fixed_bytes = member->fixed_bytes};
    for (const vkmoe_pool *pool = member->pools; pool; pool = pool->next)
        vkmoe_fit_add(&fit, pool, pool->taken[VKMOE_ON_DEVICE]);
    return fit;
}

vkmoe_demand vkmoe_demand_of(const vkmoe_device *member) {
    return (vkmoe_demand){member->fixed_bytes, member->working_bytes,         member->pools,
                          member->budget,      vkmoe_device_get_room(member), !member->heaps.apart};
}

vkmoe_status vkmoe_experts_check(vkmoe_device *device, vkmoe_error *error) {
    uint64_t host_taken = 0;
    for (uint32_t i = 0; i < device->member_count; i++) {
        const vkmoe_demand demand = vkmoe_demand_of(device->members[i]);
        const vkmoe_fit fit = vkmoe_fit_divide(&demand);
        VKMOE_TRY_ON(device->members[i], vkmoe_fit_check(&demand, &fit, &host_taken, error));
    }
    return VKMOE_OK;
}

static vkmoe_status finish_and_wait(vkmoe_mover *mover, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_mover_finish(mover, error));
    return vkmoe_queue_wait(mover->pool->device, error);
}

/* Marks the newest slabs on the device, until the others have few enough slots. Returns how many
 * experts they have. */
static uint32_t mark_closing(vkmoe_pool *pool, uint32_t slots) {
    uint32_t kept = pool->slots[VKMOE_ON_DEVICE], leaving = 0;
    for (vkmoe_slab *slab = pool->slabs; slab; slab = slab->next) {
        slab->closing = kept > slots && slab->where == VKMOE_ON_DEVICE;
        if (slab->closing) kept -= slab->slots, leaving += slab->slots - slab->free_count;
    }
    return leaving;
}

/* A buffer cannot shrink, so whole ones are emptied and released. If that frees too many slots,
 * they are added again in slabs that halve in size, so that the next load has less to empty. */
static vkmoe_status shrink(vkmoe_pool *pool, uint32_t slots, vkmoe_error *error) {
    const uint32_t *held = &pool->slots[VKMOE_ON_DEVICE];
    if (*held <= slots) return VKMOE_OK;
    uint32_t leaving = mark_closing(pool, slots);
    const uint32_t on_host = VKMOE_MAX(pool->taken[VKMOE_ON_HOST] + leaving, pool->count - slots);
    VKMOE_TRY(vkmoe_pool_grow(pool, VKMOE_ON_HOST, on_host, error));
    vkmoe_mover mover = {.pool = pool};
    for (vkmoe_placed_expert **at = pool->experts; leaving; at++) {
        if (!(*at)->slab || !(*at)->slab->closing) continue;
        VKMOE_TRY(vkmoe_mover_move(&mover, *at, VKMOE_ON_HOST, error));
        leaving--;
    }
    VKMOE_TRY(finish_and_wait(&mover, error));
    vkmoe_pool_trim_in(pool, VKMOE_ON_DEVICE);
    while (*held < slots)
        VKMOE_TRY(vkmoe_pool_grow(pool, VKMOE_ON_DEVICE, slots - (slots - *held) / 2, error));
    return VKMOE_OK;
}

static int hottest_first(const void *left, const void *right) {
    const vkmoe_placed_expert *a = *(vkmoe_placed_expert *const *)left,
                              *b = *(vkmoe_placed_expert *const *)right;
    if (a->heat[VKMOE_LASTING] != b->heat[VKMOE_LASTING])
        return a->heat[VKMOE_LASTING] > b->heat[VKMOE_LASTING] ? -1 : 1;
    if (a->order != b->order) return a->order < b->order ? -1 : 1;
    return vkmoe_expert_is_on(b, VKMOE_ON_DEVICE) - vkmoe_expert_is_on(a, VKMOE_ON_DEVICE);
}

/* How many of the first `count` go before this one. */
static uint32_t rank_among(vkmoe_placed_expert *const *experts, uint32_t count,
                           vkmoe_placed_expert *expert) {
    uint32_t low = 0;
    while (low < count) {
        const uint32_t middle = low + (count - low) / 2;
        if (hottest_first(&experts[middle], &expert) <= 0) low = middle + 1;
        else count = middle;
    }
    return low;
}

/* While no layer runs, a load finds all experts but its own in order, and only merges those in. */
static void sort(vkmoe_pool *pool) {
    vkmoe_placed_expert **experts = pool->experts, *added[VKMOE_MAX_EXPERTS];
    uint32_t sorted = pool->count - pool->sorted <= VKMOE_COUNT(added) ? pool->sorted : 0,
             left = pool->count - sorted;
    qsort(experts + sorted, left, sizeof(void *), hottest_first);
    pool->sorted = pool->count;
    if (!sorted) return;
    memcpy(added, experts + sorted, left * sizeof(void *));
    for (; left; left--) {
        const uint32_t rank = rank_among(experts, sorted, added[left - 1]);
        memmove(experts + rank + left, experts + rank, (sorted - rank) * sizeof(void *));
        experts[rank + left - 1] = added[left - 1], sorted = rank;
    }
}

/* Brings the first `count` experts from `begin` on that lie on the other side to `where`. */
static vkmoe_status gather(vkmoe_pool *pool, uint32_t begin, uint32_t count, vkmoe_memory where,
                           vkmoe_error *error) {
    const vkmoe_memory other = where == VKMOE_ON_HOST ? VKMOE_ON_DEVICE : VKMOE_ON_HOST;
    VKMOE_TRY(vkmoe_pool_grow(pool, where, pool->taken[where] + count, error));
    vkmoe_mover mover = {.pool = pool};
    for (vkmoe_placed_expert **at = pool->experts + begin; count; at++) {
        if (!vkmoe_expert_is_on(*at, other)) continue;
        VKMOE_TRY(vkmoe_mover_move(&mover, *at, where, error));
        count--;
    }
    return finish_and_wait(&mover, error);
}

/* Leaves the first `resident` on the device and the rest on the host, of those that have a slot. */
static vkmoe_status divide(vkmoe_pool *pool, uint32_t resident, vkmoe_error *error) {
    uint32_t leading[2] = {0, 0};
    for (uint32_t i = 0; i < resident; i++)
        if (pool->experts[i]->slab) leading[pool->experts[i]->slab->where]++;
    const uint32_t evicted = pool->taken[VKMOE_ON_DEVICE] - leading[VKMOE_ON_DEVICE];
    VKMOE_TRY(vkmoe_pool_grow(pool, VKMOE_ON_HOST, pool->count - resident, error));
    VKMOE_TRY(gather(pool, resident, evicted, VKMOE_ON_HOST, error));
    return gather(pool, 0, leading[VKMOE_ON_HOST], VKMOE_ON_DEVICE, error);
}

static vkmoe_status arrange(vkmoe_pool *pool, uint32_t resident, vkmoe_error *error) {
    /* Where no expert moves, those without a slot are the newest, and so the last. */
    const bool moves = resident < pool->count || pool->taken[VKMOE_ON_HOST];
    VKMOE_TRY(vkmoe_pool_grow(pool, VKMOE_ON_DEVICE, resident, error));
    if (moves) VKMOE_TRY(divide(pool, resident, error));
    for (uint32_t i = moves ? 0 : pool->taken[VKMOE_ON_DEVICE]; i < pool->count; i++) {
        vkmoe_placed_expert *expert = pool->experts[i];
        if (!expert->slab) vkmoe_slot_take(expert, i < resident ? VKMOE_ON_DEVICE : VKMOE_ON_HOST);
        /* Resident experts come first, so this stays set if any of a layer's is on the host. */
        expert->set->streams = i >= resident;
    }
    return VKMOE_OK;
}

static vkmoe_status arrange_pools(vkmoe_device *member, vkmoe_error *error) {
    vkmoe_demand demand = vkmoe_demand_of(member);
    /* With one memory, all that was admitted stays resident, whatever others have taken since. */
    if (member->heaps.shared) demand.room.device_bytes = UINT64_MAX;
    vkmoe_fit_divide(&demand);
    VKMOE_TRY(vkmoe_queue_wait(member, error));
    for (vkmoe_pool *pool = member->pools; pool; pool = pool->next) {
        if (pool->resident < pool->count) sort(pool);
        VKMOE_TRY(shrink(pool, pool->resident, error));
    }
    for (vkmoe_pool *pool = member->pools; pool; pool = pool->next)
        VKMOE_TRY(arrange(pool, pool->resident, error));
    return VKMOE_OK;
}

vkmoe_status vkmoe_experts_arrange(vkmoe_device *member, vkmoe_error *error) {
    const vkmoe_status status = vkmoe_queue_drain(member, arrange_pools(member, error));
    for (vkmoe_pool *pool = member->pools; pool; pool = pool->next) {
        vkmoe_pool_trim(pool);
        /* A layer that a failure leaves in host memory must not read it all over the bus. */
        for (uint32_t i = 0; status != VKMOE_OK && i < pool->count; i++)
            pool->experts[i]->set->streams |= vkmoe_expert_is_on(pool->experts[i], VKMOE_ON_HOST);
    }
    member->has_new_room = false;
    return status;
}

vkmoe_status vkmoe_experts_prepare(vkmoe_device *device, vkmoe_error *error) {
    for (uint32_t i = 0; i < device->member_count; i++) {
        vkmoe_device *member = device->members[i];
        /* Without the memory to move them, experts work where they are. */
        if (member->has_new_room && vkmoe_device_get_fit(member).host_bytes)
            vkmoe_experts_arrange(member, NULL);
    }
    return vkmoe_device_check(device, error);
}
