/* The host arrays of a forward. Free them after a failed call too. */
#pragma once

#include <vkmoe/vkmoe.h>

typedef struct host_batch {
    vkmoe_batch batch;
    /* The batch's own input. NULL where that is borrowed. */
    float *input;
    int32_t *token_ids;
} host_batch;

/* Borrows the input of `tokens`, and adds arrays for the results. */
vkmoe_status batch_borrow(const vkmoe_description *layer, const vkmoe_batch *tokens,
                          host_batch *made, vkmoe_error *error);

/* An id below `limit`, all equally likely, from a value of vkmoe_values_generate. */
int32_t random_id(float value, uint32_t limit);

/* Random tokens of variance 1, with random ids for a hash layer. */
vkmoe_status batch_generate(const vkmoe_description *layer, uint32_t tokens, uint64_t seed,
                            host_batch *made, vkmoe_error *error);

/* Judges up to `most` evenly spaced tokens of a finished batch by the CPU reference. A batch with
 * switches must be judged whole. */
vkmoe_status batch_verify(const vkmoe_weights *weights, const vkmoe_batch *all, uint32_t most,
                          vkmoe_precision precision, vkmoe_verdict *verdict, vkmoe_error *error);

void batch_free(host_batch *made);
