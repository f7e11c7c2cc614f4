#include "routing/on_device.h"

#include "model/router.h"
#include "runtime/slice.h"
#include <math.h>
#include <stdlib.h>

enum { GUARD_BYTES = 256 };

static vkmoe_buffer buffers[32], *buffers_end = buffers;

vkmoe_range range_with(const void *data, size_t bytes) {
    if (!bytes) return (vkmoe_range){0};
    ck_assert(buffers_end < buffers + VKMOE_COUNT(buffers));
    vkmoe_buffer *made = buffers_end++;
    ASSERT_OK(vkmoe_buffer_reserve(device, made, bytes + GUARD_BYTES, VKMOE_ON_HOST, &error));
    memset(made->mapped, 0xff, made->range.bytes);
    if (data) memcpy(made->mapped, data, bytes);
    return vkmoe_buffer_part(made, 0, bytes);
}

void *range_bytes(vkmoe_range range) {
    const vkmoe_buffer *found = buffers;
    while (found->range.buffer != range.buffer) found++;
    return found->mapped;
}

void ranges_free(void) {
    uint8_t guard[GUARD_BYTES];
    memset(guard, 0xff, sizeof guard);
    while (buffers_end > buffers) {
        vkmoe_buffer *last = --buffers_end;
        ck_assert_mem_eq(last->mapped + last->range.bytes - GUARD_BYTES, guard, GUARD_BYTES);
        vkmoe_buffer_release(device, last);
    }
}

VkCommandBuffer commands_begin(void) {
    ASSERT_OK(vkmoe_queue_begin(device, &error));
    return device->open->commands;
}

void commands_barrier(VkCommandBuffer commands) {
    ck_assert_ptr_eq(commands, device->open->commands);
    vkmoe_queue_barrier(device, VKMOE_COMPUTE, VKMOE_COMPUTE);
}

void commands_finish(void) { ASSERT_OK(vkmoe_queue_finish(device, &error)); }

float *reference_scores(const vkmoe_weights *weights, const vkmoe_batch *batch) {
    const size_t experts = weights->description.experts, hidden = weights->description.hidden;
    float *scores = calloc(batch->tokens + 1, experts * sizeof *scores),
          *router = calloc(experts, hidden * sizeof *router);
    static double logits[VKMOE_MAX_EXPERTS];
    static float bias[VKMOE_MAX_EXPERTS];
    memset(bias, 0, sizeof bias);
    if (weights->description.router_biased) vkmoe_matrix_decode_row(&weights->router_bias, 0, bias);
    for (size_t e = 0; e < experts; e++)
        vkmoe_matrix_decode_row(&weights->router, e, router + e * hidden);
    for (size_t token = 0; token < batch->tokens; token++) {
        for (size_t e = 0; e < experts; e++) {
            logits[e] = bias[e];
            for (size_t i = 0; i < hidden; i++)
                logits[e] += (double)router[e * hidden + i] * batch->input[token * hidden + i];
        }
        const double log_sum = vkmoe_log_sum_exp(logits, experts);
        for (size_t e = 0; e < experts; e++)
            scores[token * experts + e] =
                (float)vkmoe_router_score(weights->description.scoring, logits[e], log_sum);
    }
    free(router);
    return scores;
}

void require_same_balance(const vkmoe_balance *got, const vkmoe_balance *wanted) {
    ck_assert_mem_eq(got, wanted, offsetof(vkmoe_balance, mean_devices_reached));
    ck_assert(!memcmp(got->expert_loads, wanted->expert_loads, 4ULL * wanted->experts));
    ck_assert(!memcmp(got->device_loads, wanted->device_loads, 4ULL * wanted->devices));
    ck_assert(!memcmp(got->device_tokens, wanted->device_tokens, 4ULL * wanted->devices));
#define CLOSE(field)                                                                               \
    ck_assert_msg(fabsf(got->field - wanted->field) <= 2e-5 * wanted->field,                       \
                  #field " is %.8g, not %.8g", got->field, wanted->field)
    CLOSE(mean_devices_reached);
    CLOSE(max_violation);
    CLOSE(device_max_violation);
    CLOSE(expert_loss);
    CLOSE(device_loss);
    CLOSE(communication_loss);
    CLOSE(sequence_loss);
}
