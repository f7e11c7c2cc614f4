#include "runtime/chain.h"

#include "model/validate.h"
#include "runtime/placement/cache.h"
#include "runtime/placement/spread.h"
#include "shared.h"

#include <stdlib.h>
#include <string.h>

static vkmoe_status check_chain(vkmoe_layer *const *layers, uint32_t count,
                                const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_REQUIRE(batch, error);
    if (count) VKMOE_REQUIRE(layers, error);
    if (!count || !batch->tokens ||
        batch->flags & (VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_ROUTE_ONLY))
        return VKMOE_FAIL(error, VKMOE_ERROR_ARGUMENT,
                          "a chain needs a layer, a token, and whole forwards");
    for (uint32_t i = 0; i < count; i++) {
        VKMOE_REQUIRE(layers[i], error);
        if (layers[i]->device != layers[0]->device ||
            layers[i]->description.hidden != layers[0]->description.hidden)
            return VKMOE_FAIL(
                error, VKMOE_ERROR_ARGUMENT,
                "layer %u of the chain has another device or hidden size than the first", i);
        VKMOE_TRY(vkmoe_batch_validate(&layers[i]->description, batch, error));
    }
    return VKMOE_OK;
}

static vkmoe_status reserve_routing(vkmoe_chain *c, vkmoe_error *error) {
    for (const vkmoe_layer *layer = c->layers; layer < c->layers + c->count; layer++) {
        const VkDeviceSize bytes =
            VKMOE_ROUND_UP(4ULL * c->batch->tokens * layer->description.top_k, 16U);
        if (!vkmoe_layer_is_whole(layer)) c->routing_bytes = VKMOE_MAX(c->routing_bytes, bytes);
    }
    vkmoe_device *device = c->layers->device;
    const VkDeviceSize bytes = c->count * c->routing_bytes;
    VKMOE_TRY(
        vkmoe_buffer_reserve(device, &c->routing[VKMOE_ON_DEVICE], bytes, VKMOE_ON_DEVICE, error));
    return vkmoe_buffer_reserve(device, &c->routing[VKMOE_ON_HOST], bytes, VKMOE_FOR_STAGING,
                                error);
}

vkmoe_status vkmoe_chain_prepare(vkmoe_chain *c, vkmoe_layer *const *layers,
                                 const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_TRY(check_chain(layers, c->count, batch, error));
    c->layers = calloc(c->count, sizeof *c->layers);
    if (!c->layers) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(vkmoe_cache_prepare(layers[0]->device, error));
    bool spreads = false;
    for (uint32_t i = 0; i < c->count; i++) {
        VKMOE_TRY(vkmoe_layer_vary(layers[i], batch->next, &c->layers[i], error));
        spreads |= vkmoe_layer_spreads(&c->layers[i], batch->tokens);
    }
    if (spreads) {
        c->values = calloc(batch->tokens, layers[0]->description.hidden * sizeof(float));
        return c->values ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
    }
    VKMOE_TRY(reserve_routing(c, error));
    vkmoe_slice *s = &c->tokens;
    *s = vkmoe_slice_of(&c->layers[0], batch);
    s->arrays[VKMOE_EXPERT_IDS].to = s->arrays[VKMOE_EXPERT_WEIGHTS].to = NULL;
    for (uint32_t i = 0; i < c->count; i++) {
        if (c->layers[i].description.hash_rows) s->arrays[VKMOE_TOKEN_IDS].from = batch->token_ids;
        VKMOE_TRY(vkmoe_scratch_reserve(&c->layers[i], batch->tokens, error));
    }
    VKMOE_TRY(vkmoe_slice_reserve(s, batch->tokens, error));
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(s->device, 0, &commands, error));
    /* Neither this copy nor the one out is part of a run, so neither counts as its traffic. */
    const uint64_t sent_bytes = s->device->counters.sent_bytes;
    vkmoe_slice_copy_in(s, commands);
    s->device->counters.sent_bytes = sent_bytes;
    return vkmoe_queue_finish(s->device, error);
}

/* Later layers work in place, which leaves the input for the next sample. */
vkmoe_forward vkmoe_chain_forward(const vkmoe_chain *c, uint32_t index) {
    const vkmoe_layer *layer = &c->layers[index];
    vkmoe_forward forward =
        vkmoe_slice_forward(&c->tokens, layer, index ? VKMOE_OUTPUT : VKMOE_INPUT);
    if (!vkmoe_layer_is_whole(layer))
        forward.expert_ids = vkmoe_buffer_part(&c->routing[VKMOE_ON_DEVICE],
                                               index * c->routing_bytes, c->routing_bytes);
    forward.query_pool = c->queries, forward.first_query = c->used_queries;
    return forward;
}

