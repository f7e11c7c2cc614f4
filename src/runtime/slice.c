#include "runtime/slice.h"

#include "model/view.h"
#include "runtime/convert.h"
#include "shared.h"
#include <string.h>

enum { MOST_SLICE_BYTES = 128 << 20 }; /* of input at once */

static vkmoe_array routing_array(void *values, bool given, size_t token_bytes) {
    return (vkmoe_array){
        .from = given ? values : NULL, .to = given ? NULL : values, .token_bytes = token_bytes};
}

vkmoe_slice vkmoe_slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch) {
    const size_t values = sizeof(float) * layer->description.hidden,
                 slots = sizeof(float) * layer->description.top_k;
    const bool given = batch->flags & VKMOE_FORWARD_GIVEN_ROUTING,
               computes = !(batch->flags & VKMOE_FORWARD_ROUTE_ONLY);
    return (vkmoe_slice){
        .device = layer->device,
        .flags = batch->flags,
        .input = {.data = batch->input,
                  .rows = batch->tokens,
                  .columns = layer->description.hidden},
        .arrays = {
            [VKMOE_INPUT] = {.from = batch->input, .token_bytes = values},
            [VKMOE_TOKEN_IDS] = {.from = layer->description.hash_rows && !given ? batch->token_ids
                                                                                : NULL,
                                 .token_bytes = sizeof(int32_t)},
            [VKMOE_OUTPUT] = {.to = computes ? batch->output : NULL, .token_bytes = values},
            [VKMOE_EXPERT_IDS] = routing_array(batch->expert_ids, given, slots),
            [VKMOE_EXPERT_WEIGHTS] = routing_array(batch->expert_weights, given, slots),
        }};
}

uint32_t vkmoe_slice_tokens(const vkmoe_layer *layer, uint32_t tokens, bool streamed) {
    const size_t widest = VKMOE_MAX(layer->description.hidden, layer->description.top_k);
    const uint32_t most = (uint32_t)VKMOE_MIN(tokens, MOST_SLICE_BYTES / (sizeof(float) * widest));
    /* Each slice streams the experts anew, so there the forward is left to cut it into chunks. */
    const uint32_t chunks =
        streamed ? 1 : vkmoe_plan_get_chunks(layer->plan, most, layer->device->scratch_bytes);
    const uint32_t size = (most - 1) / chunks + 1;
    return (tokens - 1) / ((tokens - 1) / size + 1) + 1;
}

static bool goes(const vkmoe_array *a) { return a->from || a->sent; }
static bool comes(const vkmoe_array *a) { return a->to || a->fetched; }

VkDeviceSize vkmoe_slice_lay_out(vkmoe_slice *s, uint32_t tokens, VkDeviceSize offset) {
    for (vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++) {
        const bool aliased = s->in_place && a == &s->arrays[VKMOE_OUTPUT];
        a->offset = aliased ? s->arrays[VKMOE_INPUT].offset : offset;
        if (!aliased && (goes(a) || comes(a)))
            offset += VKMOE_ROUND_UP((VkDeviceSize)tokens * a->token_bytes, VKMOE_ATOM_BYTES);
    }
    s->tokens = tokens;
    return offset;
}

vkmoe_status vkmoe_arrays_reserve(vkmoe_device *device, VkDeviceSize bytes, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, bytes, VKMOE_FOR_STAGING, error));
    return vkmoe_buffer_reserve(device, &device->tokens, bytes, VKMOE_ON_DEVICE, error);
}

vkmoe_status vkmoe_slice_reserve(vkmoe_slice *s, uint32_t tokens, vkmoe_error *error) {
    return vkmoe_arrays_reserve(s->device, vkmoe_slice_lay_out(s, tokens, 0), error);
}

/* The device's budget, unless one token needs more. */
static VkDeviceSize most_scratch_bytes(const vkmoe_layer *layer) {
    const VkDeviceSize least = vkmoe_plan_get_scratch_bytes(layer->plan, 1);
    return VKMOE_MAX(layer->device->scratch_bytes, least);
}

vkmoe_status vkmoe_scratch_reserve(const vkmoe_layer *layer, uint32_t tokens, vkmoe_error *error) {
    const VkDeviceSize best = vkmoe_plan_get_scratch_bytes(layer->plan, tokens);
    const VkDeviceSize most = most_scratch_bytes(layer);
    return vkmoe_buffer_reserve(layer->device, &layer->device->scratch, VKMOE_MIN(best, most),
                                VKMOE_ON_DEVICE, error);
}

