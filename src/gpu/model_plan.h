#pragma once

#include "gpu/choice_model.h"
#include "gpu/pipelines.h"
#include <vkmoe/core_model.h>

struct vkmoe_model_plan {
    const vkmoe_context *context;
    vkmoe_architecture architecture;
    vkmoe_model_sizes sizes;
    vkmoe_products products;
    vkmoe_kernel *kernels;
    vkmoe_pipelines pipelines;
    vkmoe_error warning; /* empty, or which kernel the plan does without */
    vkmoe_block blocks[];
};

/* The members of vkmoe_step_shape's `attention`. The keys are a power of two that no sequence's
 * exceed, so that they seldom change. */
enum { VKMOE_SHAPE_DECODING, VKMOE_SHAPE_TILES, VKMOE_SHAPE_KEYS };
