#ifndef VKMOE_GPU_PLAN_H
#define VKMOE_GPU_PLAN_H

#include "gpu/choice.h"
#include "gpu/context.h"

struct vkmoe_plan {
    const vkmoe_context *context;
    vkmoe_description description;
    vkmoe_token_layout tokens;
    vkmoe_sizes sizes;
    vkmoe_expert_layout experts[VKMOE_BANKS];
    vkmoe_choice choice;
    VkPipeline pipelines[VKMOE_JOB_COUNT]; /* jobs with equal kernels share one */
    vkmoe_error warning;                   /* empty, or which kernel the plan does without */
};

#endif
