/* Times chains of layers, each feeding the next. */
#include "model/validate.h"
#include "runtime/pace.h"
#include "runtime/placement/adapt.h"
#include "runtime/placement/arrange.h"
#include "runtime/placement/spread.h"
#include "runtime/plans.h"
#include "runtime/queue.h"
#include "shared.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>
#include <vkmoe/measure.h>

typedef struct chain {
    vkmoe_job job; /* of one slice, whose tokens stay on the device */
    vkmoe_layer *const *loaded;
    vkmoe_layer *layers; /* as the batch varies them */
    uint32_t count;
    const vkmoe_batch *batch;
    /* The tokens between two layers, where a layer is spread and so they pass through the host. */
    float *values;
    /* Where experts can move, the slice's expert ids are those of all layers, this far apart. */
    VkDeviceSize routing_bytes;
    VkQueryPool queries;                /* null unless the passes are timed */
    uint32_t query_count, used_queries; /* in the pool, and by the last run */
} chain;

static vkmoe_status check_chain(vkmoe_layer *const *layers, uint32_t count,
                                const vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_REQUIRE(batch, error);
    if (count) VKMOE_REQUIRE(layers, error);
    if (!count || !batch->tokens ||
        batch->flags & (VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_ROUTE_ONLY))
        return VKMOE_REFUSE(error, "a chain needs a layer, a token, and whole forwards");
    for (uint32_t i = 0; i < count; i++) {
        VKMOE_REQUIRE(layers[i], error);
        if (layers[i]->device != layers[0]->device ||
            layers[i]->description.hidden != layers[0]->description.hidden)
            return VKMOE_REFUSE(
                error, "layer %u of the chain has another device or hidden size than the first", i);
        VKMOE_TRY(vkmoe_batch_validate(&layers[i]->description, batch, error));
    }
    return VKMOE_OK;
}

/* Later layers work in place, which leaves the input for the next sample. */
static vkmoe_forward forward_of(const chain *c, uint32_t index) {
    vkmoe_forward forward = vkmoe_slice_forward(c->job.slices, &c->layers[index]);
    if (index) forward.input = forward.output;
    forward.expert_ids.offset += index * c->routing_bytes;
    forward.expert_ids.bytes = c->routing_bytes;
    if (vkmoe_layer_is_whole(&c->layers[index])) forward.expert_ids = (vkmoe_range){0};
    forward.query_pool = c->queries, forward.first_query = c->used_queries;
    return forward;
}

/* The first layers go in a submission of their own, so that the device works while the rest are
 * recorded. So does whatever fills half of one, since a full one would be waited for. */
static vkmoe_status record_layers(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    chain *c = (chain *)job;
    vkmoe_device *device = s->device;
    if (c->queries)
        device->vk.CmdResetQueryPool(device->open->commands, c->queries, 0, c->query_count);
    c->used_queries = 0;
    for (uint32_t i = 0; i < c->count; i++) {
        if (i == VKMOE_CEIL(c->count, 8U) ||
            vkmoe_queue_seconds(device) > device->submission_seconds / 2) {
            VKMOE_TRY(vkmoe_queue_submit(device, error));
            /* With at most two in flight, the pace is learned before much more is recorded. */
            VKMOE_TRY(vkmoe_queue_wait_for(device, device->last_submission - 1, error));
            VKMOE_TRY(vkmoe_queue_begin(device, error));
        }
        vkmoe_forward forward = forward_of(c, i);
        VKMOE_TRY(vkmoe_pace_record(&c->layers[i], &forward, NULL, error));
        c->used_queries = forward.first_query;
    }
    return VKMOE_OK;
}

