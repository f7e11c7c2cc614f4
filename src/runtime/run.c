/* Runs layers on host arrays. */
#include "model/formats.h"
#include "model/validate.h"
#include "model/view.h"
#include "runtime/convert.h"
#include "runtime/layer.h"
#include "shared.h"

#include <compat/timespec.h>
#include <string.h>
#include <vkmoe/measure.h>

enum { MOST_SLICE_BYTES = 128 << 20 }; /* of input at once */

static const VkPipelineStageFlags COMPUTE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                  TRANSFER = VK_PIPELINE_STAGE_TRANSFER_BIT;

enum { INPUT, TOKEN_IDS, OUTPUT, EXPERT_IDS, EXPERT_WEIGHTS, ARRAY_COUNT };

/* One of a batch's arrays. It has the same offset in the staging and in the device's tokens. */
typedef struct array {
    const void *from; /* set where it goes to the device */
    void *to;         /* set where it comes back */
    size_t token_bytes;
    VkDeviceSize offset;
} array;

/* A run of a batch's tokens that is on the device at once. */
typedef struct slice {
    vkmoe_device *device;
    uint32_t flags, tokens;
    size_t first;
    array arrays[ARRAY_COUNT];
    vkmoe_matrix input;
    vkmoe_format output_format;
} slice;

static slice slice_of(const vkmoe_layer *layer, const vkmoe_batch *batch) {
    const size_t values = sizeof(float) * layer->description.hidden,
                 slots = sizeof(float) * layer->description.top_k;
    const bool given = batch->flags & VKMOE_FORWARD_GIVEN_ROUTING,
               computes = !(batch->flags & VKMOE_FORWARD_ROUTE_ONLY);
    return (slice){
        .device = layer->device,
        .flags = batch->flags,
        .input = {.data = batch->input,
                  .rows = batch->tokens,
                  .columns = layer->description.hidden},
        .arrays = {
            [INPUT] = {batch->input, NULL, values, 0},
            [TOKEN_IDS] = {layer->description.hash_rows && !given ? batch->token_ids : NULL, NULL,
                           sizeof(int32_t), 0},
            [OUTPUT] = {NULL, computes ? batch->output : NULL, values, 0},
            [EXPERT_IDS] = {given ? batch->expert_ids : NULL, given ? NULL : batch->expert_ids,
                            slots, 0},
            [EXPERT_WEIGHTS] = {given ? batch->expert_weights : NULL,
                                given ? NULL : batch->expert_weights, slots, 0},
        }};
}

static vkmoe_status reserve_arrays(slice *s, uint32_t tokens, vkmoe_error *error) {
    VkDeviceSize bytes = 0;
    for (array *a = s->arrays; a < s->arrays + ARRAY_COUNT; a++) {
        a->offset = bytes;
        if (a->from || a->to) bytes += VKMOE_ROUND_UP((VkDeviceSize)tokens * a->token_bytes, 256U);
    }
    s->tokens = tokens;
    VKMOE_TRY(vkmoe_buffer_reserve(s->device, &s->device->staging, bytes, VKMOE_ON_HOST, error));
    return vkmoe_buffer_reserve(s->device, &s->device->tokens, bytes, VKMOE_ON_DEVICE, error);
}

static vkmoe_status reserve_scratch(const vkmoe_layer *layer, uint32_t tokens, vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    const VkDeviceSize least = vkmoe_plan_get_scratch_bytes(layer->plan, 1),
                       best = vkmoe_plan_get_scratch_bytes(layer->plan, tokens);
    return vkmoe_buffer_reserve(device, &device->scratch,
                                VKMOE_MAX(VKMOE_MIN(best, device->scratch_bytes), least),
                                VKMOE_ON_DEVICE, error);
}

static vkmoe_range range_of(const slice *s, uint32_t index) {
    const array *a = &s->arrays[index];
    return a->from || a->to
               ? vkmoe_buffer_part(&s->device->tokens, a->offset, s->tokens * a->token_bytes)
               : (vkmoe_range){0};
}

static void record_copy(const slice *s, VkCommandBuffer commands, const array *a) {
    VkBuffer host = s->device->staging.range.buffer, device = s->device->tokens.range.buffer;
    const VkBufferCopy copy = {a->offset, a->offset, s->tokens * a->token_bytes};
    s->device->vk.CmdCopyBuffer(commands, a->from ? host : device, a->from ? device : host, 1,
                                &copy);
}

