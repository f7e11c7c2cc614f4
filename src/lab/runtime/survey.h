/* A survey: routing a batch slice by slice, and taking its statistics on the way. */
#ifndef VKMOE_LAB_RUNTIME_SURVEY_H
#define VKMOE_LAB_RUNTIME_SURVEY_H

#include "lab/reference/rules.h"
#include "runtime/slice.h"
#include <vkmoe/core_balance.h>
#include <vkmoe/layer_balance.h>

struct vkmoe_balancer {
    vkmoe_layer *layer;
    vkmoe_balance_params params;
    vkmoe_balance_plan *plan; /* for the last batch's switches */
    vkmoe_description planned;
    vkmoe_buffer work, host;
};

typedef struct vkmoe_survey {
    vkmoe_balancer *balancer;
    vkmoe_layer layer; /* as the batch varies it */
    vkmoe_sequences sequences;
    bool keeps_pairs; /* for dropping */

    vkmoe_slice slice;
    uint32_t slice_tokens;
    bool slice_loaded;
    vkmoe_range scratch, state, balance, drops, sequence_ends;
    vkmoe_range scores, expert_ids, expert_weights, pair_scores; /* of a slice */
    vkmoe_range all_ids, all_scores;                             /* of every pair */
} vkmoe_survey;

/* Takes a survey whose first four fields are set, and makes room to take up to `most_tokens` of a
 * valid batch. */
vkmoe_status vkmoe_survey_prepare(vkmoe_survey *survey, const vkmoe_batch *batch,
                                  uint32_t most_tokens, vkmoe_error *error);

/* Runs these tokens as the batch's flags say, and then updates the bias unless `rate` is 0.
 * `balance` may be NULL. */
vkmoe_status vkmoe_survey_take(vkmoe_survey *survey, uint32_t first, uint32_t tokens, float rate,
                               vkmoe_balance *balance, vkmoe_error *error);

/* The bias update, from the loads that the survey has counted. */
vkmoe_status vkmoe_survey_record_update(const vkmoe_survey *survey, VkCommandBuffer commands,
                                        float rate, vkmoe_error *error);

/* Drops pairs of a survey of the whole batch, in those of the batch's arrays that are there. */
vkmoe_status vkmoe_survey_drop(const vkmoe_survey *survey, const vkmoe_batch *batch,
                               vkmoe_capacity capacity, vkmoe_drops *drops, vkmoe_error *error);

/* Records a copy of all of `from`. */
static inline void vkmoe_range_copy(const vkmoe_device *device, VkCommandBuffer commands,
                                    vkmoe_range from, const vkmoe_range *to,
                                    VkDeviceSize to_offset) {
    const VkBufferCopy copy = {from.offset, to->offset + to_offset, from.bytes};
    if (from.bytes) device->vk.CmdCopyBuffer(commands, from.buffer, to->buffer, 1, &copy);
}

#endif