/* All hits are counted before any expert moves. */
static vkmoe_status follow_routing(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error) {
    const chain *c = (const chain *)job;
    const uint8_t *routing = vkmoe_slice_staged(s, VKMOE_EXPERT_IDS);
    for (uint32_t adapts = 0; adapts < 2; adapts++)
        for (uint32_t i = 0; i < c->count; i++) {
            const vkmoe_layer *layer = &c->layers[i];
            if (vkmoe_layer_is_whole(layer)) continue;
            const size_t picks = (size_t)s->tokens * layer->description.top_k;
            const void *ids = routing + i * c->routing_bytes;
            if (adapts) VKMOE_TRY(vkmoe_set_adapt(layer->set, ids, picks, error));
            else vkmoe_set_count_picks(layer->set, ids, picks, true);
        }
    return VKMOE_OK;
}

/* Copies these arrays in or out, and runs no layer. */
static vkmoe_status copy_only(const chain *c, uint32_t arrays, vkmoe_error *error) {
    vkmoe_job job = c->job;
    job.resident = ~arrays, job.record = job.collect = NULL;
    return vkmoe_job_run(&job, error);
}

static vkmoe_status prepare(chain *c, vkmoe_layer *const *layers, vkmoe_error *error) {
    VKMOE_TRY(check_chain(layers, c->count, c->batch, error));
    const uint32_t tokens = c->batch->tokens;
    c->layers = calloc(c->count, sizeof *c->layers);
    if (!c->layers) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(vkmoe_experts_prepare(layers[0]->device, error));
    bool spreads = false;
    uint32_t inputs = 0, id_bytes = 0; /* for each token of a layer */
    for (uint32_t i = 0; i < c->count; i++) {
        vkmoe_layer *layer = &c->layers[i];
        VKMOE_TRY(vkmoe_layer_vary(layers[i], c->batch->next, layer, error));
        spreads |= vkmoe_layer_spreads(layer, tokens);
        inputs |= vkmoe_slice_of(layer, c->batch).inputs;
        if (!vkmoe_layer_is_whole(layer))
            id_bytes = VKMOE_MAX(id_bytes, VKMOE_ROUND_UP(4 * layer->description.top_k, 16U));
    }
    if (spreads) {
        c->values = calloc(tokens, layers[0]->description.hidden * sizeof(float));
        return c->values ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
    }
    c->routing_bytes = (VkDeviceSize)tokens * id_bytes;
    c->job = (vkmoe_job){.layer = c->layers,
                         .slices = {vkmoe_slice_of(c->layers, c->batch)},
                         .tokens = tokens,
                         .slice_tokens = tokens,
                         .resident = inputs | VKMOE_ARRAY(OUTPUT),
                         .record = record_layers,
                         .collect = id_bytes ? follow_routing : NULL};
    vkmoe_slice *s = c->job.slices;
    s->inputs = inputs, s->outputs = VKMOE_ARRAY(OUTPUT) | (id_bytes ? VKMOE_ARRAY(EXPERT_IDS) : 0);
    s->arrays[VKMOE_EXPERT_IDS] = (vkmoe_array){.token_bytes = (size_t)c->count * id_bytes};
    s->tokens = tokens, s->keeps_input = s->uncounted = true;
    const VkDeviceSize bytes = vkmoe_job_lay_out(&c->job);
    for (uint32_t i = 0; i < c->count; i++)
        VKMOE_TRY(vkmoe_slices_reserve(&c->layers[i], tokens, bytes, error));
    return copy_only(c, inputs, error);
}

static vkmoe_status run(chain *c, vkmoe_error *error) {
    if (!c->values) return vkmoe_job_run(&c->job, error);
    vkmoe_batch batch = *c->batch;
    batch.output = c->values, batch.expert_ids = NULL, batch.expert_weights = NULL;
    for (uint32_t i = 0; i < c->count; i++) {
        VKMOE_TRY(vkmoe_layer_run(c->loaded[i], &batch, error));
        batch.input = c->values;
    }
    return VKMOE_OK;
}

static vkmoe_status copy_out(const chain *c, vkmoe_error *error) {
    if (!c->values) return copy_only(c, VKMOE_ARRAY(OUTPUT), error);
    memcpy(c->batch->output, c->values,
           sizeof(float) * c->batch->tokens * c->layers->description.hidden);
    return VKMOE_OK;
}

