#include "runtime/slice.h"

#include "model/view.h"
#include "runtime/convert.h"
#include "shared.h"
#include <string.h>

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
            [VKMOE_INPUT] = {batch->input, NULL, values, 0},
            [VKMOE_TOKEN_IDS] = {layer->description.hash_rows && !given ? batch->token_ids : NULL,
                                 NULL, sizeof(int32_t), 0},
            [VKMOE_OUTPUT] = {NULL, computes ? batch->output : NULL, values, 0},
            [VKMOE_EXPERT_IDS] = {given ? batch->expert_ids : NULL,
                                  given ? NULL : batch->expert_ids, slots, 0},
            [VKMOE_EXPERT_WEIGHTS] = {given ? batch->expert_weights : NULL,
                                      given ? NULL : batch->expert_weights, slots, 0},
        }};
}

vkmoe_status vkmoe_slice_reserve(vkmoe_slice *s, uint32_t tokens, vkmoe_error *error) {
    VkDeviceSize bytes = 0;
    for (vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++) {
        a->offset = bytes;
        if (a->from || a->to) bytes += VKMOE_ROUND_UP((VkDeviceSize)tokens * a->token_bytes, 256U);
    }
    s->tokens = tokens;
    VKMOE_TRY(vkmoe_buffer_reserve(s->device, &s->device->staging, bytes, VKMOE_ON_HOST, error));
    return vkmoe_buffer_reserve(s->device, &s->device->tokens, bytes, VKMOE_ON_DEVICE, error);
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
    return a->from || a->to
               ? vkmoe_buffer_part(&s->device->tokens, a->offset, s->tokens * a->token_bytes)
               : (vkmoe_range){0};
}

static void record_copy(const vkmoe_slice *s, VkCommandBuffer commands, const vkmoe_array *a) {
    VkBuffer host = s->device->staging.range.buffer, device = s->device->tokens.range.buffer;
    const VkBufferCopy copy = {a->offset, a->offset, s->tokens * a->token_bytes};
    s->device->vk.CmdCopyBuffer(commands, a->from ? host : device, a->from ? device : host, 1,
                                &copy);
}

void vkmoe_slice_copy_in(const vkmoe_slice *s, VkCommandBuffer commands) {
    for (const vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++) {
        if (!a->from) continue;
        void *staged = s->device->staging.mapped + a->offset;
        if (a == &s->arrays[VKMOE_INPUT])
            vkmoe_rows_widen(&s->input, (uint32_t)s->first, s->tokens, staged);
        else
            memcpy(staged, (const char *)a->from + s->first * a->token_bytes,
                   s->tokens * a->token_bytes);
        record_copy(s, commands, a);
    }
    vkmoe_queue_barrier(s->device, commands, VKMOE_TRANSFER, VKMOE_COMPUTE);
}

vkmoe_status vkmoe_slice_copy_out(const vkmoe_slice *s, VkCommandBuffer commands,
                                  vkmoe_error *error) {
    vkmoe_queue_barrier(s->device, commands, VKMOE_COMPUTE, VKMOE_TRANSFER);
    for (const vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++)
        if (a->to) record_copy(s, commands, a);
    VKMOE_TRY(vkmoe_queue_finish(s->device, error));
    for (const vkmoe_array *a = s->arrays; a < s->arrays + VKMOE_ARRAY_COUNT; a++) {
        if (!a->to) continue;
        /* As F32, the routing's words are copied unchanged. */
        const vkmoe_format format =
            a == &s->arrays[VKMOE_OUTPUT] ? s->output_format : VKMOE_FORMAT_F32;
        const uint32_t words = (uint32_t)(a->token_bytes / sizeof(float));
        vkmoe_values_narrow(s->device->staging.mapped + a->offset, (size_t)s->tokens * words,
                            format, (uint8_t *)a->to + s->first * vkmoe_row_bytes(format, words));
    }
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
