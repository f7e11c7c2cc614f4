/* The first member routes a slice. While the host reads that routing and dispatches the tokens, it
 * goes on to the opening: the residual, the shared expert and, unless it streams them, its own
 * experts. The partial sums of the waves are added to the opening, by round and then by member. */
#include "runtime/placement/spread.h"

#include "runtime/placement/waves.h"
#include "shared.h"
#include <stdlib.h>
#include <string.h>

enum { ROUTING_SLOT, OPENING_SLOT };

typedef struct spread {
    vkmoe_slice tokens; /* on the first member, whose staging also holds the sums */
    vkmoe_dispatch dispatch;
    uint32_t count;
    uint32_t homes[VKMOE_MAX_EXPERTS];
    vkmoe_waves members[]; /* those that hold a part, from the first on */
} spread;

#define TRY_MEMBER(waves, call) VKMOE_TRY(vkmoe_member_blame((waves)->layer.device, call, error))

bool vkmoe_layer_spreads(const vkmoe_layer *layer, uint32_t tokens) {
    return layer->shard_count || vkmoe_layer_streams(layer, tokens);
}

/* The slice with only these arrays on their way. */
static vkmoe_slice only(vkmoe_slice s, uint32_t begin, uint32_t end) {
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++)
        if (i < begin || i >= end) s.arrays[i] = (vkmoe_array){0};
    return s;
}

static vkmoe_status submit_routing(const spread *p, VkCommandBuffer commands, vkmoe_error *error) {
    const vkmoe_layer *layer = &p->members[0].layer;
    vkmoe_forward forward = vkmoe_slice_forward(&p->tokens, layer, VKMOE_INPUT);
    forward.flags = VKMOE_FORWARD_ROUTE_ONLY;
    VKMOE_TRY(vkmoe_pace_record(layer, &forward, NULL, error));
    const vkmoe_slice routing = only(p->tokens, VKMOE_EXPERT_IDS, VKMOE_ARRAY_COUNT);
    vkmoe_slice_fetch(&routing, commands);
    return vkmoe_queue_submit(layer->device, ROUTING_SLOT, error);
}

/* `expert_ids` is NULL while the routing has yet to reach the host. */
static vkmoe_status submit_opening(const spread *p, VkCommandBuffer commands,
                                   const int32_t *expert_ids, vkmoe_error *error) {
    const vkmoe_waves *first = &p->members[0];
    vkmoe_layer paced = first->layer;
    vkmoe_forward forward = vkmoe_slice_forward(&p->tokens, &first->layer, VKMOE_INPUT);
    forward.flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    if (first->streams) {
        VKMOE_TRY(
            vkmoe_waves_record_table(first, p->homes, VKMOE_NONE, commands, &forward.table, error));
        vkmoe_queue_barrier(first->layer.device, commands, VKMOE_TRANSFER, VKMOE_COMPUTE);
        paced.description.top_k = 0; /* That table has no routed expert, so no pick takes time. */
    }
    VKMOE_TRY(vkmoe_pace_record(&paced, &forward, expert_ids, error));
    const vkmoe_slice sums = only(p->tokens, VKMOE_OUTPUT, VKMOE_OUTPUT + 1);
    vkmoe_slice_fetch(&sums, commands);
    return vkmoe_queue_submit(first->layer.device, OPENING_SLOT, error);
}

/* Leaves the routing in the staging, and the opening under way. */
static vkmoe_status open_slice(const spread *p, vkmoe_error *error) {
    vkmoe_device *device = p->tokens.device;
    const bool routes = !(p->tokens.flags & VKMOE_FORWARD_GIVEN_ROUTING);
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(device, routes ? ROUTING_SLOT : OPENING_SLOT, &commands, error));
    vkmoe_slice_copy_in(&p->tokens, commands);
    const int32_t *ids = vkmoe_slice_staged(&p->tokens, VKMOE_EXPERT_IDS);
    if (!routes) return submit_opening(p, commands, ids, error);
    VKMOE_TRY(submit_routing(p, commands, error));
    /* An opening that may have to be cut is paced by the picks that it really has. */
    if (!p->members[0].streams && vkmoe_pace_cuts(p->tokens.tokens))
        VKMOE_TRY(vkmoe_queue_wait_for(device, ROUTING_SLOT, error));
    else ids = NULL;
    VKMOE_TRY(vkmoe_queue_begin(device, OPENING_SLOT, &commands, error));
    VKMOE_TRY(submit_opening(p, commands, ids, error));
    device->counters.readback_waits++;
    return vkmoe_queue_wait_for(device, ROUTING_SLOT, error);
}

/* Gives each expert its wave, and sizes the buffers, which cannot grow once work is under way. */
static vkmoe_status plan_waves(spread *p, vkmoe_error *error) {
    vkmoe_slice *s = &p->tokens;
    const VkDeviceSize opening_bytes = vkmoe_slice_lay_out(s, s->tokens, 0);
    p->dispatch = (vkmoe_dispatch){
        .description = &p->members[0].layer.description, .homes = p->homes, .tokens = s->tokens};
    memset(p->homes, 0xff, p->dispatch.description->experts * sizeof *p->homes);
    for (uint32_t i = 0; i < p->count; i++) {
        vkmoe_waves *waves = &p->members[i];
        waves->launched = 0;
        if (!i && !waves->streams) continue;
        vkmoe_waves_plan(waves, p->homes, &p->dispatch.places);
        TRY_MEMBER(waves, vkmoe_waves_reserve(waves, s->tokens, i ? 0 : opening_bytes, error));
    }
    TRY_MEMBER(p->members, vkmoe_arrays_reserve(s->device, opening_bytes, error));
    TRY_MEMBER(p->members, vkmoe_scratch_reserve(&p->members[0].layer, s->tokens, error));
    p->dispatch.expert_ids = vkmoe_slice_staged(s, VKMOE_EXPERT_IDS);
    p->dispatch.expert_weights = vkmoe_slice_staged(s, VKMOE_EXPERT_WEIGHTS);
    return VKMOE_OK;
}

