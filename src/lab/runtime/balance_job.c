#include "lab/runtime/balance_job.h"

#include "model/validate.h"
#include "runtime/pace.h"
#include "runtime/queue.h"
#include "shared.h"
#include <string.h>

enum { MOST_SLICE_BYTES = 64 << 20 }; /* of input, or of scores */

static vkmoe_status find_plan(vkmoe_balancer *b, const vkmoe_description *description,
                              vkmoe_error *error) {
    if (b->plan && vkmoe_descriptions_equal(&b->planned, description)) return VKMOE_OK;
    vkmoe_balance_plan_destroy(b->plan);
    b->planned = *description;
    return vkmoe_balance_plan_create(b->layer->device->context, description, &b->params, &b->plan,
                                     error);
}

/* One chunk of a forward. */
static uint32_t slice_tokens(const vkmoe_layer *layer, uint32_t tokens) {
    const size_t widest = VKMOE_MAX(layer->description.hidden, layer->description.experts);
    const uint32_t fitting = (uint32_t)(MOST_SLICE_BYTES / (4 * widest));
    const uint32_t slices = (tokens - 1) / fitting + 1;
    const uint32_t most = (tokens - 1) / slices + 1;
    return (most - 1) / vkmoe_plan_get_chunks(layer->plan, most, layer->device->scratch_bytes) + 1;
}

static vkmoe_status reserve_work(vkmoe_balance_job *s, uint32_t tokens, vkmoe_error *error) {
    vkmoe_balancer *b = s->balancer;
    const vkmoe_description *d = &s->layer.description;
    const vkmoe_balance_sizes sizes = vkmoe_balance_plan_get_sizes(b->plan, s->job.slice_tokens);
    const VkDeviceSize slots = 4ULL * s->job.slice_tokens * d->top_k, kept = s->keeps_pairs,
                       all_slots = kept * 4 * tokens * d->top_k;
    const struct {
        vkmoe_range *range;
        VkDeviceSize bytes;
    } parts[] = {{&s->scratch, VKMOE_MAX(sizes.scratch_bytes, kept * sizes.drop_scratch_bytes)},
                 {&s->state, sizes.state_bytes},
                 {&s->balance, sizeof(vkmoe_balance)},
                 {&s->drops, sizeof(vkmoe_drops)},
                 {&s->sequence_ends, 4ULL * s->sequences.count},
                 {&s->scores, 4ULL * s->job.slice_tokens * d->experts},
                 {&s->expert_ids, slots},
                 {&s->expert_weights, slots},
                 {&s->pair_scores, kept * slots},
                 {&s->all_ids, all_slots},
                 {&s->all_scores, all_slots}};
    VkDeviceSize end = 0;
    for (size_t i = 0; i < VKMOE_COUNT(parts); i++) {
        *parts[i].range = (vkmoe_range){VK_NULL_HANDLE, end, parts[i].bytes};
        end += VKMOE_ROUND_UP(parts[i].bytes, 256U);
    }
    VKMOE_TRY(vkmoe_buffer_reserve(s->layer.device, &b->work, end, VKMOE_ON_DEVICE, error));
    for (size_t i = 0; i < VKMOE_COUNT(parts); i++)
        if (parts[i].bytes) parts[i].range->buffer = b->work.range.buffer;
    const VkDeviceSize results = VKMOE_MAX(sizeof(vkmoe_balance), sizeof(vkmoe_drops) + all_slots);
    return vkmoe_buffer_reserve(s->layer.device, &b->host,
                                VKMOE_MAX(results, s->sequence_ends.bytes), VKMOE_FOR_STAGING,
                                error);
}

static void record_barrier(const vkmoe_balance_job *s) {
    vkmoe_queue_barrier(s->layer.device, VKMOE_COMPUTE, VKMOE_COMPUTE | VKMOE_TRANSFER);
}

static void send_sequences(const vkmoe_balance_job *s) {
    uint32_t *ends = (uint32_t *)s->balancer->host.mapped;
    for (uint32_t i = 0, end = 0; i < s->sequences.count; i++)
        ends[i] = end += s->sequences.lengths[i];
    vkmoe_queue_transfer(s->layer.device, &s->balancer->host, 0, s->sequence_ends, false);
    vkmoe_queue_barrier(s->layer.device, VKMOE_TRANSFER, VKMOE_COMPUTE | VKMOE_TRANSFER);
}

/* Appends a slice's part of an array with a word for each pair to that of the whole batch. */
static void keep_pairs(const vkmoe_balance_job *s, vkmoe_range from, vkmoe_range all,
                       uint32_t earlier, uint32_t tokens) {
    const VkDeviceSize row = 4ULL * s->layer.description.top_k;
    from.bytes = tokens * row, all.offset += earlier * row;
    vkmoe_queue_copy(s->layer.device, from, all);
}

