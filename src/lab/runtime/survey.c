#include "lab/runtime/survey.h"

#include "model/description.h"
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

static vkmoe_status reserve_work(vkmoe_survey *s, uint32_t tokens, vkmoe_error *error) {
    vkmoe_balancer *b = s->balancer;
    const vkmoe_description *d = &s->layer.description;
    const vkmoe_balance_sizes sizes = vkmoe_balance_plan_get_sizes(b->plan, s->slice_tokens);
    const VkDeviceSize slots = 4ULL * s->slice_tokens * d->top_k, kept = s->keeps_pairs,
                       all_slots = kept * 4 * tokens * d->top_k;
    const struct {
        vkmoe_range *range;
        VkDeviceSize bytes;
    } parts[] = {{&s->scratch, VKMOE_MAX(sizes.scratch_bytes, kept * sizes.drop_scratch_bytes)},
                 {&s->state, sizes.state_bytes},
                 {&s->balance, sizeof(vkmoe_balance)},
                 {&s->drops, sizeof(vkmoe_drops)},
                 {&s->sequence_ends, 4ULL * s->sequences.count},
                 {&s->scores, 4ULL * s->slice_tokens * d->experts},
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

static vkmoe_status upload_sequences(const vkmoe_survey *s, vkmoe_error *error) {
    const vkmoe_buffer *host = &s->balancer->host;
    uint32_t *ends = (uint32_t *)host->mapped;
    for (uint32_t i = 0, end = 0; i < s->sequences.count; i++)
        ends[i] = end += s->sequences.lengths[i];
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(s->layer.device, 0, &commands, error));
    vkmoe_range_copy(s->layer.device, commands, vkmoe_buffer_part(host, 0, s->sequence_ends.bytes),
                     &s->sequence_ends, 0);
    vkmoe_queue_share(s->layer.device, host, 0, s->sequence_ends.bytes, false);
    return vkmoe_queue_finish(s->layer.device, error);
}

vkmoe_status vkmoe_survey_prepare(vkmoe_survey *survey, const vkmoe_batch *batch,
                                  uint32_t most_tokens, vkmoe_error *error) {
    const vkmoe_layer *layer = &survey->layer;
    VKMOE_TRY(vkmoe_pairs_validate(&layer->description, most_tokens, error));
    VKMOE_TRY(find_plan(survey->balancer, &layer->description, error));
    survey->slice = vkmoe_slice_of(layer, batch);
    survey->slice_tokens = slice_tokens(layer, VKMOE_MAX(most_tokens, 1));
    VKMOE_TRY(vkmoe_slice_reserve(&survey->slice, survey->slice_tokens, error));
    VKMOE_TRY(vkmoe_scratch_reserve(layer, survey->slice_tokens, error));
    VKMOE_TRY(reserve_work(survey, most_tokens, error));
    return survey->sequences.count ? upload_sequences(survey, error) : VKMOE_OK;
}

static void record_barrier(const vkmoe_survey *s, VkCommandBuffer commands) {
    vkmoe_queue_barrier(s->layer.device, commands, VKMOE_COMPUTE, VKMOE_COMPUTE | VKMOE_TRANSFER);
}

static vkmoe_status record_slice(const vkmoe_survey *s, VkCommandBuffer commands, uint32_t earlier,
                                 vkmoe_error *error) {
    const vkmoe_forward_scores scores = {{VKMOE_EXTENSION_SCORES, NULL}, s->scores};
    vkmoe_forward forward = vkmoe_slice_forward(&s->slice, &s->layer, VKMOE_INPUT);
    forward.next = &scores.head;
    if (!forward.expert_ids.buffer) forward.expert_ids = s->expert_ids;
    if (!forward.expert_weights.buffer) forward.expert_weights = s->expert_weights;
    VKMOE_TRY(vkmoe_pace_record(&s->layer, &forward, NULL, error));
    record_barrier(s, commands);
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
    VKMOE_TRY(vkmoe_statistics_record(s->balancer->plan, commands, &statistics, error));
    record_barrier(s, commands);
    if (!s->keeps_pairs) return VKMOE_OK;
    const VkDeviceSize row = 4ULL * s->layer.description.top_k;
    vkmoe_range ids = forward.expert_ids, pair_scores = s->pair_scores;
    ids.bytes = pair_scores.bytes = forward.tokens * row;
    vkmoe_range_copy(s->layer.device, commands, ids, &s->all_ids, earlier * row);
    vkmoe_range_copy(s->layer.device, commands, pair_scores, &s->all_scores, earlier * row);
    return VKMOE_OK;
}

vkmoe_status vkmoe_survey_record_update(const vkmoe_survey *survey, VkCommandBuffer commands,
                                        float rate, vkmoe_error *error) {
    const vkmoe_range loads = {survey->balance.buffer,
                               survey->balance.offset + offsetof(vkmoe_balance, expert_loads),
                               4ULL * survey->layer.description.experts};
    return vkmoe_bias_update_record(survey->balancer->plan, commands, loads, rate,
                                    survey->layer.router, error);
}

/* Leaves out the entries that the device did not write. */
static void copy_balance(const vkmoe_balance *from, vkmoe_balance *to) {
    memset(to, 0, sizeof *to);
    memcpy(to, from, offsetof(vkmoe_balance, expert_loads) + 4ULL * from->experts);
    memcpy(to->device_loads, from->device_loads, 4ULL * from->devices);
    memcpy(to->device_tokens, from->device_tokens, 4ULL * from->devices);
}

/* A controller often takes the same tokens again, and then they stay on the device. */
static void load_slice(vkmoe_survey *s, VkCommandBuffer commands, uint32_t first, uint32_t tokens) {
    if (s->slice_loaded && s->slice.first == first && s->slice.tokens == tokens) return;
    s->slice.first = first, s->slice.tokens = tokens, s->slice_loaded = true;
    if (tokens) vkmoe_slice_copy_in(&s->slice, commands);
}

vkmoe_status vkmoe_survey_take(vkmoe_survey *survey, uint32_t first, uint32_t tokens, float rate,
                               vkmoe_balance *balance, vkmoe_error *error) {
    vkmoe_device *device = survey->layer.device;
    const vkmoe_buffer *host = &survey->balancer->host;
    uint32_t done = 0;
    do {
        VkCommandBuffer commands;
        VKMOE_TRY(vkmoe_queue_begin(device, 0, &commands, error));
        load_slice(survey, commands, first + done, VKMOE_MIN(survey->slice_tokens, tokens - done));
        VKMOE_TRY(record_slice(survey, commands, done, error));
        done += survey->slice.tokens;
        if (done == tokens && rate != 0)
            VKMOE_TRY(vkmoe_survey_record_update(survey, commands, rate, error));
        if (done == tokens && balance) {
            vkmoe_range_copy(device, commands, survey->balance, &host->range, 0);
            vkmoe_queue_share(device, host, 0, survey->balance.bytes, true);
        }
        VKMOE_TRY(tokens ? vkmoe_slice_copy_out(&survey->slice, commands, error)
                         : vkmoe_queue_finish(device, error));
    } while (done < tokens);
    if (balance) copy_balance((const vkmoe_balance *)host->mapped, balance);
    return VKMOE_OK;
}

static void copy_drops(const vkmoe_drops *from, vkmoe_drops *to) {
    memset(to, 0, sizeof *to);
    memcpy(to, from, offsetof(vkmoe_drops, dropped_by_holder) + 4ULL * from->holders);
}

vkmoe_status vkmoe_survey_drop(const vkmoe_survey *survey, const vkmoe_batch *batch,
                               vkmoe_capacity capacity, vkmoe_drops *drops, vkmoe_error *error) {
    vkmoe_device *device = survey->layer.device;
    const vkmoe_buffer *host = &survey->balancer->host;
    const vkmoe_dropping dropping = {.tokens = batch->tokens,
                                     .capacity = capacity,
                                     .pair_scores = survey->all_scores,
                                     .scratch = survey->scratch,
                                     .expert_ids = survey->all_ids,
                                     .drops = survey->drops};
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(device, 0, &commands, error));
    VKMOE_TRY(vkmoe_dropping_record(survey->balancer->plan, commands, &dropping, error));
    record_barrier(survey, commands);
    vkmoe_range_copy(device, commands, survey->drops, &host->range, 0);
    vkmoe_range_copy(device, commands, survey->all_ids, &host->range, sizeof(vkmoe_drops));
    vkmoe_queue_share(device, host, 0, sizeof(vkmoe_drops) + survey->all_ids.bytes, true);
    VKMOE_TRY(vkmoe_queue_finish(device, error));
    if (drops) copy_drops((const vkmoe_drops *)host->mapped, drops);
    const int32_t *ids = (const int32_t *)(host->mapped + sizeof(vkmoe_drops));
    for (size_t pair = 0; pair < survey->all_ids.bytes / sizeof *ids; pair++) {
        if (ids[pair] >= 0) continue;
        if (batch->expert_ids) batch->expert_ids[pair] = -1;
        if (batch->expert_weights) batch->expert_weights[pair] = 0;
    }
    return VKMOE_OK;
}
