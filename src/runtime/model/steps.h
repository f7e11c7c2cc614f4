/* Takes one step through the members that hold a model. */
#pragma once

#include "runtime/model/model.h"

/* Where the last member's staging holds a step's results, until that is used again. */
typedef struct vkmoe_step_results {
    const vkmoe_prediction *predictions;
    const float *rows; /* the logits if they were asked for, or between two members the state */
} vkmoe_step_results;

/* Runs the first `count` of the model's spans on its varied layers, and waits. */
vkmoe_status vkmoe_model_step(vkmoe_model *model, uint32_t count, bool with_logits,
                              vkmoe_step_results *results, vkmoe_error *error);

/* The most arithmetic that one layer does for a token that sees this many positions. */
double vkmoe_model_token_flops(const vkmoe_model *model, uint32_t positions);