static vkmoe_status record_slice(vkmoe_job *job, vkmoe_slice *slice, vkmoe_error *error) {
    const vkmoe_balance_job *s = (const vkmoe_balance_job *)job;
    vkmoe_device *device = slice->device;
    const uint32_t earlier = slice->first - job->first;
    if (!earlier && s->sequences.count) send_sequences(s);
    const vkmoe_forward_scores scores = {{VKMOE_EXTENSION_SCORES, NULL}, s->scores};
    vkmoe_forward forward = vkmoe_slice_forward(slice, &s->layer);
    forward.next = &scores.head;
    if (!forward.expert_ids.buffer) forward.expert_ids = s->expert_ids;
    if (!forward.expert_weights.buffer) forward.expert_weights = s->expert_weights;
    VKMOE_TRY(vkmoe_pace_record(&s->layer, &forward, NULL, error));
    record_barrier(s);
    const vkmoe_statistics statistics = {.tokens = forward.tokens,
                                         .earlier_tokens = earlier,
                                         .sequences = s->sequences.count,
                                         .expert_ids = forward.expert_ids,
                                         .scores = s->scores,
                                         .sequence_ends = s->sequence_ends,
                                         .scratch = s->scratch,
                                         .state = s->state,
                                         .balance = s->balance,
                                         .pair_scores = s->pair_scores};
    VKMOE_TRY(
        vkmoe_statistics_record(s->balancer->plan, device->open->commands, &statistics, error));
    record_barrier(s);
    if (s->keeps_pairs) {
        keep_pairs(s, forward.expert_ids, s->all_ids, earlier, slice->tokens);
        keep_pairs(s, s->pair_scores, s->all_scores, earlier, slice->tokens);
    }
    if (!vkmoe_job_ends_with(job, slice)) return VKMOE_OK;
    if (s->rate != 0) VKMOE_TRY(vkmoe_balance_job_record_update(s, s->rate, error));
    if (s->returns_balance) vkmoe_queue_transfer(device, &s->balancer->host, 0, s->balance, true);
    return VKMOE_OK;
}

vkmoe_status vkmoe_balance_job_prepare(vkmoe_balance_job *s, const vkmoe_batch *batch,
                                       uint32_t most_tokens, vkmoe_error *error) {
    const vkmoe_layer *layer = &s->layer;
    VKMOE_TRY(vkmoe_pairs_validate(&layer->description, most_tokens, error));
    VKMOE_TRY(find_plan(s->balancer, &layer->description, error));
    vkmoe_job *job = &s->job;
    *job = (vkmoe_job){.layer = layer,
                       .slices = {vkmoe_slice_of(layer, batch)},
                       .tokens = most_tokens,
                       .slice_tokens = slice_tokens(layer, VKMOE_MAX(most_tokens, 1)),
                       .record = record_slice};
    VKMOE_TRY(vkmoe_slices_reserve(layer, job->slice_tokens, vkmoe_job_lay_out(job), error));
    return reserve_work(s, most_tokens, error);
}

vkmoe_status vkmoe_balance_job_record_update(const vkmoe_balance_job *s, float rate,
                                             vkmoe_error *error) {
    const vkmoe_range loads = {s->balance.buffer,
                               s->balance.offset + offsetof(vkmoe_balance, expert_loads),
                               4ULL * s->layer.description.experts};
    return vkmoe_bias_update_record(s->balancer->plan, s->layer.device->open->commands, loads, rate,
                                    s->layer.router, error);
}

/* Leaves out the entries that the device did not write. */
static void copy_balance(const vkmoe_balance *from, vkmoe_balance *to) {
    memset(to, 0, sizeof *to);
    memcpy(to, from, offsetof(vkmoe_balance, expert_loads) + 4ULL * from->experts);
    memcpy(to->device_loads, from->device_loads, 4ULL * from->devices);
    memcpy(to->device_tokens, from->device_tokens, 4ULL * from->devices);
}

vkmoe_status vkmoe_balance_job_run(vkmoe_balance_job *s, uint32_t first, uint32_t tokens,
                                   float rate, vkmoe_balance *balance, vkmoe_error *error) {
    vkmoe_job *job = &s->job;
    /* A controller often takes the same tokens again, and then they stay on the device. */
    const vkmoe_slice *last = job->slices;
    job->resident = last->first == first && last->tokens == tokens ? last->inputs : 0;
    job->first = first, job->tokens = tokens;
    s->rate = rate, s->returns_balance = balance != NULL;
    VKMOE_TRY(vkmoe_job_run(job, error));
    if (balance) copy_balance((const vkmoe_balance *)s->balancer->host.mapped, balance);
    return VKMOE_OK;
}

static void copy_drops(const vkmoe_drops *from, vkmoe_drops *to) {
    memset(to, 0, sizeof *to);
    memcpy(to, from, offsetof(vkmoe_drops, dropped_by_holder) + 4ULL * from->holders);
}

vkmoe_status vkmoe_balance_job_drop(const vkmoe_balance_job *s, const vkmoe_batch *batch,
                                    vkmoe_capacity capacity, vkmoe_drops *drops,
                                    vkmoe_error *error) {
    vkmoe_device *device = s->layer.device;
    const vkmoe_buffer *host = &s->balancer->host;
    const vkmoe_dropping dropping = {.tokens = batch->tokens,
                                     .capacity = capacity,
                                     .pair_scores = s->all_scores,
                                     .scratch = s->scratch,
                                     .expert_ids = s->all_ids,
                                     .drops = s->drops};
    VKMOE_TRY(vkmoe_queue_begin(device, error));
    VKMOE_TRY(vkmoe_dropping_record(s->balancer->plan, device->open->commands, &dropping, error));
    record_barrier(s);
    vkmoe_queue_copy(device, s->drops, host->range);
    vkmoe_queue_copy(device, s->all_ids, vkmoe_buffer_part(host, sizeof(vkmoe_drops), 0));
    vkmoe_queue_share(device, host, 0, sizeof(vkmoe_drops) + s->all_ids.bytes, true);
    VKMOE_TRY(vkmoe_queue_finish(device, error));
    if (drops) copy_drops((const vkmoe_drops *)host->mapped, drops);
    const int32_t *ids = (const int32_t *)(host->mapped + sizeof(vkmoe_drops));
    for (size_t pair = 0; pair < s->all_ids.bytes / sizeof *ids; pair++) {
        if (ids[pair] >= 0) continue;
        if (batch->expert_ids) batch->expert_ids[pair] = -1;
        if (batch->expert_weights) batch->expert_weights[pair] = 0;
    }
    return VKMOE_OK;
}
