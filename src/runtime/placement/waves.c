#include "runtime/placement/waves.h"

#include "shared.h"

enum {
    /* Below this, or while an expert has less than one pick, few are used twice. */
    LEAST_STREAMED_TOKENS = 8,
    /* Fewer waves need a larger window, and more send each token more often. */
    LEAST_WAVES = 4,
};

bool vkmoe_layer_streams(const vkmoe_layer *layer, uint32_t tokens) {
    return vkmoe_holding_streams(layer->holding) && tokens >= LEAST_STREAMED_TOKENS &&
           (uint64_t)tokens * layer->description.top_k >= layer->description.experts;
}

void vkmoe_waves_plan(vkmoe_waves *waves, uint32_t *homes, uint32_t *places) {
    const vkmoe_holding *holding = waves->layer.holding;
    const VkDeviceSize fitting =
        waves->layer.device->window_bytes / 2 / holding->pool->expert_bytes;
    const uint32_t most = VKMOE_CEIL(holding->count, (uint32_t)LEAST_WAVES);
    waves->wave_experts = waves->streams ? (uint32_t)VKMOE_MIN(fitting, most) : holding->count;
    waves->wave_experts = VKMOE_MAX(waves->wave_experts, 1);
    waves->next_place = *places;
    for (uint32_t i = 0, rank = 0; i < waves->layer.description.experts; i++)
        if (holding->experts[i].holding) homes[i] = *places + rank++ / waves->wave_experts;
    waves->end_place = *places += VKMOE_CEIL(holding->count, waves->wave_experts);
}

/* The window is two halves of a wave's seats each, and then a table. */
static vkmoe_range window_seat(const vkmoe_waves *waves, uint32_t round, uint32_t seat) {
    const VkDeviceSize bytes = waves->layer.holding->pool->expert_bytes;
    return vkmoe_buffer_part(&waves->layer.device->window,
                             (round % 2 * waves->wave_experts + seat) * bytes, bytes);
}

static vkmoe_range window_table(const vkmoe_waves *waves) {
    vkmoe_range table = window_seat(waves, 1, waves->wave_experts);
    table.bytes = waves->layer.table.bytes;
    return table;
}

vkmoe_status vkmoe_waves_reserve(vkmoe_waves *waves, uint32_t rows, VkDeviceSize taken_bytes,
                                 vkmoe_error *error) {
    vkmoe_device *device = waves->layer.device;
    const vkmoe_batch batch = {.flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_NO_SHARED};
    for (uint32_t i = 0; i < (waves->streams ? VKMOE_SLOTS : 1); i++) {
        vkmoe_slice *s = &waves->lanes[i].rows;
        *s = vkmoe_slice_of(&waves->layer, &batch);
        s->arrays[VKMOE_INPUT].sent = s->arrays[VKMOE_OUTPUT].fetched = true;
        s->arrays[VKMOE_EXPERT_IDS].sent = s->arrays[VKMOE_EXPERT_WEIGHTS].sent = true;
        s->in_place = true;
        taken_bytes = vkmoe_slice_lay_out(s, rows, taken_bytes);
    }
    VKMOE_TRY(vkmoe_arrays_reserve(device, taken_bytes, error));
    VKMOE_TRY(vkmoe_scratch_reserve(&waves->layer, rows, error));
    const vkmoe_range table = window_table(waves);
    return waves->streams ? vkmoe_window_reserve(device, table.offset + table.bytes, error)
                          : VKMOE_OK;
}

/* Copies the wave's experts that are picked and missing. */
static void fetch_experts(const vkmoe_waves *waves, const vkmoe_dispatch *dispatch, uint32_t place,
                          uint32_t round, VkCommandBuffer commands) {
    const vkmoe_description *d = &waves->layer.description;
    bool picked[VKMOE_MAX_EXPERTS] = {false};
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        const int32_t *ids = dispatch->expert_ids + (size_t)dispatch->row_tokens[row] * d->top_k;
        for (uint32_t k = 0; k < d->top_k; k++)
            if ((uint32_t)ids[k] < d->experts) picked[ids[k]] = true;
    }
    for (uint32_t i = 0, seat = 0; i < d->experts; i++) {
        const vkmoe_tenant *tenant = &waves->layer.holding->experts[i];
        if (dispatch->homes[i] != place || !vkmoe_tenant_is_on(tenant, VKMOE_ON_HOST)) continue;
        const vkmoe_range to = window_seat(waves, round, seat++);
        if (!picked[i]) continue;
        vkmoe_range_copy(waves->layer.device, commands, vkmoe_tenant_range(tenant), to);
        waves->layer.device->counters.missed_bytes += to.bytes;
    }
}

