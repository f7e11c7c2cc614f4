/* The one loop that takes a batch through a device in slices. Two are in flight: while the device
 * works on one, the host stages the next and delivers the results of the last. */
#pragma once

#include "runtime/slice.h"

typedef struct vkmoe_job vkmoe_job;
typedef vkmoe_status vkmoe_job_step(vkmoe_job *job, vkmoe_slice *s, vkmoe_error *error);

/* A job with state of its own is the first member of a larger struct. */
struct vkmoe_job {
    const vkmoe_layer *layer; /* as the batch varies it */
    vkmoe_slice slices[2];    /* set the first, with vkmoe_slice_of */
    uint32_t first, tokens;   /* of the batch. No tokens are one empty slice */
    uint32_t slice_tokens;
    uint32_t resident; /* the arrays that are on the device already, or stay there */

    /* Each step may be NULL. `record` adds commands between the slice's copies in and out. */
    vkmoe_job_step *record;
    /* Submits further work for the slice, once the slice before is collected. Where there is this
     * step, it is what fetches the output. */
    vkmoe_job_step *launch;
    /* Runs when the slice's submission has ended, before its results are delivered. */
    vkmoe_job_step *collect;
};

/* Places the slices' arrays, and returns their end for vkmoe_slices_reserve. */
VkDeviceSize vkmoe_job_lay_out(vkmoe_job *job);

/* Runs a job that is laid out and has its room. Where it fails, it leaves no work in any queue. */
vkmoe_status vkmoe_job_run(vkmoe_job *job, vkmoe_error *error);

static inline bool vkmoe_job_ends_with(const vkmoe_job *job, const vkmoe_slice *s) {
    return s->first + s->tokens == job->first + job->tokens;
}
