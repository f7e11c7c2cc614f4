/* Keeps submissions short, since drivers reset a device that spends 2 s on one. Each plan starts at
 * the pace of the slowest GPU, and the queue corrects that by the time that submissions take.
 *
 * Time decides only where a chunk is cut, and every part keeps more tokens than the mat-vec ever
 * takes. Slices, groups of experts and chunks, which can change a result's bits, follow from sizes
 * alone. */
#include "runtime/pace.h"

#include "runtime/placement/pool.h"
#include "runtime/plans.h"
#include "runtime/queue.h"
#include "shared.h"

enum { LEAST_PART_TOKENS = 65 }; /* one more than the largest value of the knob few_tokens */

/* The routed experts' share of a forward. */
typedef struct picks {
    double count, experts;
} picks;

/* Without `expert_ids`, this is the most that there can be. */
static picks count_picks(const vkmoe_layer *layer, const vkmoe_forward *forward,
                         const int32_t *expert_ids) {
    const vkmoe_description *d = &layer->description;
    const vkmoe_expert_set *set = layer->set;
    if (forward->flags & VKMOE_FORWARD_ROUTE_ONLY) return (picks){0};
    const size_t all = (size_t)forward->tokens * d->top_k;
    if (!expert_ids) return (picks){(double)all, (double)VKMOE_MIN(all, set->count)};
    picks found = {0};
    bool seen[VKMOE_MAX_EXPERTS] = {false};
    expert_ids += (size_t)forward->first_token * d->top_k;
    for (size_t i = 0; i < all; i++) {
        const uint32_t id = (uint32_t)expert_ids[i];
        if (id >= d->experts || !set->experts[id].set) continue;
        found.count++, found.experts += !seen[id];
        seen[id] = true;
    }
    return found;
}

static vkmoe_work work_of(const vkmoe_layer *layer, const vkmoe_forward *forward, picks routed) {
    const vkmoe_description *d = &layer->description;
    const bool routes = !(forward->flags & VKMOE_FORWARD_GIVEN_ROUTING),
               shares = layer->set->shared.bytes &&
                        !(forward->flags & (VKMOE_FORWARD_ROUTE_ONLY | VKMOE_FORWARD_NO_SHARED));
    const double token_rows = (routes ? d->experts : 0) + (shares ? 3.0 * d->shared.width : 0);
    return (vkmoe_work){
        2.0 * d->hidden * (forward->tokens * token_rows + 3.0 * routed.count * d->routed.width),
        (double)((routes ? layer->router.bytes : 0) + (shares ? layer->set->shared.bytes : 0)) +
            routed.experts * (double)layer->set->pool->expert_bytes};
}

static vkmoe_load load_of(const vkmoe_layer *layer, const vkmoe_forward *forward,
                          const int32_t *expert_ids) {
    const vkmoe_expert_set *set = layer->set;
    const picks routed = count_picks(layer, forward, expert_ids);
    vkmoe_load load = {.pace = vkmoe_device_pace(layer->device, layer->plan),
                       .work = work_of(layer, forward, routed)};
    load.seconds = load.work.flops / load.pace->flops + load.work.bytes / load.pace->bytes;
    /* A group of streamed experts has a table of its own, whose experts are all on the device. */
    if (vkmoe_set_streams(set) && forward->table.buffer == layer->table.buffer)
        load.bus_seconds = routed.count * (double)set->pool->expert_bytes / VKMOE_SLOWEST_BUS_BYTES;
    /* Picks that may all go to absent experts must not pass for speed. */
    if (!expert_ids && set->count < layer->description.experts)
        load.work = work_of(layer, forward, (picks){0});
    /* The router's kernel says little about those of the experts. */
    if (forward->flags & VKMOE_FORWARD_ROUTE_ONLY) load.work = (vkmoe_work){0};
    return load;
}

static bool fits(const vkmoe_device *device, vkmoe_load more) {
    return vkmoe_queue_seconds(device) + more.seconds + more.bus_seconds <=
           device->submission_seconds;
}

/* A submission teaches one plan its pace: the one that was expected to take the longest. */
static void add(vkmoe_load *sum, vkmoe_load more) {
    if (more.pace != sum->pace && more.seconds >= sum->seconds)
        sum->pace = more.pace, sum->work = (vkmoe_work){0};
    if (more.pace == sum->pace)
        sum->work.flops += more.work.flops, sum->work.bytes += more.work.bytes;
    sum->seconds += more.seconds, sum->bus_seconds += more.bus_seconds;
}

/* Records as many of the part's tokens as fit a submission, and leaves their count in it. */
static vkmoe_status record_part(const vkmoe_layer *layer, vkmoe_forward *part,
                                const int32_t *expert_ids, vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    vkmoe_load load = load_of(layer, part, expert_ids);
    if (device->open->load.pace && !fits(device, load)) {
        VKMOE_TRY(vkmoe_queue_finish(device, error));
        VKMOE_TRY(vkmoe_queue_begin(device, error));
        load = load_of(layer, part, expert_ids);
    }
    while (vkmoe_pace_cuts(part->tokens) && !fits(device, load))
        part->tokens /= 2, load = load_of(layer, part, expert_ids);
    if (device->open->load.pace) vkmoe_queue_barrier(device, VKMOE_COMPUTE, VKMOE_COMPUTE);
    add(&device->open->load, load);
    return vkmoe_forward_record(layer->plan, device->open->commands, part, error);
}

bool vkmoe_pace_admit(const vkmoe_layer *layer, uint32_t tokens, vkmoe_work beside) {
    vkmoe_device *device = layer->device;
    vkmoe_load load =
        load_of(layer, &(vkmoe_forward){.tokens = tokens, .table = layer->table}, NULL);
    load.work.flops += beside.flops, load.work.bytes += beside.bytes;
    load.seconds += beside.flops / load.pace->flops + beside.bytes / load.pace->bytes;
    if (device->open->load.pace && !fits(device, load)) return false;
    add(&device->open->load, load);
    return true;
}

bool vkmoe_pace_cuts(uint32_t tokens) { return tokens >= 2 * LEAST_PART_TOKENS; }

uint32_t vkmoe_pace_most_parts(const vkmoe_layer *layer, const vkmoe_forward *forward) {
    const uint32_t chunks =
        vkmoe_plan_get_chunks(layer->plan, forward->tokens, forward->scratch.bytes);
    return VKMOE_MAX(chunks, forward->tokens / LEAST_PART_TOKENS);
}

vkmoe_status vkmoe_pace_record(const vkmoe_layer *layer, vkmoe_forward *forward,
                               const int32_t *expert_ids, vkmoe_error *error) {
    const uint64_t chunks =
        vkmoe_plan_get_chunks(layer->plan, forward->tokens, forward->scratch.bytes);
    vkmoe_forward part = *forward;
    part.query_count = VKMOE_PART_QUERIES;
    for (uint64_t chunk = 1; chunk <= chunks; chunk++) {
        const uint32_t end = forward->first_token + (uint32_t)(chunk * forward->tokens / chunks);
        for (; part.first_token < end; part.first_token += part.tokens) {
            part.tokens = end - part.first_token;
            VKMOE_TRY(record_part(layer, &part, expert_ids, error));
            part.first_query += VKMOE_PART_QUERIES;
        }
    }
    forward->first_query = part.first_query;
    return VKMOE_OK;
}
