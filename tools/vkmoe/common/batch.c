#include "batch.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

/* Every array has items of 4 bytes. The spare row keeps zero tokens from looking like a failure. */
static void *allocate_rows(uint32_t tokens, uint32_t columns) {
    return calloc((size_t)tokens + 1, columns * sizeof(float));
}

static vkmoe_status out_of_memory(uint32_t tokens, vkmoe_error *error) {
    return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "out of host memory for %u tokens", tokens);
}

vkmoe_status batch_borrow(const vkmoe_description *layer, const vkmoe_batch *tokens,
                          host_batch *made, vkmoe_error *error) {
    *made = (host_batch){.batch = *tokens};
    vkmoe_batch *batch = &made->batch;
    batch->output = allocate_rows(batch->tokens, layer->hidden);
    batch->expert_ids = allocate_rows(batch->tokens, layer->top_k);
    batch->expert_weights = allocate_rows(batch->tokens, layer->top_k);
    return batch->output && batch->expert_ids && batch->expert_weights
               ? VKMOE_OK
               : out_of_memory(batch->tokens, error);
}

static vkmoe_status allocate(const vkmoe_description *layer, uint32_t tokens, host_batch *made,
                             vkmoe_error *error) {
    VKMOE_TRY(batch_borrow(layer, &(vkmoe_batch){.tokens = tokens}, made, error));
    made->batch.input = made->input = allocate_rows(tokens, layer->hidden);
    made->batch.token_ids = made->token_ids = allocate_rows(tokens, 1);
    return made->input && made->token_ids ? VKMOE_OK : out_of_memory(tokens, error);
}

int32_t random_id(float value, uint32_t limit) {
    /* Multiplying by 2^64 over the golden ratio spreads a random value's bits evenly. */
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (int32_t)((bits * UINT64_C(0x9e3779b97f4a7c15) >> 32) % limit);
}

vkmoe_status batch_generate(const vkmoe_description *layer, uint32_t tokens, uint64_t seed,
                            host_batch *made, vkmoe_error *error) {
    VKMOE_TRY(allocate(layer, tokens, made, error));
    vkmoe_values_generate(seed, made->input, (size_t)tokens * layer->hidden);
    for (size_t token = 0; layer->hash_rows && token < tokens; token++)
        made->token_ids[token] = random_id(made->input[token * layer->hidden], layer->hash_rows);
    return VKMOE_OK;
}

static void copy_row(void *to, size_t to_row, const void *from, size_t from_row, size_t columns) {
    const size_t bytes = columns * sizeof(float);
    memcpy((char *)to + to_row * bytes, (const char *)from + from_row * bytes, bytes);
}

/* Copies evenly spaced tokens, the first and the last included, with their results. */
static void sample(const vkmoe_description *layer, const vkmoe_batch *all, host_batch *made) {
    const size_t count = made->batch.tokens;
    made->batch.flags = all->flags;
    for (size_t row = 0; row < count; row++) {
        const size_t token = row ? row * (all->tokens - 1) / (count - 1) : 0;
        copy_row(made->input, row, all->input, token, layer->hidden);
        if (all->token_ids) made->token_ids[row] = all->token_ids[token];
        copy_row(made->batch.output, row, all->output, token, layer->hidden);
        copy_row(made->batch.expert_ids, row, all->expert_ids, token, layer->top_k);
        copy_row(made->batch.expert_weights, row, all->expert_weights, token, layer->top_k);
    }
}

vkmoe_status batch_verify(const vkmoe_weights *weights, const vkmoe_batch *all, uint32_t most,
                          vkmoe_precision precision, vkmoe_verdict *verdict, vkmoe_error *error) {
    if (all->tokens <= most)
        return vkmoe_reference_verify_at(weights, all, precision, verdict, error);
    host_batch sampled;
    vkmoe_status status = allocate(&weights->description, most, &sampled, error);
    if (status == VKMOE_OK) {
        sample(&weights->description, all, &sampled);
        status = vkmoe_reference_verify_at(weights, &sampled.batch, precision, verdict, error);
    }
    batch_free(&sampled);
    return status;
}

void batch_free(host_batch *made) {
    free(made->input);
    free(made->token_ids);
    free(made->batch.output);
    free(made->batch.expert_ids);
    free(made->batch.expert_weights);
}
