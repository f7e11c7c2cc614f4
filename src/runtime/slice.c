#include "runtime/slice.h"

#include "model/narrow.h"
#include "model/view.h"
#include "runtime/convert.h"
#include "runtime/queue.h"
#include "shared.h"
#include <string.h>

vkmoe_slice vkmoe_slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch) {
    const vkmoe_description *d = &layer->description;
    const size_t values = sizeof(float) * d->hidden, picks = sizeof(float) * d->top_k;
    vkmoe_slice s = {
        .device = layer->device,
        .flags = batch->flags,
        .inputs = VKMOE_ARRAY(INPUT),
        .outputs = batch->flags & VKMOE_FORWARD_ROUTE_ONLY ? 0 : VKMOE_ARRAY(OUTPUT),
        .input = {.data = batch->input, .rows = batch->tokens, .columns = d->hidden},
        .arrays = {
            [VKMOE_INPUT] = {.host = (void *)batch->input, .token_bytes = values},
            [VKMOE_TOKEN_IDS] = {.host = (void *)batch->token_ids, .token_bytes = sizeof(int32_t)},
            [VKMOE_OUTPUT] = {.host = batch->output, .token_bytes = values},
            [VKMOE_EXPERT_IDS] = {.host = batch->expert_ids, .token_bytes = picks},
            [VKMOE_EXPERT_WEIGHTS] = {.host = batch->expert_weights, .token_bytes = picks}}};
    if (batch->flags & VKMOE_FORWARD_GIVEN_ROUTING) {
        s.inputs |= VKMOE_ROUTING_ARRAYS;
    } else {
        if (d->hash_rows) s.inputs |= VKMOE_ARRAY(TOKEN_IDS);
        if (batch->expert_ids) s.outputs |= VKMOE_ARRAY(EXPERT_IDS);
        if (batch->expert_weights) s.outputs |= VKMOE_ARRAY(EXPERT_WEIGHTS);
    }
    return s;
}

uint32_t vkmoe_slice_tokens(const vkmoe_layer *layer, uint32_t tokens, bool streamed) {
    const size_t widest = VKMOE_MAX(layer->description.hidden, layer->description.top_k);
    const uint32_t most =
        (uint32_t)VKMOE_MIN(tokens, layer->device->slice_bytes / (sizeof(float) * widest));
    /* Each slice streams the experts anew, so there the forward is left to cut it into chunks. */
    const uint32_t chunks =
        streamed ? 1 : vkmoe_plan_get_chunks(layer->plan, most, layer->device->scratch_bytes);
    const uint32_t size = (most - 1) / chunks + 1;
    return (tokens - 1) / ((tokens - 1) / size + 1) + 1;
}

static bool has(uint32_t arrays, uint32_t index) { return arrays >> index & 1; }

VkDeviceSize vkmoe_slice_lay_out(vkmoe_slice *s, uint32_t tokens, VkDeviceSize offset) {
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++) {
        vkmoe_array *a = &s->arrays[i];
        const bool in_place = i == VKMOE_OUTPUT && !s->keeps_input;
        a->staged = a->on_device = in_place ? s->arrays[VKMOE_INPUT].staged : offset;
        if (!in_place && has(s->inputs | s->outputs, i))
            offset += VKMOE_ROUND_UP((VkDeviceSize)tokens * a->token_bytes, VKMOE_ATOM_BYTES);
    }
    return offset;
}

/* The device's budget, unless one token needs more. */
static VkDeviceSize most_scratch_bytes(const vkmoe_layer *layer) {
    const VkDeviceSize least = vkmoe_plan_get_scratch_bytes(layer->plan, 1);
    return VKMOE_MAX(layer->device->scratch_bytes, least);
}

vkmoe_status vkmoe_slices_reserve(const vkmoe_layer *layer, uint32_t tokens, VkDeviceSize bytes,
                                  vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    const VkDeviceSize best = vkmoe_plan_get_scratch_bytes(layer->plan, tokens),
                       most = most_scratch_bytes(layer);
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, bytes, VKMOE_FOR_STAGING, error));
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->tokens, bytes, VKMOE_ON_DEVICE, error));
    return vkmoe_buffer_reserve(device, &device->scratch, VKMOE_MIN(best, most), VKMOE_ON_DEVICE,
                                error);
}

