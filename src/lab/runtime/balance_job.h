/* The executor's job that takes the statistics of a batch while it routes or runs it. */
#pragma once

#include "lab/reference/rules.h"
#include "runtime/executor.h"
#include <vkmoe/core_balance.h>
#include <vkmoe/layer_balance.h>

struct vkmoe_balancer {
    vkmoe_layer *layer;
    vkmoe_balance_params params;
    vkmoe_balance_plan *plan; /* for the last batch's switches */
    vkmoe_description planned;
    vkmoe_buffer work, host;
};

typedef struct vkmoe_balance_job {
    vkmoe_job job;
    vkmoe_balancer *balancer;
    vkmoe_layer layer; /* as the batch varies it */
    vkmoe_sequences sequences;
    bool keeps_pairs; /* for dropping */

    float rate; /* of the present run */
    bool returns_balance;
    vkmoe_range scratch, state, balance, drops, sequence_ends;
    vkmoe_range scores, expert_ids, expert_weights, pair_scores; /* of a slice */
    vkmoe_range all_ids, all_scores;                             /* of every pair */
} vkmoe_balance_job;

/* With the four fields after `job` set, makes room to run up to `most_tokens` of a valid batch. */
vkmoe_status vkmoe_balance_job_prepare(vkmoe_balance_job *s, const vkmoe_batch *batch,
                                       uint32_t most_tokens, vkmoe_error *error);

/* Runs these tokens as the batch's flags say, and then updates the bias unless `rate` is 0.
 * `balance` may be NULL. */
vkmoe_status vkmoe_balance_job_run(vkmoe_balance_job *s, uint32_t first, uint32_t tokens,
                                   float rate, vkmoe_balance *balance, vkmoe_error *error);

/* The bias update, from the loads that the job has counted. */
vkmoe_status vkmoe_balance_job_record_update(const vkmoe_balance_job *s, float rate,
                                             vkmoe_error *error);

/* After a run of the whole batch, drops pairs in those of the batch's arrays that are there. */
vkmoe_status vkmoe_balance_job_drop(const vkmoe_balance_job *s, const vkmoe_batch *batch,
                                    vkmoe_capacity capacity, vkmoe_drops *drops,
                                    vkmoe_error *error);
