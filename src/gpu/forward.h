/* The two halves of vkmoe_forward_record, between which a whole model's step adds its norm. */
#pragma once

#include "gpu/plan.h"
#include "gpu/recording.h"

/* 0 for each range that a forward does not use. */
typedef struct vkmoe_forward_addresses {
    uint64_t router, table, scratch, input, token_ids, output, expert_ids, expert_weights,
        token_count, scores;
    /* These are the input, unless a step changes them. The experts read the second where they take
     * tokens as they are. */
    uint64_t residual, expert_input;
    vkmoe_norm norm; /* of the input, for the kernels that read it on the path for a few tokens */
} vkmoe_forward_addresses;

vkmoe_status vkmoe_forward_check(const vkmoe_plan *plan, const vkmoe_forward *forward,
                                 vkmoe_forward_addresses *at, vkmoe_error *error);

void vkmoe_forward_emit(const vkmoe_plan *plan, vkmoe_recording *recording,
                        const vkmoe_forward *forward, const vkmoe_forward_addresses *at);