vkmoe_range vkmoe_slices_scratch(const vkmoe_layer *layer) {
    const vkmoe_buffer *scratch = &layer->device->scratch;
    const VkDeviceSize most = most_scratch_bytes(layer);
    return vkmoe_buffer_part(scratch, 0, VKMOE_MIN(scratch->range.bytes, most));
}

static vkmoe_range range_of(const vkmoe_slice *s, uint32_t index) {
    const vkmoe_array *a = &s->arrays[index];
    return has(s->inputs | s->outputs, index)
               ? vkmoe_buffer_part(&s->device->tokens, a->on_device, s->tokens * a->token_bytes)
               : (vkmoe_range){0};
}

static void record_copy(const vkmoe_slice *s, uint32_t index, bool returns) {
    const vkmoe_range range = range_of(s, index);
    vkmoe_queue_transfer(s->device, &s->device->staging, s->arrays[index].staged, range, returns);
    vkmoe_counters *counters = &s->device->counters;
    if (!s->uncounted)
        *(returns ? &counters->returned_bytes : &counters->sent_bytes) += range.bytes;
}

void vkmoe_slice_send(const vkmoe_slice *s, uint32_t arrays) {
    if (!arrays || !s->tokens) return;
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++) {
        const vkmoe_array *a = &s->arrays[i];
        if (!has(arrays, i)) continue;
        if (a->host && i == VKMOE_INPUT)
            vkmoe_rows_widen(&s->input, s->first, s->tokens, vkmoe_slice_staged(s, i));
        else if (a->host)
            memcpy(vkmoe_slice_staged(s, i), (const char *)a->host + s->first * a->token_bytes,
                   s->tokens * a->token_bytes);
        record_copy(s, i, false);
    }
    vkmoe_queue_barrier(s->device, VKMOE_TRANSFER, VKMOE_COMPUTE);
}

vkmoe_status vkmoe_slice_submit(vkmoe_slice *s, uint32_t arrays, vkmoe_error *error) {
    if (arrays) vkmoe_queue_barrier(s->device, VKMOE_COMPUTE, VKMOE_TRANSFER);
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++)
        if (has(arrays, i)) record_copy(s, i, true);
    VKMOE_TRY(vkmoe_queue_submit(s->device, error));
    s->submission = s->device->last_submission;
    return VKMOE_OK;
}

void vkmoe_slice_deliver(const vkmoe_slice *s, uint32_t arrays) {
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++) {
        const vkmoe_array *a = &s->arrays[i];
        if (!has(arrays, i) || !a->host) continue;
        /* As F32, the routing's words are copied unchanged. */
        const vkmoe_format format = i == VKMOE_OUTPUT ? s->output_format : VKMOE_FORMAT_F32;
        const uint32_t words = (uint32_t)(a->token_bytes / sizeof(float));
        vkmoe_values_narrow(vkmoe_slice_staged(s, i), (size_t)s->tokens * words, format,
                            (uint8_t *)a->host + (size_t)s->first * vkmoe_row_bytes(format, words));
    }
}

vkmoe_forward vkmoe_slice_forward(const vkmoe_slice *s, const vkmoe_layer *layer) {
    return (vkmoe_forward){.tokens = s->tokens,
                           .flags = s->flags,
                           .router = layer->router,
                           .table = layer->table,
                           .scratch = vkmoe_slices_scratch(layer),
                           .input = range_of(s, VKMOE_INPUT),
                           .token_ids = range_of(s, VKMOE_TOKEN_IDS),
                           .output = range_of(s, VKMOE_OUTPUT),
                           .expert_ids = range_of(s, VKMOE_EXPERT_IDS),
                           .expert_weights = range_of(s, VKMOE_EXPERT_WEIGHTS)};
}
