#include "runtime/placement/move.h"

#include "runtime/queue.h"

vkmoe_status vkmoe_window_reserve(vkmoe_device *device, VkDeviceSize bytes, vkmoe_error *error) {
    if (bytes > device->window.range.bytes) VKMOE_TRY(vkmoe_queue_wait(device, error));
    return vkmoe_buffer_reserve(device, &device->window, bytes, VKMOE_ON_DEVICE, error);
}

vkmoe_status vkmoe_set_record_table(const vkmoe_expert_set *set, vkmoe_error *error) {
    const vkmoe_layer *layer = set->layer;
    vkmoe_range ranges[VKMOE_MAX_EXPERTS];
    for (uint32_t i = 0; i < layer->description.experts; i++)
        ranges[i] = vkmoe_expert_range(&set->experts[i]);
    return vkmoe_table_record(layer->plan, layer->device->open->commands, ranges, set->shared,
                              layer->table, error);
}

static vkmoe_status refresh_table(const vkmoe_placed_expert *expert, vkmoe_error *error) {
    if (!expert || !expert->set->stale) return VKMOE_OK;
    expert->set->stale = false;
    return vkmoe_set_record_table(expert->set, error);
}

static vkmoe_status submit(const vkmoe_mover *mover, vkmoe_error *error) {
    for (const vkmoe_move *move = mover->moves; move < mover->moves + mover->count; move++) {
        VKMOE_TRY(refresh_table(move->expert, error));
        VKMOE_TRY(refresh_table(move->other, error));
    }
    return vkmoe_queue_submit(mover->pool->device, error);
}

static void trade_slots(vkmoe_placed_expert *a, vkmoe_placed_expert *b) {
    const vkmoe_placed_expert was = *a;
    a->slab = b->slab, a->slot = b->slot;
    b->slab = was.slab, b->slot = was.slot;
}

vkmoe_status vkmoe_mover_finish(vkmoe_mover *mover, vkmoe_error *error) {
    if (!mover->count) return VKMOE_OK;
    const vkmoe_status status = submit(mover, error);
    vkmoe_counters *counters = &mover->pool->device->counters;
    while (mover->count) {
        const vkmoe_move *move = &mover->moves[--mover->count];
        if (status != VKMOE_OK && move->other) trade_slots(move->expert, move->other);
        else if (status != VKMOE_OK) vkmoe_slot_take_in(move->expert, move->from);
        else if (move->other)
            counters->promotions++, counters->moved_bytes += 2 * mover->pool->expert_bytes;
    }
    mover->bytes = 0;
    return status;
}

/* Makes room in a submission for this many experts to cross the bus. */
static vkmoe_status admit(vkmoe_mover *mover, uint32_t crossings, vkmoe_error *error) {
    vkmoe_device *device = mover->pool->device;
    const double bytes = (double)(crossings * mover->pool->expert_bytes);
    if ((mover->bytes + bytes) / VKMOE_SLOWEST_BUS_BYTES > device->submission_seconds ||
        mover->count == VKMOE_COUNT(mover->moves))
        VKMOE_TRY(vkmoe_mover_finish(mover, error));
    mover->bytes += bytes;
    return mover->count ? VKMOE_OK : vkmoe_queue_begin(device, error);
}

vkmoe_status vkmoe_mover_move(vkmoe_mover *mover, vkmoe_placed_expert *expert, vkmoe_memory where,
                              vkmoe_error *error) {
    VKMOE_TRY(admit(mover, 1, error));
    const vkmoe_range from = vkmoe_expert_range(expert);
    mover->moves[mover->count++] = (vkmoe_move){.expert = expert, .from = expert->slab};
    vkmoe_slot_take(expert, where);
    vkmoe_queue_copy(mover->pool->device, from, vkmoe_expert_range(expert));
    expert->set->stale = true;
    return VKMOE_OK;
}

vkmoe_status vkmoe_mover_swap(vkmoe_mover *mover, vkmoe_placed_expert *promoted,
                              vkmoe_placed_expert *evicted, vkmoe_error *error) {
    vkmoe_device *device = mover->pool->device;
    const VkDeviceSize bytes = mover->pool->expert_bytes;
    VKMOE_TRY(vkmoe_window_reserve(device, bytes, error));
    VKMOE_TRY(admit(mover, 2, error));
    const vkmoe_range spare = vkmoe_buffer_part(&device->window, 0, bytes),
                      ring[] = {spare, vkmoe_expert_range(promoted), vkmoe_expert_range(evicted),
                                spare};
    for (size_t i = 1; i < VKMOE_COUNT(ring); i++) {
        vkmoe_queue_copy(device, ring[i], ring[i - 1]);
        vkmoe_queue_barrier(device, VKMOE_TRANSFER, VKMOE_TRANSFER);
    }
    mover->moves[mover->count++] = (vkmoe_move){.expert = promoted, .other = evicted};
    trade_slots(promoted, evicted);
    promoted->set->stale = evicted->set->stale = true;
    return VKMOE_OK;
}
