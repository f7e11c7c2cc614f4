/* The first member routes a slice, and then starts its sums: the residual, the shared expert and,
 * unless it streams them, its own experts. All other experts run in groups, each on the tokens that
 * picked it, and the host adds their partial sums by round and then by member.
 *
 * A member that does not stream is one group. One that does takes fixed runs of its experts. Those
 * that are missing are copied into one half of the device's window while the group before computes
 * from the other. */
#include "runtime/placement/spread.h"

#include "runtime/pace.h"
#include "runtime/placement/adapt.h"
#include "runtime/placement/dispatch.h"
#include "runtime/placement/move.h"
#include "runtime/plans.h"
#include "runtime/queue.h"
#include "shared.h"
#include <stdlib.h>
#include <string.h>

enum {
    /* Below this, or while an expert has less than one pick, few are used twice. */
    LEAST_STREAMED_TOKENS = 8,
    /* Fewer groups need a larger window, and more return each token's sums more often. */
    LEAST_GROUPS = 4,
};

/* One member's part of the layer. Each of its groups is a place of the dispatch. */
typedef struct part {
    vkmoe_layer layer; /* as the batch varies it */
    bool streams;
    uint32_t group_experts, first_place, end_place;
    uint32_t next_place, launched; /* in the present slice */
    vkmoe_slice tokens;  /* where it streams: all that its groups take, which are sent once */
    vkmoe_slice rows[2]; /* of the two groups in flight */
    uint32_t places[2];
} part;

struct vkmoe_spread {
    vkmoe_job job; /* on the first member, whose staging also holds the sums */
    vkmoe_dispatch by_group, by_member;
    uint32_t places[VKMOE_MAX_EXPERTS]; /* each expert's group, or VKMOE_NONE */
    part *end, parts[VKMOE_MAX_DEVICES];
};

/* Whether a batch of this size streams the layer's missing experts, or reads them in place. */
static bool streams(const vkmoe_layer *layer, uint32_t tokens) {
    return vkmoe_set_streams(layer->set) && tokens >= LEAST_STREAMED_TOKENS &&
           (uint64_t)tokens * layer->description.top_k >= layer->description.experts;
}

bool vkmoe_layer_spreads(const vkmoe_layer *layer, uint32_t tokens) {
    return layer->shard_count || streams(layer, tokens);
}

/* The window is two halves of a group's slots each, and then a table. */
static vkmoe_range window_slot(const part *m, uint32_t round, uint32_t slot) {
    const VkDeviceSize bytes = m->layer.set->pool->expert_bytes;
    return vkmoe_buffer_part(&m->layer.device->window,
                             (round % 2 * m->group_experts + slot) * bytes, bytes);
}

static vkmoe_range window_table(const part *m) {
    vkmoe_range table = window_slot(m, 1, m->group_experts);
    table.bytes = m->layer.table.bytes;
    return table;
}

/* Copies the group's experts that are picked and missing. */
static void stream_experts(const vkmoe_dispatch *dispatch, const part *m, uint32_t place,
                           uint32_t round) {
    const vkmoe_description *d = &m->layer.description;
    bool picked[VKMOE_MAX_EXPERTS] = {false};
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        const int32_t *ids = dispatch->expert_ids + (size_t)dispatch->row_tokens[row] * d->top_k;
        for (uint32_t k = 0; k < d->top_k; k++)
            if ((uint32_t)ids[k] < d->experts) picked[ids[k]] = true;
    }
    for (uint32_t i = 0, slot = 0; i < d->experts; i++) {
        const vkmoe_placed_expert *expert = &m->layer.set->experts[i];
        if (dispatch->homes[i] != place || !vkmoe_expert_is_on(expert, VKMOE_ON_HOST)) continue;
        const vkmoe_range to = window_slot(m, round, slot++);
        if (!picked[i]) continue;
        vkmoe_queue_copy(m->layer.device, vkmoe_expert_range(expert), to);
        m->layer.device->counters.missed_bytes += to.bytes;
    }
}

/* Gives the forward the table of a group, or with VKMOE_NONE one of the shared expert alone. */
static vkmoe_status record_table(const vkmoe_spread *p, const part *m, uint32_t place,
                                 vkmoe_forward *forward, vkmoe_error *error) {
    const vkmoe_expert_set *set = m->layer.set;
    vkmoe_range ranges[VKMOE_MAX_EXPERTS];
    for (uint32_t i = 0, slot = 0; i < m->layer.description.experts; i++) {
        const vkmoe_placed_expert *expert = &set->experts[i];
        if (place == VKMOE_NONE || p->places[i] != place) ranges[i] = (vkmoe_range){0};
        else if (vkmoe_expert_is_on(expert, VKMOE_ON_DEVICE))
            ranges[i] = vkmoe_expert_range(expert);
        else ranges[i] = window_slot(m, m->launched, slot++);
    }
    forward->table = window_table(m);
    return vkmoe_table_record(m->layer.plan, m->layer.device->open->commands, ranges, set->shared,
                              forward->table, error);
}