static void record_copy_in(const slice *s, VkCommandBuffer commands) {
    for (const array *a = s->arrays; a < s->arrays + ARRAY_COUNT; a++) {
        if (!a->from) continue;
        void *staged = s->device->staging.mapped + a->offset;
        if (a == &s->arrays[INPUT])
            vkmoe_rows_widen(&s->input, (uint32_t)s->first, s->tokens, staged);
        else
            memcpy(staged, (const char *)a->from + s->first * a->token_bytes,
                   s->tokens * a->token_bytes);
        record_copy(s, commands, a);
    }
    vkmoe_queue_barrier(s->device, commands, TRANSFER, COMPUTE);
}

static vkmoe_status finish_with_copy_out(const slice *s, VkCommandBuffer commands,
                                         vkmoe_error *error) {
    vkmoe_queue_barrier(s->device, commands, COMPUTE, TRANSFER);
    for (const array *a = s->arrays; a < s->arrays + ARRAY_COUNT; a++)
        if (a->to) record_copy(s, commands, a);
    VKMOE_TRY(vkmoe_queue_finish(s->device, error));
    for (const array *a = s->arrays; a < s->arrays + ARRAY_COUNT; a++) {
        if (!a->to) continue;
        /* As F32, the routing's words are copied unchanged. */
        const vkmoe_format format = a == &s->arrays[OUTPUT] ? s->output_format : VKMOE_FORMAT_F32;
        const uint32_t words = (uint32_t)(a->token_bytes / sizeof(float));
        vkmoe_values_narrow(s->device->staging.mapped + a->offset, (size_t)s->tokens * words,
                            format, (uint8_t *)a->to + s->first * vkmoe_row_bytes(format, words));
    }
    return VKMOE_OK;
}

static vkmoe_status record_layer(const slice *s, const vkmoe_layer *layer, uint32_t input,
                                 VkCommandBuffer commands, vkmoe_error *error) {
    /* The scratch that this layer would have alone, so that earlier calls cannot change its chunks.
     */
    const VkDeviceSize least = vkmoe_plan_get_scratch_bytes(layer->plan, 1);
    vkmoe_forward forward = {.tokens = s->tokens,
                             .flags = s->flags,
                             .router = layer->router,
                             .table = layer->table,
                             .scratch = s->device->scratch.range,
                             .input = range_of(s, input),
                             .token_ids = range_of(s, TOKEN_IDS),
                             .output = range_of(s, OUTPUT),
                             .expert_ids = range_of(s, EXPERT_IDS),
                             .expert_weights = range_of(s, EXPERT_WEIGHTS)};
    forward.scratch.bytes =
        VKMOE_MIN(forward.scratch.bytes, VKMOE_MAX(s->device->scratch_bytes, least));
    return vkmoe_forward_record(layer->plan, commands, &forward, error);
}

/* Slices of nearly equal size. The scratch bounds them too, and with it the time of a submission.
 */
static uint32_t slice_tokens(const vkmoe_layer *layer, uint32_t tokens) {
    const size_t widest = VKMOE_MAX(layer->description.hidden, layer->description.top_k);
    const uint32_t most = (uint32_t)VKMOE_MIN(tokens, MOST_SLICE_BYTES / (sizeof(float) * widest));
    const uint32_t size =
        (most - 1) / vkmoe_plan_get_chunks(layer->plan, most, layer->device->scratch_bytes) + 1;
    return (tokens - 1) / ((tokens - 1) / size + 1) + 1;
}

static vkmoe_status run_slices(const vkmoe_layer *layer, slice s, vkmoe_error *error) {
    const uint32_t tokens = s.input.rows, size = slice_tokens(layer, tokens);
    VKMOE_TRY(reserve_arrays(&s, size, error));
    VKMOE_TRY(reserve_scratch(layer, size, error));
    for (; s.first < tokens; s.first += size) {
        s.tokens = (uint32_t)VKMOE_MIN(size, tokens - s.first);
        VkCommandBuffer commands;
        VKMOE_TRY(vkmoe_queue_begin(s.device, 0, &commands, error));
        record_copy_in(&s, commands);
        VKMOE_TRY(record_layer(&s, layer, INPUT, commands, error));
        VKMOE_TRY(finish_with_copy_out(&s, commands, error));
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, batch, error));
    return batch->tokens ? run_slices(layer, slice_of(layer, batch), error) : VKMOE_OK;
}

