/* A checked step, while its dispatches are recorded. */
#pragma once

#include "gpu/model_plan.h"
#include "gpu/recording.h"

/* The step's ranges, as addresses. */
typedef struct vkmoe_stepping {
    const vkmoe_model_plan *plan;
    vkmoe_recording recording;
    vkmoe_step_shape shape;
    uint64_t inputs, state, scratch, logits, predictions;
    uint64_t ends; /* the part with the last norm and the rotations */
    vkmoe_input_layout input_at;
    vkmoe_step_scratch at;
} vkmoe_stepping;

static inline uint64_t vkmoe_in_scratch(const vkmoe_stepping *s, uint32_t word) {
    return s->scratch + 4ULL * word;
}

#define VKMOE_STEP_DISPATCH(s, job, push, x, y, z)                                                 \
    (vkmoe_recording_bind(&(s)->recording, (s)->plan->pipelines.handles[job], &(push),             \
                          sizeof(push)),                                                           \
     vkmoe_recording_dispatch(&(s)->recording, x, y, z))