/* Sends a further member that streams every token of the slice that has an expert on it. */
static void send_tokens(const vkmoe_spread *p, part *m, const vkmoe_slice *s) {
    const uint32_t member = m->layer.device->member_index;
    m->tokens.tokens = vkmoe_dispatch_rows(&p->by_member, member);
    vkmoe_dispatch_pack(&p->by_member, member, &s->input, s->first,
                        vkmoe_slice_staged(&m->tokens, VKMOE_INPUT));
    vkmoe_slice_send(&m->tokens, VKMOE_ARRAY(INPUT));
    vkmoe_queue_barrier(m->layer.device, VKMOE_TRANSFER, VKMOE_TRANSFER);
}

/* Copies a group's rows from the tokens that are on the device, with a region for each run of
 * neighbours. The first member has the whole slice, and any other what send_tokens gave it. */
static void gather_rows(const vkmoe_spread *p, const part *m, const vkmoe_slice *s, uint32_t place,
                        const vkmoe_slice *rows) {
    const vkmoe_device *device = m->layer.device;
    const uint32_t *wanted = p->by_group.row_tokens + p->by_group.starts[place],
                   *sent = m == p->parts ? NULL
                                         : p->by_member.row_tokens +
                                               p->by_member.starts[device->member_index];
    const vkmoe_array *from = &(sent ? &m->tokens : s)->arrays[VKMOE_INPUT];
    VkBuffer buffer = device->tokens.range.buffer;
    VkBufferCopy regions[256];
    for (uint32_t row = 0, at = 0, count = 0; row < rows->tokens;) {
        if (!sent) at = wanted[row];
        while (sent && sent[at] != wanted[row]) at++;
        uint32_t run = 1;
        while (row + run < rows->tokens && wanted[row + run] == (sent ? sent[at + run] : at + run))
            run++;
        regions[count++] = (VkBufferCopy){
            from->on_device + at * from->token_bytes,
            rows->arrays[VKMOE_INPUT].on_device + row * from->token_bytes, run * from->token_bytes};
        row += run;
        if (count < VKMOE_COUNT(regions) && row < rows->tokens) continue;
        device->vk.CmdCopyBuffer(device->open->commands, buffer, buffer, count, regions);
        count = 0;
    }
}

/* The member's first place from this one on that has rows, or its end. */
static uint32_t skip_empty(const vkmoe_spread *p, const part *m, uint32_t place) {
    while (place < m->end_place && !vkmoe_dispatch_rows(&p->by_group, place)) place++;
    return place;
}

/* Submits the member's next group that has rows, if there is one. */
static vkmoe_status launch_group(const vkmoe_spread *p, part *m, const vkmoe_slice *s,
                                 vkmoe_error *error) {
    const uint32_t place = skip_empty(p, m, m->next_place), round = m->launched;
    if (place == m->end_place) return VKMOE_OK;
    vkmoe_slice *rows = &m->rows[round % 2];
    m->places[round % 2] = place, rows->tokens = vkmoe_dispatch_rows(&p->by_group, place);
    VKMOE_TRY(vkmoe_queue_begin(rows->device, error));
    vkmoe_dispatch_pack_routing(&p->by_group, place, vkmoe_slice_staged(rows, VKMOE_EXPERT_IDS),
                                vkmoe_slice_staged(rows, VKMOE_EXPERT_WEIGHTS));
    vkmoe_forward forward = vkmoe_slice_forward(rows, &m->layer);
    if (m->streams) {
        if (!round && m != p->parts) send_tokens(p, m, s);
        if (!round) stream_experts(&p->by_group, m, place, round);
        VKMOE_TRY(record_table(p, m, place, &forward, error));
        gather_rows(p, m, s, place, rows);
    } else {
        vkmoe_dispatch_pack(&p->by_group, place, &s->input, s->first,
                            vkmoe_slice_staged(rows, VKMOE_INPUT));
    }
    vkmoe_slice_send(rows, m->streams ? VKMOE_ROUTING_ARRAYS : rows->inputs);
    m->next_place = skip_empty(p, m, place + 1), m->launched++;
    /* No barrier lies between these copies and the forward, so they can overlap. */
    if (m->next_place < m->end_place) stream_experts(&p->by_group, m, m->next_place, round + 1);
    VKMOE_TRY(vkmoe_pace_record(&m->layer, &forward, vkmoe_slice_given(rows), error));
    return vkmoe_slice_submit(rows, rows->outputs, error);
}

