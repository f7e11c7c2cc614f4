/* Copies experts between seats. */
#include "runtime/placement/cache.h"

#include "runtime/slice.h"

enum { MOVE_SLOT = 1 }; /* so that the next step, in slot 0, is recorded without waiting */

void vkmoe_range_copy(const vkmoe_device *device, VkCommandBuffer commands, vkmoe_range from,
                      vkmoe_range to) {
    const VkBufferCopy copy = {from.offset, to.offset, from.bytes};
    device->vk.CmdCopyBuffer(commands, from.buffer, to.buffer, 1, &copy);
}

vkmoe_status vkmoe_window_reserve(vkmoe_device *device, VkDeviceSize bytes, vkmoe_error *error) {
    if (bytes > device->window.range.bytes) VKMOE_TRY(vkmoe_queue_wait(device, error));
    return vkmoe_buffer_reserve(device, &device->window, bytes, VKMOE_ON_DEVICE, error);
}

vkmoe_status vkmoe_holding_record_table(const vkmoe_holding *holding, VkCommandBuffer commands,
                                        vkmoe_error *error) {
    const vkmoe_layer *layer = holding->layer;
    vkmoe_range ranges[VKMOE_MAX_EXPERTS];
    for (uint32_t i = 0; i < layer->description.experts; i++)
        ranges[i] = vkmoe_tenant_range(&holding->experts[i]);
    return vkmoe_table_record(layer->plan, commands, ranges, holding->shared, layer->table, error);
}

static vkmoe_status refresh_table(const vkmoe_mover *mover, const vkmoe_tenant *tenant,
                                  vkmoe_error *error) {
    if (!tenant || !tenant->holding->stale) return VKMOE_OK;
    tenant->holding->stale = false;
    return vkmoe_holding_record_table(tenant->holding, mover->commands, error);
}

static vkmoe_status submit(const vkmoe_mover *mover, vkmoe_error *error) {
    for (const vkmoe_move *move = mover->moves; move < mover->moves + mover->count; move++) {
        VKMOE_TRY(refresh_table(mover, move->tenant, error));
        VKMOE_TRY(refresh_table(mover, move->other, error));
    }
    return vkmoe_queue_submit(mover->pool->device, MOVE_SLOT, error);
}

static void trade_seats(vkmoe_tenant *a, vkmoe_tenant *b) {
    const vkmoe_tenant was = *a;
    a->slab = b->slab, a->seat = b->seat;
    b->slab = was.slab, b->seat = was.seat;
}

vkmoe_status vkmoe_mover_finish(vkmoe_mover *mover, vkmoe_error *error) {
    if (!mover->count) return VKMOE_OK;
    const vkmoe_status status = submit(mover, error);
    vkmoe_counters *counters = &mover->pool->device->counters;
    while (mover->count) {
        const vkmoe_move *move = &mover->moves[--mover->count];
        if (status != VKMOE_OK && move->other) trade_seats(move->tenant, move->other);
        else if (status != VKMOE_OK) vkmoe_tenant_seat_in(move->tenant, move->from);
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
    return mover->count ? VKMOE_OK : vkmoe_queue_begin(device, MOVE_SLOT, &mover->commands, error);
}

vkmoe_status vkmoe_mover_move(vkmoe_mover *mover, vkmoe_tenant *tenant, vkmoe_memory where,
                              vkmoe_error *error) {
    VKMOE_TRY(admit(mover, 1, error));
    const vkmoe_range from = vkmoe_tenant_range(tenant);
    mover->moves[mover->count++] = (vkmoe_move){.tenant = tenant, .from = tenant->slab};
    vkmoe_tenant_seat(tenant, where);
    vkmoe_range_copy(mover->pool->device, mover->commands, from, vkmoe_tenant_range(tenant));
    tenant->holding->stale = true;
    return VKMOE_OK;
}

vkmoe_status vkmoe_mover_swap(vkmoe_mover *mover, vkmoe_tenant *promoted, vkmoe_tenant *evicted,
                              vkmoe_error *error) {
    vkmoe_device *device = mover->pool->device;
    const VkDeviceSize bytes = mover->pool->expert_bytes;
    VKMOE_TRY(vkmoe_window_reserve(device, bytes, error));
    VKMOE_TRY(admit(mover, 2, error));
    const vkmoe_range spare = vkmoe_buffer_part(&device->window, 0, bytes),
                      ring[] = {spare, vkmoe_tenant_range(promoted), vkmoe_tenant_range(evicted),
                                spare};
    for (size_t i = 1; i < VKMOE_COUNT(ring); i++) {
        vkmoe_range_copy(device, mover->commands, ring[i], ring[i - 1]);
        vkmoe_queue_barrier(device, mover->commands, VKMOE_TRANSFER, VKMOE_TRANSFER);
    }
    mover->moves[mover->count++] = (vkmoe_move){.tenant = promoted, .other = evicted};
    trade_seats(promoted, evicted);
    promoted->holding->stale = evicted->holding->stale = true;
    return VKMOE_OK;
}
