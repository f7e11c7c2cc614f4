#include "gpu/passes.h"

const vkmoe_constants *vkmoe_constants_of(const vkmoe_chunk *chunk, uint32_t job) {
    return &chunk->plan->choice.kernels[job].constants;
}

void vkmoe_record_narrow(const vkmoe_chunk *chunk, uint32_t job, vkmoe_rows source,
                         vkmoe_rows result, uint32_t rows_a_token) {
    const vkmoe_narrow_push push = {chunk->extent, source, result, chunk->norm};
    vkmoe_recording_narrow(chunk->recording, &chunk->plan->choice.kernels[job],
                           chunk->plan->pipelines[job], &push, rows_a_token);
}

void vkmoe_record_shared_gate(const vkmoe_chunk *chunk) {
    if (!chunk->with_shared || !chunk->plan->description.shared_gated) return;
    const vkmoe_score_push push = {chunk->extent, chunk->input.values, chunk->sum.shared_logits,
                                   chunk->sum.shared_entry, chunk->norm};
    VKMOE_BIND(chunk, VKMOE_JOB_SHARED_GATE, push);
    vkmoe_recording_dispatch(chunk->recording, chunk->extent.most, 1, 1);
}
