#include "runtime/placement/pool.h"

#include "shared.h"
#include <stdlib.h>

vkmoe_pool *vkmoe_pool_find(vkmoe_pool **pools, const vkmoe_description *layer) {
    const VkDeviceSize expert_bytes = vkmoe_description_get_sizes(layer).expert_bytes;
    const bool dense = layer->experts == 1;
    while (*pools && ((*pools)->expert_bytes != expert_bytes || (*pools)->dense != dense))
        pools = &(*pools)->next;
    if (*pools) return *pools;
    *pools = malloc(sizeof **pools);
    if (*pools) **pools = (vkmoe_pool){.expert_bytes = expert_bytes, .dense = dense};
    return *pools;
}

vkmoe_status vkmoe_set_create(vkmoe_layer *layer, const bool *held, vkmoe_error *error) {
    const uint32_t experts = layer->description.experts;
    vkmoe_pool *pool = vkmoe_pool_find(&layer->device->pools, &layer->description);
    if (!pool) return VKMOE_FAIL_MEMORY(error);
    pool->device = layer->device; /* the pool stays in the list, whatever fails below */
    const size_t most = (size_t)pool->count + experts;
    vkmoe_placed_expert **all =
        realloc(pool->experts, most * (sizeof(void *) + sizeof(vkmoe_rank)));
    if (!all) return VKMOE_FAIL_MEMORY(error);
    pool->experts = all;
    pool->ranks = (vkmoe_rank *)(all + most);
    vkmoe_expert_set *set = calloc(1, sizeof *set + experts * sizeof(vkmoe_placed_expert));
    if (!set) return VKMOE_FAIL_MEMORY(error);
    set->pool = pool, set->layer = layer;
    for (uint32_t i = 0; i < experts; i++) set->count += held[i];
    for (uint32_t i = 0, rank = 0; i < experts; i++) {
        if (!held[i]) continue;
        set->experts[i].set = set;
        set->experts[i].order = ((float)rank++ + 0.5F) / (float)set->count;
        all[pool->count++] = &set->experts[i];
    }
    layer->set = set;
    return VKMOE_OK;
}

static void leave_slot(vkmoe_placed_expert *expert) {
    vkmoe_slab *slab = expert->slab;
    if (!slab) return;
    slab->free_slots[slab->free_count++] = expert->slot;
    expert->set->pool->taken[slab->where]--;
    expert->slab = NULL;
}

void vkmoe_set_destroy(vkmoe_expert_set *set) {
    if (!set) return;
    vkmoe_pool *pool = set->pool;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pool->count; i++) {
        if (pool->experts[i]->set == set) leave_slot(pool->experts[i]);
        else pool->experts[kept++] = pool->experts[i];
    }
    pool->count = kept, pool->sorted = 0;
    vkmoe_pool_trim(pool);
    free(set);
}

void vkmoe_pools_destroy(vkmoe_pool *pools) {
    for (vkmoe_pool *pool = pools, *next; pool; pool = next) {
        next = pool->next;
        vkmoe_pool_trim(pool);
        free(pool->experts);
        free(pool);
    }
}

vkmoe_range vkmoe_expert_range(const vkmoe_placed_expert *expert) {
    if (!expert->slab) return (vkmoe_range){0};
    const VkDeviceSize bytes = expert->set->pool->expert_bytes;
    return vkmoe_buffer_part(&expert->slab->buffer, expert->slot * bytes, bytes);
}

static vkmoe_status add_slab(vkmoe_pool *pool, vkmoe_memory where, uint32_t slots,
                             vkmoe_error *error) {
    vkmoe_slab *slab = calloc(1, sizeof *slab + slots * sizeof(uint32_t));
    if (!slab) return VKMOE_FAIL_MEMORY(error);
    const VkDeviceSize bytes = slots * pool->expert_bytes;
    const vkmoe_status status = vkmoe_buffer_reserve(
        pool->device, &slab->buffer, bytes,
        where == VKMOE_ON_HOST ? where : vkmoe_heap_for_weights(pool->device, bytes), error);
    if (status != VKMOE_OK) {
        free(slab);
        return status;
    }
    slab->where = where, slab->slots = slab->free_count = slots;
    for (uint32_t i = 0; i < slots; i++) slab->free_slots[i] = slots - 1 - i;
    slab->next = pool->slabs, pool->slabs = slab;
    pool->slots[where] += slots;
    return VKMOE_OK;
}

vkmoe_status vkmoe_pool_grow(vkmoe_pool *pool, vkmoe_memory where, uint32_t slots,
                             vkmoe_error *error) {
    const VkDeviceSize most = VKMOE_MAX(pool->device->slab_bytes / pool->expert_bytes, 1);
    while (pool->slots[where] < slots)
        VKMOE_TRY(
            add_slab(pool, where, (uint32_t)VKMOE_MIN(most, slots - pool->slots[where]), error));
    return VKMOE_OK;
}

void vkmoe_pool_trim_in(vkmoe_pool *pool, vkmoe_memory where) {
    for (vkmoe_slab **link = &pool->slabs; *link;) {
        vkmoe_slab *slab = *link;
        if (slab->where != where || slab->free_count < slab->slots) {
            link = &slab->next;
            continue;
        }
        *link = slab->next;
        pool->slots[slab->where] -= slab->slots;
        vkmoe_buffer_release(pool->device, &slab->buffer);
        free(slab);
    }
}

void vkmoe_pool_trim(vkmoe_pool *pool) {
    vkmoe_pool_trim_in(pool, VKMOE_ON_DEVICE);
    vkmoe_pool_trim_in(pool, VKMOE_ON_HOST);
}

void vkmoe_slot_take_in(vkmoe_placed_expert *expert, vkmoe_slab *slab) {
    leave_slot(expert);
    expert->slab = slab, expert->slot = slab->free_slots[--slab->free_count];
    expert->set->pool->taken[slab->where]++;
}

void vkmoe_slot_take(vkmoe_placed_expert *expert, vkmoe_memory where) {
    vkmoe_slab *slab = expert->set->pool->slabs;
    while (slab->where != where || !slab->free_count) slab = slab->next;
    vkmoe_slot_take_in(expert, slab);
}
