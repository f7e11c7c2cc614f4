#include <vkmoe/reference.h>

#include "model/forward.h"
#include "util/error.h"

static void store(const double *values, size_t count, float *stored) {
    for (size_t i = 0; i < count; i++) stored[i] = (float)values[i];
}

static void store_routing(const vkmoe_forward *forward) {
    const vkmoe_batch *batch = forward->batch;
    const size_t top_k = forward->weights->description.top_k;
    const size_t first = forward->first * top_k, count = forward->tokens * top_k;
    if (batch->expert_ids)
        for (size_t i = 0; i < count; i++) batch->expert_ids[first + i] = forward->expert_ids[i];
    if (batch->expert_weights) store(forward->expert_weights, count, batch->expert_weights + first);
}

vkmoe_status vkmoe_reference_run(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                 vkmoe_error *error) {
    vkmoe_forward *forward;
    VKMOE_TRY(vkmoe_forward_create(weights, batch, &forward, error));
    const size_t hidden = weights->description.hidden;
    while (vkmoe_forward_next(forward)) {
        if (!(batch->flags & VKMOE_FORWARD_GIVEN_ROUTING)) store_routing(forward);
        if (batch->flags & VKMOE_FORWARD_ROUTE_ONLY) continue;
        vkmoe_forward_combine(forward);
        store(forward->output, forward->tokens * hidden, batch->output + forward->first * hidden);
    }
    vkmoe_forward_destroy(forward);
    return vkmoe_weights_validate(weights, error); /* their files may have changed meanwhile */
}
