#include "gpu/passes.h"

static void record_barrier(const vkmoe_chunk *chunk, bool indirect) {
    vkmoe_record_barrier(chunk->plan->context, chunk->recording->commands, indirect);
    chunk->recording->barrier_due = false;
}

void vkmoe_require_barrier(const vkmoe_chunk *chunk) {
    chunk->recording->barrier_due = chunk->recording->dispatched;
}

void vkmoe_record_indirect_barrier(const vkmoe_chunk *chunk) { record_barrier(chunk, true); }

void vkmoe_record_job(const vkmoe_chunk *chunk, uint32_t job, const void *push,
                      uint32_t push_bytes) {
    if (chunk->recording->barrier_due) record_barrier(chunk, false);
    chunk->recording->dispatched = true;
    vkmoe_record_bind(chunk->plan->context, chunk->recording->commands, chunk->plan->pipelines[job],
                      push, push_bytes);
}

void vkmoe_record_dispatch(const vkmoe_chunk *chunk, uint32_t x, uint32_t y, uint32_t z) {
    chunk->plan->context->vk.CmdDispatch(chunk->recording->commands, x, y, z);
}

const vkmoe_constants *vkmoe_constants_of(const vkmoe_chunk *chunk, uint32_t job) {
    return &chunk->plan->choice.kernels[job].constants;
}

void vkmoe_record_narrow(const vkmoe_chunk *chunk, uint32_t job, vkmoe_rows source,
                         vkmoe_rows result, uint32_t rows_a_token) {
    const vkmoe_kernel *kernel = &chunk->plan->choice.kernels[job];
    const uint32_t columns =
        kernel->shader == VKMOE_SHADER_narrow_rows
            ? result.stride
            : kernel->constants.THREADS * kernel->constants.SCALE_BLOCKS * VKMOE_BLOCK;
    const vkmoe_narrow_push push = {chunk->extent, source, result};
    VKMOE_BIND(chunk, job, push);
    vkmoe_record_dispatch(chunk, rows_a_token, chunk->extent.most,
                          VKMOE_CEIL(result.stride, columns));
}

void vkmoe_record_shared_gate(const vkmoe_chunk *chunk) {
    if (!chunk->with_shared || !chunk->plan->description.shared_gated) return;
    const vkmoe_score_push push = {chunk->extent, chunk->input.values, chunk->sum.shared_logits,
                                   chunk->sum.shared_entry};
    VKMOE_BIND(chunk, VKMOE_JOB_SHARED_GATE, push);
    vkmoe_record_dispatch(chunk, chunk->extent.most, 1, 1);
}
