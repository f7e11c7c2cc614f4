#include "runtime/executor.h"

#include "runtime/queue.h"
#include "shared.h"

VkDeviceSize vkmoe_job_lay_out(vkmoe_job *job) {
    const VkDeviceSize end = vkmoe_slice_lay_out(&job->slices[0], job->slice_tokens, 0);
    if (job->tokens <= job->slice_tokens) return end;
    job->slices[1] = job->slices[0];
    return vkmoe_slice_lay_out(&job->slices[1], job->slice_tokens, end);
}

static vkmoe_status submit(vkmoe_job *job, vkmoe_slice *s, uint32_t done, vkmoe_error *error) {
    s->first = job->first + done, s->tokens = VKMOE_MIN(job->slice_tokens, job->tokens - done);
    VKMOE_TRY(vkmoe_queue_begin(s->device, error));
    vkmoe_slice_send(s, s->inputs & ~job->resident);
    if (job->record) VKMOE_TRY(job->record(job, s, error));
    const uint32_t later = job->launch ? VKMOE_ARRAY(OUTPUT) : 0;
    return vkmoe_slice_submit(s, s->outputs & ~(job->resident | later), error);
}

static vkmoe_status run_slices(vkmoe_job *job, vkmoe_error *error) {
    vkmoe_device *device = job->layer->device;
    const uint64_t count = job->tokens ? (job->tokens - 1) / job->slice_tokens + 1 : 1;
    for (uint64_t i = 0; i <= count; i++) {
        vkmoe_slice *next = i < count ? &job->slices[i % 2] : NULL,
                    *last = i ? &job->slices[(i - 1) % 2] : NULL;
        if (next) VKMOE_TRY_ON(device, submit(job, next, (uint32_t)i * job->slice_tokens, error));
        if (last) VKMOE_TRY_ON(device, vkmoe_queue_wait_for(device, last->submission, error));
        if (last && job->collect) VKMOE_TRY(job->collect(job, last, error));
        if (next && job->launch) VKMOE_TRY(job->launch(job, next, error));
        if (last) vkmoe_slice_deliver(last, last->outputs & ~job->resident);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_job_run(vkmoe_job *job, vkmoe_error *error) {
    return vkmoe_queue_drain(job->layer->device, run_slices(job, error));
}
