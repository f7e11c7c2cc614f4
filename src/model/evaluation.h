/* The reference's products, on one block of tokens at a time so that memory stays bounded. */
#pragma once

#include "model/router.h"

typedef struct vkmoe_evaluation {
    const vkmoe_weights *weights; /* as the batch switches them */
    const vkmoe_batch *batch;
    vkmoe_router router;
    /* How far rounding may move a product of an expert, relative to the root-sum-square of its
     * terms. It starts as 0, which leaves `slack_squares` 0 and saves their cost. */
    double reach;
    uint32_t first, tokens, capacity; /* the block's place in the batch */

    /* Each has one row for each token of the block. */
    double *input, *output; /* [hidden] */
    double *logits;         /* [experts] */
    double *logit_sizes;    /* [experts]: the summed magnitudes of a logit's terms */
    int32_t *expert_ids;    /* [top_k] */
    double *expert_weights; /* [top_k] */
    double *term_norms;     /* the summed norms of the terms of `output` */
    double *slack_squares;  /* the square of how far rounding may move `output` */

    /* Room for the tokens of one expert. */
    struct vkmoe_member *members;
    double *gathered, *gate, *up, *hidden;
    double *gate_squares, *up_squares; /* the summed squares of each product's terms */
    double *column_squares;            /* [width]: the squared norms of the columns of down */
    float *decoded;
} vkmoe_evaluation;

typedef void vkmoe_block_visitor(vkmoe_evaluation *work, void *user);

/* Validates the weights and the batch, and visits each block with its input and its routing. That
 * is the batch's where it is given, and otherwise comes with the logits. */
vkmoe_status vkmoe_evaluate(const vkmoe_weights *weights, const vkmoe_batch *batch,
                            vkmoe_block_visitor *visit, void *user, vkmoe_error *error);

/* Computes `output`, `term_norms` and `slack_squares` from `expert_ids` and `expert_weights`. */
void vkmoe_evaluation_combine(vkmoe_evaluation *work);

/* outputs[t] = matrix inputs[t] + bias, on packed rows. `bias` may be NULL. False: no memory. */
bool vkmoe_matrix_multiply(const vkmoe_matrix *matrix, const vkmoe_matrix *bias,
                           const double *inputs, size_t tokens, double *outputs);