static vkmoe_status time_whole(chain *c, double *seconds, uint32_t samples, vkmoe_error *error) {
    for (uint32_t i = 0; i < samples; i++) {
        const vkmoe_moment start = vkmoe_now();
        VKMOE_TRY(run(c, error));
        seconds[i] = vkmoe_seconds_since(start);
    }
    return VKMOE_OK;
}

static vkmoe_status sample_passes(chain *c, uint64_t *ticks, double *seconds, vkmoe_error *error) {
    vkmoe_device *device = c->layers->device;
    VKMOE_TRY(run(c, error));
    VKMOE_DEVICE_TRY(GetQueryPoolResults, c->queries, 0, c->used_queries,
                     c->used_queries * sizeof *ticks, ticks, sizeof *ticks,
                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    const uint64_t valid = UINT64_MAX >> (64 - device->timestamp_bits);
    memset(seconds, 0, VKMOE_PASS_COUNT * sizeof *seconds);
    for (uint32_t i = 0; i < c->used_queries; i += VKMOE_PART_QUERIES)
        for (uint32_t pass = 0; pass < VKMOE_PASS_COUNT; pass++)
            seconds[pass] +=
                (double)((ticks[i + pass + 1] - ticks[i + pass]) & valid) * device->tick_seconds;
    return VKMOE_OK;
}

static vkmoe_status time_passes(chain *c, double *seconds, uint32_t samples, vkmoe_error *error) {
    vkmoe_device *device = c->layers->device;
    if (c->values)
        return VKMOE_FAIL(
            error, VKMOE_ERROR_UNSUPPORTED,
            "passes cannot be timed on several devices, nor while experts are streamed");
    if (!device->timestamp_bits)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the device's queue has no timestamps");
    for (uint32_t i = 0; i < c->count; i++) {
        const vkmoe_forward forward = forward_of(c, i);
        c->query_count += VKMOE_PART_QUERIES * vkmoe_pace_most_parts(&c->layers[i], &forward);
    }
    const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = c->query_count};
    VKMOE_DEVICE_TRY(CreateQueryPool, &info, NULL, &c->queries);
    uint64_t *ticks = calloc(c->query_count + 1, sizeof *ticks);
    vkmoe_status status = ticks ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
    for (size_t i = 0; status == VKMOE_OK && i < samples; i++)
        status = sample_passes(c, ticks, seconds + i * VKMOE_PASS_COUNT, error);
    free(ticks);
    device->vk.DestroyQueryPool(device->handle, c->queries, NULL);
    return status;
}

static vkmoe_status time_chain(vkmoe_status (*timer)(chain *, double *, uint32_t, vkmoe_error *),
                               vkmoe_layer *const *layers, uint32_t layer_count,
                               const vkmoe_batch *batch, double *seconds, uint32_t samples,
                               vkmoe_error *error) {
    if (samples) VKMOE_REQUIRE(seconds, error);
    chain c = {.loaded = layers, .count = layer_count, .batch = batch};
    vkmoe_status status = prepare(&c, layers, error);
    if (status == VKMOE_OK) status = timer(&c, seconds, samples, error);
    if (status == VKMOE_OK && samples) status = copy_out(&c, error);
    free(c.values);
    free(c.layers);
    return status;
}

vkmoe_status vkmoe_chain_time(vkmoe_layer *const *layers, uint32_t layer_count,
                              const vkmoe_batch *batch, double *seconds, uint32_t samples,
                              vkmoe_error *error) {
    return time_chain(time_whole, layers, layer_count, batch, seconds, samples, error);
}

vkmoe_status vkmoe_chain_time_passes(vkmoe_layer *const *layers, uint32_t layer_count,
                                     const vkmoe_batch *batch, double *seconds, uint32_t samples,
                                     vkmoe_error *error) {
    return time_chain(time_passes, layers, layer_count, batch, seconds, samples, error);
}
