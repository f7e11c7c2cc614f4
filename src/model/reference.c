#include <vkmoe/reference.h>

#include "model/evaluation.h"
#include "util/error.h"

static void store(const double *values, size_t count, float *stored) {
    for (size_t i = 0; i < count; i++) stored[i] = (float)values[i];
}

static void store_routing(const vkmoe_evaluation *work) {
    const vkmoe_batch *batch = work->batch;
    const size_t top_k = work->weights->description.top_k;
    const size_t first = work->first * top_k, count = work->tokens * top_k;
    if (batch->expert_ids)
        for (size_t i = 0; i < count; i++) batch->expert_ids[first + i] = work->expert_ids[i];
    if (batch->expert_weights) store(work->expert_weights, count, batch->expert_weights + first);
}

vkmoe_status vkmoe_reference_run(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                 vkmoe_error *error) {
    vkmoe_evaluation *work;
    VKMOE_TRY(vkmoe_evaluation_create(weights, batch, &work, error));
    const size_t hidden = weights->description.hidden;
    while (vkmoe_evaluation_next(work)) {
        if (!(batch->flags & VKMOE_FORWARD_GIVEN_ROUTING)) store_routing(work);
        if (batch->flags & VKMOE_FORWARD_ROUTE_ONLY) continue;
        vkmoe_evaluation_combine(work);
        store(work->output, work->tokens * hidden, batch->output + work->first * hidden);
    }
    vkmoe_evaluation_destroy(work);
    return vkmoe_weights_validate(weights, error); /* their files may have changed meanwhile */
}