/* The first layers go in a submission of their own, so that the device works while the rest are
 * recorded. So does whatever fills half of one, since a full one would be waited for. */
static vkmoe_status submit(vkmoe_chain *c, vkmoe_error *error) {
    vkmoe_device *device = c->tokens.device;
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(device, 0, &commands, error));
    if (c->queries) device->vk.CmdResetQueryPool(commands, c->queries, 0, c->query_count);
    c->used_queries = 0;
    for (uint32_t i = 0; i < c->count; i++) {
        if (i == VKMOE_CEIL(c->count, 8U) ||
            vkmoe_queue_seconds(device) > device->submission_seconds / 2) {
            VKMOE_TRY(vkmoe_queue_submit(device, device->open_slot, error));
            VKMOE_TRY(
                vkmoe_queue_begin(device, (device->open_slot + 1) % VKMOE_SLOTS, &commands, error));
        }
        vkmoe_forward forward = vkmoe_chain_forward(c, i);
        VKMOE_TRY(vkmoe_pace_record(&c->layers[i], &forward, NULL, error));
        c->used_queries = forward.first_query;
    }
    if (c->routing_bytes) {
        const vkmoe_buffer *host = &c->routing[VKMOE_ON_HOST];
        vkmoe_queue_barrier(device, commands, VKMOE_COMPUTE, VKMOE_TRANSFER);
        vkmoe_range_copy(device, commands, c->routing[VKMOE_ON_DEVICE].range, host->range);
        vkmoe_queue_share(device, host, 0, host->range.bytes, true);
    }
    return vkmoe_queue_submit(device, device->open_slot, error);
}

static vkmoe_status follow_routing(const vkmoe_chain *c, bool adapts, vkmoe_error *error) {
    for (uint32_t i = 0; c->routing_bytes && i < c->count; i++) {
        const vkmoe_layer *layer = &c->layers[i];
        if (vkmoe_layer_is_whole(layer)) continue;
        const size_t picks = (size_t)c->tokens.tokens * layer->description.top_k;
        const void *ids = c->routing[VKMOE_ON_HOST].mapped + i * c->routing_bytes;
        if (adapts) VKMOE_TRY(vkmoe_holding_adapt(layer->holding, ids, picks, error));
        else vkmoe_holding_count(layer->holding, ids, picks, true);
    }
    return VKMOE_OK;
}

/* All hits are counted before any expert moves. */
static vkmoe_status run_on_device(vkmoe_chain *c, vkmoe_error *error) {
    VKMOE_TRY(submit(c, error));
    VKMOE_TRY(vkmoe_queue_wait(c->tokens.device, error));
    VKMOE_TRY(follow_routing(c, false, error));
    return follow_routing(c, true, error);
}

static vkmoe_status run_through_host(const vkmoe_chain *c, vkmoe_error *error) {
    vkmoe_batch batch = *c->batch;
    batch.output = c->values, batch.expert_ids = NULL, batch.expert_weights = NULL;
    for (const vkmoe_layer *layer = c->layers; layer < c->layers + c->count; layer++) {
        VKMOE_TRY(vkmoe_slices_run(layer, batch.next, vkmoe_slice_of(layer, &batch), error));
        batch.input = c->values;
    }
    return VKMOE_OK;
}

/* Leaves no work behind where it fails. */
vkmoe_status vkmoe_chain_run(vkmoe_chain *c, vkmoe_error *error) {
    return vkmoe_queue_drain(c->layers->device,
                             c->values ? run_through_host(c, error) : run_on_device(c, error));
}

vkmoe_status vkmoe_chain_copy_out(const vkmoe_chain *c, vkmoe_error *error) {
    if (c->values) {
        memcpy(c->batch->output, c->values,
               sizeof(float) * c->batch->tokens * c->layers->description.hidden);
        return VKMOE_OK;
    }
    VkCommandBuffer commands;
    VKMOE_TRY(vkmoe_queue_begin(c->tokens.device, 0, &commands, error));
    const uint64_t returned_bytes = c->tokens.device->counters.returned_bytes;
    const vkmoe_status status = vkmoe_slice_copy_out(&c->tokens, commands, error);
    c->tokens.device->counters.returned_bytes = returned_bytes;
    return status;
}

void vkmoe_chain_free(vkmoe_chain *c) {
    for (size_t i = 0; c->routing_bytes && i < VKMOE_COUNT(c->routing); i++)
        vkmoe_buffer_release(c->layers->device, &c->routing[i]);
    free(c->values);
    free(c->layers);
}