static vkmoe_range range_of(const vkmoe_slice *s, uint32_t index) {
    const vkmoe_array *a = &s->arrays[index];
    return goes(a) || comes(a)
               ? vkmoe_buffer_part(&s->device->tokens, a->offset, s->tokens * a->token_bytes)
               : (vkmoe_range){0};
}

static void record_copy(const vkmoe_slice *s, VkCommandBuffer commands, const vkmoe_array *a) {
    VkBuffer host = s->device->staging.range.buffer, device = s->device->tokens.range.buffer;
    const VkBufferCopy copy = {a->offset, a->offset, s->tokens * a->token_bytes};
    s->device->vk.CmdCopyBuffer(commands, goes(a) ? host : device, goes(a) ? device : host, 1,
                                &copy);
    vkmoe_queue_share(s->device, &s->device->staging, a->offset, copy.size, !goes(a));
    vkmoe_counters *counters = &s->device->counters;
    *(goes(a) ? &counters->sent_bytes : &counters->returned_bytes) += copy.size;
}

void vkmoe_slice_copy_in(const vkmoe_slice *s, VkCommandBuffer commands) {
    for (uint32_t i = 0; i < VKMOE_ARRAY_COUNT; i++) {
        const vkmoe_array *a = &s->arrays[i];
        if (a->from && i == VKMOE_INPUT)
            vkmoe_rows_widen(&s->input, (uint32_t)s->first, s->tokens, vkmoe_slice_staged(s, i));
        else if (a->from)
            memcpy(vkmoe_slice_staged(s, i), (const char *)a->from + s->first * a->token_bytes,
                   s->tokens * a->token_bytes);
        if (goes(a)) record_copy(s, commands, a);
    }
    vkmoe_queue_barrier(s->device, commands, VKMOE_TRANSFER, VKMOE_COMPUTE);
}

void vkmoe_slice_fetch(const vkmoe_slice *s, VkCommandBuffer commands) {
    vkmoe_queue_barrier(s->device, commands, VKMOE_COMPUTE, VKMOE_TRANSFER);
    for (const vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++)
        if (comes(a)) record_copy(s, commands, a);
}

void vkmoe_slice_deliver(const vkmoe_slice *s) {
    for (const vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++) {
        if (!a->to) continue;
        /* As F32, the routing's words are copied unchanged. */
        const vkmoe_format format =
            a == &s->arrays[VKMOE_OUTPUT] ? s->output_format : VKMOE_FORMAT_F32;
        const uint32_t words = (uint32_t)(a->token_bytes / sizeof(float));
        vkmoe_values_narrow(s->device->staging.mapped + a->offset, (size_t)s->tokens * words,
                            format, (uint8_t *)a->to + s->first * vkmoe_row_bytes(format, words));
    }
}

vkmoe_status vkmoe_slice_copy_out(const vkmoe_slice *s, VkCommandBuffer commands,
                                  vkmoe_error *error) {
    vkmoe_slice_fetch(s, commands);
    VKMOE_TRY(vkmoe_queue_finish(s->device, error));
    vkmoe_slice_deliver(s);
    return VKMOE_OK;
}

vkmoe_forward vkmoe_slice_forward(const vkmoe_slice *s, const vkmoe_layer *layer, uint32_t input) {
    /* The scratch that this layer would have alone: earlier calls must not change its chunks. */
    const VkDeviceSize most = most_scratch_bytes(layer);
    vkmoe_forward forward = {.tokens = s->tokens,
                             .flags = s->flags,
                             .router = layer->router,
                             .table = layer->table,
                             .scratch = s->device->scratch.range,
                             .input = range_of(s, input),
                             .token_ids = range_of(s, VKMOE_TOKEN_IDS),
                             .output = range_of(s, VKMOE_OUTPUT),
                             .expert_ids = range_of(s, VKMOE_EXPERT_IDS),
                             .expert_weights = range_of(s, VKMOE_EXPERT_WEIGHTS)};
    forward.scratch.bytes = VKMOE_MIN(forward.scratch.bytes, most);
    return forward;
}
