#include <vkmoe/reference.h>

#include "model/evaluation.h"

static void store(const double *values, size_t count, float *stored) {
    for (size_t i = 0; i < count; i++) stored[i] = (float)values[i];
}

static void store_block(vkmoe_evaluation *work, void *user) {
    (void)user;
    const vkmoe_batch *batch = work->batch;
    const size_t top_k = work->weights->description.top_k,
                 hidden = work->weights->description.hidden;
    if (!(batch->flags & VKMOE_FORWARD_GIVEN_ROUTING)) {
        const size_t first = work->first * top_k, count = work->tokens * top_k;
        if (batch->expert_ids)
            for (size_t i = 0; i < count; i++) batch->expert_ids[first + i] = work->expert_ids[i];
        if (batch->expert_weights)
            store(work->expert_weights, count, batch->expert_weights + first);
    }
    if (batch->flags & VKMOE_FORWARD_ROUTE_ONLY) return;
    vkmoe_evaluation_combine(work);
    store(work->output, work->tokens * hidden, batch->output + work->first * hidden);
}

vkmoe_status vkmoe_reference_run(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                 vkmoe_error *error) {
    return vkmoe_evaluate(weights, batch, store_block, NULL, error);
}
