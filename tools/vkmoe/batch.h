/* The host arrays of a forward. Each call that allocates returns false where memory runs out. */
#ifndef VKMOE_PROGRAM_BATCH_H
#define VKMOE_PROGRAM_BATCH_H

#include <vkmoe/vkmoe.h>

typedef struct host_batch {
    vkmoe_batch batch;
    /* The batch's own input. NULL where that is borrowed. */
    float *input;
    int32_t *token_ids;
} host_batch;

/* Borrows the input of `tokens`, and adds arrays for the results. */
bool batch_borrow(const vkmoe_description *layer, const vkmoe_batch *tokens, host_batch *made);

/* Random tokens of variance 1, with random ids for a hash layer. */
bool batch_generate(const vkmoe_description *layer, uint32_t tokens, uint64_t seed,
                    host_batch *made);

/* Copies up to `most` evenly spaced tokens, the first and the last included, with their results. */
bool batch_sample(const vkmoe_description *layer, const vkmoe_batch *all, uint32_t most,
                  host_batch *made);

/* Also frees what a failed call left. */
void batch_free(host_batch *made);

#endif
