/* Times chains of layers. */
#include "runtime/chain.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>
#include <vkmoe/measure.h>

static vkmoe_status time_whole(vkmoe_chain *c, double *seconds, uint32_t samples,
                               vkmoe_error *error) {
    for (uint32_t i = 0; i < samples; i++) {
        const vkmoe_moment start = vkmoe_now();
        VKMOE_TRY(vkmoe_chain_run(c, error));
        seconds[i] = vkmoe_seconds_since(start);
    }
    return VKMOE_OK;
}

static vkmoe_status sample_passes(vkmoe_chain *c, uint64_t *ticks, double *seconds,
                                  vkmoe_error *error) {
    vkmoe_device *device = c->tokens.device;
    VKMOE_TRY(vkmoe_chain_run(c, error));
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

static vkmoe_status time_passes(vkmoe_chain *c, double *seconds, uint32_t samples,
                                vkmoe_error *error) {
    vkmoe_device *device = c->tokens.device;
    if (c->values)
        return VKMOE_FAIL(
            error, VKMOE_ERROR_UNSUPPORTED,
            "passes cannot be timed on several devices, nor while experts are streamed");
    if (!device->timestamp_bits)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the device's queue has no timestamps");
    for (uint32_t i = 0; i < c->count; i++) {
        const vkmoe_forward forward = vkmoe_chain_forward(c, i);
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

static vkmoe_status
time_chain(vkmoe_status (*timer)(vkmoe_chain *, double *, uint32_t, vkmoe_error *),
           vkmoe_layer *const *layers, uint32_t layer_count, const vkmoe_batch *batch,
           double *seconds, uint32_t samples, vkmoe_error *error) {
    if (samples) VKMOE_REQUIRE(seconds, error);
    vkmoe_chain c = {.count = layer_count, .batch = batch};
    vkmoe_status status = vkmoe_chain_prepare(&c, layers, batch, error);
    if (status == VKMOE_OK) status = timer(&c, seconds, samples, error);
    if (status == VKMOE_OK && samples) status = vkmoe_chain_copy_out(&c, error);
    vkmoe_chain_free(&c);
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