vkmoe_status vkmoe_waves_record_table(const vkmoe_waves *waves, const uint32_t *homes,
                                      uint32_t place, VkCommandBuffer commands, vkmoe_range *table,
                                      vkmoe_error *error) {
    const vkmoe_holding *holding = waves->layer.holding;
    vkmoe_range ranges[VKMOE_MAX_EXPERTS];
    for (uint32_t i = 0, seat = 0; i < waves->layer.description.experts; i++) {
        const vkmoe_tenant *tenant = &holding->experts[i];
        if (place == VKMOE_NONE || homes[i] != place) ranges[i] = (vkmoe_range){0};
        else if (vkmoe_tenant_is_on(tenant, VKMOE_ON_DEVICE))
            ranges[i] = vkmoe_tenant_range(tenant);
        else ranges[i] = window_seat(waves, waves->launched, seat++);
    }
    *table = window_table(waves);
    return vkmoe_table_record(waves->layer.plan, commands, ranges, holding->shared, *table, error);
}

/* The first place from this one on that has rows, or the end. */
static uint32_t skip_empty(const vkmoe_waves *waves, const vkmoe_dispatch *dispatch,
                           uint32_t place) {
    while (place < waves->end_place && !vkmoe_dispatch_rows(dispatch, place)) place++;
    return place;
}

vkmoe_status vkmoe_waves_launch(vkmoe_waves *waves, const vkmoe_dispatch *dispatch,
                                const vkmoe_slice *tokens, vkmoe_error *error) {
    const uint32_t place = skip_empty(waves, dispatch, waves->next_place), round = waves->launched;
    if (place == waves->end_place) return VKMOE_OK;
    vkmoe_device *device = waves->layer.device;
    vkmoe_lane *lane = &waves->lanes[round % VKMOE_SLOTS];
    vkmoe_slice *s = &lane->rows;
    lane->place = place, s->tokens = vkmoe_dispatch_rows(dispatch, place);
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(device, round % VKMOE_SLOTS, &commands, error));
    vkmoe_dispatch_pack(dispatch, place, &tokens->input, (uint32_t)tokens->first,
                        vkmoe_slice_staged(s, VKMOE_INPUT), vkmoe_slice_staged(s, VKMOE_EXPERT_IDS),
                        vkmoe_slice_staged(s, VKMOE_EXPERT_WEIGHTS));
    vkmoe_forward forward = vkmoe_slice_forward(s, &waves->layer, VKMOE_INPUT);
    if (waves->streams) {
        if (!round) fetch_experts(waves, dispatch, place, round, commands);
        VKMOE_TRY(vkmoe_waves_record_table(waves, dispatch->homes, place, commands, &forward.table,
                                           error));
    }
    vkmoe_slice_copy_in(s, commands);
    waves->next_place = skip_empty(waves, dispatch, place + 1);
    /* No barrier lies between these copies and the forward. */
    if (waves->next_place < waves->end_place)
        fetch_experts(waves, dispatch, waves->next_place, round + 1, commands);
    VKMOE_TRY(vkmoe_pace_record(&waves->layer, &forward, vkmoe_slice_given(s), error));
    vkmoe_slice_fetch(s, commands);
    waves->launched++;
    return vkmoe_queue_submit(device, round % VKMOE_SLOTS, error);
}

vkmoe_status vkmoe_waves_collect(vkmoe_waves *waves, uint32_t round, const vkmoe_dispatch *dispatch,
                                 float *sums, vkmoe_error *error) {
    if (round >= waves->launched) return VKMOE_OK;
    const vkmoe_lane *lane = &waves->lanes[round % VKMOE_SLOTS];
    VKMOE_TRY(vkmoe_queue_wait_for(waves->layer.device, round % VKMOE_SLOTS, error));
    vkmoe_dispatch_combine(dispatch, lane->place, vkmoe_slice_staged(&lane->rows, VKMOE_OUTPUT),
                           sums);
    return VKMOE_OK;
}