vkmoe_status vkmoe_layer_run_view(vkmoe_layer *layer, const vkmoe_batch *batch,
                                  const vkmoe_matrix *input, void *output,
                                  vkmoe_format output_format, vkmoe_error *error) {
    VKMOE_REQUIRE(batch, error);
    VKMOE_REQUIRE(input, error);
    if (batch->input || batch->output)
        return VKMOE_REFUSE(error, "batch->input and batch->output must be NULL beside a view");
    if (!vkmoe_format_is_plain(output_format))
        return VKMOE_REFUSE(error, "output_format is %d, but must be F32, F16 or BF16",
                            (int)output_format);
    /* Only tested against NULL and passed on, never read as floats. */
    vkmoe_batch whole = *batch;
    whole.input = input->data, whole.output = output;
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, &whole, error));
    if (!batch->tokens) return VKMOE_OK;
    VKMOE_TRY(
        vkmoe_plain_validate("input", input, batch->tokens, layer->description.hidden, error));
    slice s = slice_of(layer, &whole);
    s.input = *input, s.output_format = output_format;
    return run_slices(layer, s, error);
}

static vkmoe_status check_chain(vkmoe_layer *const *layers, uint32_t count,
                                const vkmoe_batch *batch, vkmoe_error *error) {
    if (!count || !batch->tokens ||
        batch->flags & (VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_ROUTE_ONLY))
        return VKMOE_FAIL(error, VKMOE_ERROR_ARGUMENT,
                          "a chain needs a layer, a token, and whole forwards");
    for (uint32_t i = 0; i < count; i++) {
        if (layers[i]->device != layers[0]->device ||
            layers[i]->description.hidden != layers[0]->description.hidden)
            return VKMOE_FAIL(
                error, VKMOE_ERROR_ARGUMENT,
                "layer %u of the chain has another device or hidden size than the first", i);
        VKMOE_TRY(vkmoe_batch_validate(&layers[i]->description, batch, error));
    }
    return VKMOE_OK;
}

/* The first layers go in a submission of their own, so that the device works while the rest are
 * recorded. Later layers work in place, which leaves the input for the next sample. */
static vkmoe_status run_chain(const slice *s, vkmoe_layer *const *layers, uint32_t count,
                              vkmoe_error *error) {
    const uint32_t ends[VKMOE_SLOTS] = {VKMOE_CEIL(count, 8U), count};
    for (uint32_t slot = 0, i = 0; i < count; slot++) {
        VkCommandBuffer commands;
        VKMOE_TRY(vkmoe_queue_begin(s->device, slot, &commands, error));
        for (; i < ends[slot]; i++) {
            VKMOE_TRY(record_layer(s, layers[i], i ? OUTPUT : INPUT, commands, error));
            if (i + 1 < ends[slot]) vkmoe_queue_barrier(s->device, commands, COMPUTE, COMPUTE);
        }
        VKMOE_TRY(vkmoe_queue_submit(s->device, slot, error));
    }
    return vkmoe_queue_wait(s->device, error);
}

vkmoe_status vkmoe_chain_time(vkmoe_layer *const *layers, uint32_t layer_count,
                              const vkmoe_batch *batch, double *seconds, uint32_t samples,
                              vkmoe_error *error) {
    VKMOE_TRY(check_chain(layers, layer_count, batch, error));
    if (!samples) return VKMOE_OK;
    slice s = slice_of(layers[0], batch);
    s.arrays[EXPERT_IDS].to = s.arrays[EXPERT_WEIGHTS].to = NULL;
    for (uint32_t i = 0; i < layer_count; i++) {
        if (layers[i]->description.hash_rows) s.arrays[TOKEN_IDS].from = batch->token_ids;
        VKMOE_TRY(reserve_scratch(layers[i], batch->tokens, error));
    }
    VKMOE_TRY(reserve_arrays(&s, batch->tokens, error));
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(s.device, 0, &commands, error));
    record_copy_in(&s, commands);
    VKMOE_TRY(vkmoe_queue_finish(s.device, error));
    for (uint32_t i = 0; i < samples; i++) {
        struct timespec start, end;
        timespec_get(&start, TIME_UTC);
        const vkmoe_status status = run_chain(&s, layers, layer_count, error);
        timespec_get(&end, TIME_UTC);
        if (status != VKMOE_OK) {
            vkmoe_queue_wait(s.device, NULL);
            return status;
        }
        seconds[i] =
            difftime(end.tv_sec, start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
    }
    VKMOE_TRY(vkmoe_queue_begin(s.device, 0, &commands, error));
    return finish_with_copy_out(&s, commands, error);
}
