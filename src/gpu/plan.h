#pragma once

#include "gpu/choice.h"
#include "gpu/context.h"

struct vkmoe_plan {
    const vkmoe_context *context;
    vkmoe_description description, unswitched;
    vkmoe_token_layout tokens;
    vkmoe_sizes sizes;
    vkmoe_expert_layout experts[VKMOE_BANKS];
    vkmoe_choice choice;
    VkPipeline pipelines[VKMOE_JOB_COUNT]; /* jobs with equal kernels share one */
    bool owns[VKMOE_JOB_COUNT];
    vkmoe_error warning; /* empty, or which kernel the plan does without */
};

/* As vkmoe_plan_create. Where `lender`, which may be NULL, has the same kernel for a job, its
 * pipeline serves both, so it must last while the new plan is used. */
vkmoe_status vkmoe_plan_create_borrowing(const vkmoe_context *context,
                                         const vkmoe_description *description,
                                         const vkmoe_plan_params *params, const vkmoe_plan *lender,
                                         vkmoe_plan **plan, vkmoe_error *error);
