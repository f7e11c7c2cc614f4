/* Recording the dispatches of a checked step. */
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

/* A product, with the addresses of its weights and of its result. */
typedef struct vkmoe_product_use {
    vkmoe_product product;
    uint64_t weights, result;
} vkmoe_product_use;

/* Records products of one source side by side. Unless they all take the same operand, as the head's
 * do, there are at most VKMOE_MOST_PRODUCTS_AT_ONCE. */
void vkmoe_record_products(vkmoe_stepping *s, uint32_t tokens, uint64_t source, vkmoe_norm norm,
                           const vkmoe_product_use *uses, uint32_t count);

/* From the state to the state, with the addresses of the layer's part and of its cache. */
void vkmoe_record_attention(vkmoe_stepping *s, uint32_t layer, uint64_t part, uint64_t cache);