static vkmoe_status launch_round(vkmoe_spread *p, const vkmoe_slice *s, vkmoe_error *error) {
    for (part *m = p->parts; m < p->end; m++)
        VKMOE_TRY_ON(m->layer.device, launch_group(p, m, s, error));
    return VKMOE_OK;
}

static vkmoe_status record_routing(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    vkmoe_forward forward = vkmoe_slice_forward(s, job->layer);
    forward.flags = VKMOE_FORWARD_ROUTE_ONLY;
    return vkmoe_pace_record(job->layer, &forward, NULL, error);
}

/* Submits the forward that starts the sums, and waits until the host has the routing. */
static vkmoe_status start_sums(const vkmoe_spread *p, vkmoe_slice *s, vkmoe_error *error) {
    const part *first = p->parts;
    const uint64_t routing = s->submission;
    const int32_t *ids = vkmoe_slice_given(s);
    /* A forward that may have to be cut is paced by the picks that it really has. */
    if (!ids && !first->streams && vkmoe_pace_cuts(s->tokens)) {
        VKMOE_TRY(vkmoe_queue_wait_for(s->device, routing, error));
        ids = vkmoe_slice_staged(s, VKMOE_EXPERT_IDS);
    }
    /* The groups still need the input, so the sums pass through the place of a group's rows. */
    if (first->streams)
        s->arrays[VKMOE_OUTPUT].on_device = first->rows->arrays[VKMOE_OUTPUT].on_device;
    VKMOE_TRY(vkmoe_queue_begin(s->device, error));
    vkmoe_layer paced = first->layer;
    vkmoe_forward forward = vkmoe_slice_forward(s, &first->layer);
    forward.flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    if (first->streams) {
        VKMOE_TRY(record_table(p, first, VKMOE_NONE, &forward, error));
        vkmoe_queue_barrier(s->device, VKMOE_TRANSFER, VKMOE_COMPUTE);
        paced.description.top_k = 0; /* That table has no routed expert, so no pick takes time. */
    }
    VKMOE_TRY(vkmoe_pace_record(&paced, &forward, ids, error));
    VKMOE_TRY(vkmoe_slice_submit(s, VKMOE_ARRAY(OUTPUT), error));
    if (vkmoe_slice_given(s)) return VKMOE_OK;
    s->device->counters.readback_waits++;
    return vkmoe_queue_wait_for(s->device, routing, error);
}

static vkmoe_status sort(vkmoe_dispatch *d, const vkmoe_job *job, const vkmoe_slice *s,
                         vkmoe_error *error) {
    d->description = &job->layer->description, d->tokens = s->tokens;
    d->expert_ids = vkmoe_slice_staged(s, VKMOE_EXPERT_IDS);
    d->expert_weights = vkmoe_slice_staged(s, VKMOE_EXPERT_WEIGHTS);
    return vkmoe_dispatch_sort(d, error);
}

static vkmoe_status launch(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    vkmoe_spread *p = (vkmoe_spread *)job;
    VKMOE_TRY_ON(s->device, start_sums(p, s, error));
    VKMOE_TRY(sort(&p->by_group, job, s, error));
    if (job->layer->shard_count) {
        VKMOE_TRY(sort(&p->by_member, job, s, error));
        for (uint32_t i = 0; i < p->by_member.places; i++)
            s->device->members[i]->counters.tokens += vkmoe_dispatch_rows(&p->by_member, i);
        uint64_t *most = &s->device->counters.most_members;
        *most = VKMOE_MAX(*most, p->by_member.most_places);
    }
    for (part *m = p->parts; m < p->end; m++) m->next_place = m->first_place, m->launched = 0;
    return launch_round(p, s, error);
}

/* Every member has its next group before the host waits for any. */
static vkmoe_status collect(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    vkmoe_spread *p = (vkmoe_spread *)job;
    for (uint32_t round = 0, rounds = 1; round < rounds; round++) {
        VKMOE_TRY(launch_round(p, s, error));
        for (const part *m = p->parts; m < p->end; m++) {
            rounds = VKMOE_MAX(rounds, m->launched);
            if (round >= m->launched) continue;
            const vkmoe_slice *rows = &m->rows[round % 2];
            VKMOE_TRY_ON(rows->device, vkmoe_queue_wait_for(rows->device, rows->submission, error));
            vkmoe_dispatch_combine(&p->by_group, m->places[round % 2],
                                   vkmoe_slice_staged(rows, VKMOE_OUTPUT),
                                   vkmoe_slice_staged(s, VKMOE_OUTPUT));
        }
    }
    const int32_t *ids = p->by_group.expert_ids;
    const size_t picks = (size_t)s->tokens * job->layer->description.top_k;
    for (const part *m = p->parts; m < p->end; m++) {
        vkmoe_set_count_picks(m->layer.set, ids, picks, !m->streams);
        if (vkmoe_job_ends_with(job, s))
            VKMOE_TRY_ON(m->layer.device, vkmoe_set_adapt(m->layer.set, ids, picks, error));
    }
    return VKMOE_OK;
}