static vkmoe_status launch_round(spread *p, bool *any, vkmoe_error *error) {
    *any = false;
    for (vkmoe_waves *waves = p->members; waves < p->members + p->count; waves++) {
        const uint32_t before = waves->launched;
        TRY_MEMBER(waves, vkmoe_waves_launch(waves, &p->dispatch, &p->tokens, error));
        *any |= waves->launched > before;
    }
    return VKMOE_OK;
}

/* Every member has its next wave before the host waits for any. */
static vkmoe_status run_waves(spread *p, vkmoe_error *error) {
    float *sums = vkmoe_slice_staged(&p->tokens, VKMOE_OUTPUT);
    bool more;
    VKMOE_TRY(launch_round(p, &more, error));
    TRY_MEMBER(p->members, vkmoe_queue_wait_for(p->tokens.device, OPENING_SLOT, error));
    for (uint32_t round = 0; more; round++) {
        VKMOE_TRY(launch_round(p, &more, error));
        for (vkmoe_waves *waves = p->members; waves < p->members + p->count; waves++)
            TRY_MEMBER(waves, vkmoe_waves_collect(waves, round, &p->dispatch, sums, error));
    }
    return VKMOE_OK;
}

/* By member, where the dispatch went by wave. */
static vkmoe_status count_tokens(const spread *p, vkmoe_error *error) {
    const vkmoe_layer *layer = &p->members[0].layer;
    if (!layer->shard_count) return VKMOE_OK;
    vkmoe_dispatch by_member = {.description = &layer->description,
                                .homes = layer->homes,
                                .places = layer->device->member_count,
                                .tokens = p->dispatch.tokens,
                                .expert_ids = p->dispatch.expert_ids};
    const vkmoe_status status = vkmoe_dispatch_sort(&by_member, error);
    for (uint32_t i = 0; status == VKMOE_OK && i < by_member.places; i++)
        layer->device->members[i]->counters.tokens += vkmoe_dispatch_rows(&by_member, i);
    uint64_t *most = &layer->device->counters.most_members;
    *most = VKMOE_MAX(*most, by_member.most_places);
    vkmoe_dispatch_free(&by_member);
    return status;
}

static vkmoe_status run_slice(spread *p, vkmoe_error *error) {
    VKMOE_TRY(plan_waves(p, error));
    TRY_MEMBER(p->members, open_slice(p, error));
    VKMOE_TRY(vkmoe_dispatch_sort(&p->dispatch, error));
    VKMOE_TRY(run_waves(p, error));
    VKMOE_TRY(count_tokens(p, error));
    const size_t picks = (size_t)p->tokens.tokens * p->dispatch.description->top_k;
    for (vkmoe_waves *waves = p->members; waves < p->members + p->count; waves++) {
        const int32_t *ids = p->dispatch.expert_ids;
        vkmoe_holding_count(waves->layer.holding, ids, picks, !waves->streams);
        if (p->tokens.first + p->tokens.tokens == p->tokens.input.rows)
            TRY_MEMBER(waves, vkmoe_holding_adapt(waves->layer.holding, ids, picks, error));
    }
    vkmoe_slice_deliver(&p->tokens);
    return VKMOE_OK;
}

static vkmoe_status run_slices(spread *p, const vkmoe_extension *next, vkmoe_error *error) {
    vkmoe_slice *s = &p->tokens;
    const uint32_t tokens = s->input.rows;
    uint32_t size = tokens;
    for (uint32_t i = 0; i < p->count; i++) {
        vkmoe_waves *waves = &p->members[i];
        if (i)
            VKMOE_TRY(
                vkmoe_layer_vary(p->members[0].layer.shards[i - 1], next, &waves->layer, error));
        waves->streams = vkmoe_layer_streams(&waves->layer, tokens);
        const uint32_t most = vkmoe_slice_tokens(&waves->layer, tokens, waves->streams);
        size = VKMOE_MIN(size, most);
    }
    for (; s->first < tokens; s->first += size) {
        s->tokens = (uint32_t)VKMOE_MIN(size, tokens - s->first);
        const vkmoe_status status = run_slice(p, error);
        vkmoe_dispatch_free(&p->dispatch);
        VKMOE_TRY(status);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_spread_run(const vkmoe_layer *layer, const vkmoe_extension *next, vkmoe_slice s,
                              vkmoe_error *error) {
    const uint32_t count = 1 + layer->shard_count;
    spread *p = calloc(1, sizeof *p + count * sizeof(vkmoe_waves));
    if (!p) return VKMOE_FAIL_MEMORY(error);
    s.in_place = true;
    s.arrays[VKMOE_EXPERT_IDS].fetched = s.arrays[VKMOE_EXPERT_WEIGHTS].fetched =
        !(s.flags & VKMOE_FORWARD_GIVEN_ROUTING);
    p->tokens = s, p->count = count, p->members[0].layer = *layer;
    const vkmoe_status status = run_slices(p, next, error);
    free(p);
    return status;
}