/* Gives each of the member's experts its group, and makes room for the groups' rows. */
static vkmoe_status prepare(vkmoe_spread *p, part *m, vkmoe_error *error) {
    const vkmoe_expert_set *set = m->layer.set;
    const uint32_t tokens = p->job.slice_tokens;
    VkDeviceSize bytes = m == p->parts ? vkmoe_job_lay_out(&p->job) : 0;
    m->first_place = m->end_place = p->by_group.places;
    if (m == p->parts && !m->streams) return vkmoe_slices_reserve(&m->layer, tokens, bytes, error);

    const VkDeviceSize fitting = m->layer.device->window_bytes / 2 / set->pool->expert_bytes;
    const uint32_t most = VKMOE_CEIL(set->count, (uint32_t)LEAST_GROUPS);
    m->group_experts = m->streams ? (uint32_t)VKMOE_MIN(fitting, most) : set->count;
    m->group_experts = VKMOE_MAX(m->group_experts, 1);
    for (uint32_t i = 0, rank = 0; i < m->layer.description.experts; i++)
        if (set->experts[i].set) p->places[i] = m->first_place + rank++ / m->group_experts;
    m->end_place = p->by_group.places += VKMOE_CEIL(set->count, m->group_experts);

    const vkmoe_batch batch = {.flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_NO_SHARED};
    m->tokens = m->rows[0] = m->rows[1] = vkmoe_slice_of(&m->layer, &batch);
    bytes = vkmoe_slice_lay_out(&m->rows[0], tokens, bytes);
    if (!m->streams) return vkmoe_slices_reserve(&m->layer, tokens, bytes, error);
    bytes = vkmoe_slice_lay_out(&m->rows[1], tokens, bytes);
    if (m != p->parts) bytes = vkmoe_slice_lay_out(&m->tokens, tokens, bytes);
    VKMOE_TRY(vkmoe_slices_reserve(&m->layer, tokens, bytes, error));
    const vkmoe_range table = window_table(m);
    return vkmoe_window_reserve(m->layer.device, table.offset + table.bytes, error);
}

vkmoe_status vkmoe_spread_run(const vkmoe_layer *layer, const vkmoe_extension *next,
                              const vkmoe_slice *batch, vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    if (!device->spread) device->spread = calloc(1, sizeof *device->spread);
    vkmoe_spread *p = device->spread;
    if (!p) return VKMOE_FAIL_MEMORY(error);
    const uint32_t tokens = batch->input.rows;
    p->job =
        (vkmoe_job){.layer = layer,
                    .slices = {*batch},
                    .tokens = tokens,
                    .slice_tokens = tokens,
                    .record = batch->flags & VKMOE_FORWARD_GIVEN_ROUTING ? NULL : record_routing,
                    .launch = launch,
                    .collect = collect};
    p->job.slices->outputs |= VKMOE_ROUTING_ARRAYS & ~batch->inputs;
    p->by_group.homes = memset(p->places, 0xff, layer->description.experts * sizeof *p->places);
    p->by_group.places = 0;
    p->by_member.homes = layer->homes, p->by_member.places = device->member_count;
    p->end = p->parts + 1 + layer->shard_count;
    for (part *m = p->parts; m < p->end; m++) {
        if (m == p->parts) m->layer = *layer;
        else VKMOE_TRY(vkmoe_layer_vary(layer->shards[m - p->parts - 1], next, &m->layer, error));
        m->streams = streams(&m->layer, tokens);
        const uint32_t most = vkmoe_slice_tokens(&m->layer, tokens, m->streams);
        p->job.slice_tokens = VKMOE_MIN(p->job.slice_tokens, most);
    }
    for (part *m = p->parts; m < p->end; m++)
        VKMOE_TRY_ON(m->layer.device, vkmoe_queue_drain(device, prepare(p, m, error)));
    return vkmoe_job_run(&p->job, error);
}

void vkmoe_spread_destroy(vkmoe_spread *p) {
    if (!p) return;
    vkmoe_dispatch_free(&p->by_group);
    vkmoe_dispatch_free(&p->by_member);
    free(p);
}
