#include "whole/loaded.h"

#include "whole/pipelines.h"

loaded load(vkmoe_model_weights *weights, vkmoe_model_capacity capacity) {
    loaded l = {.weights = weights, .vocabulary = weights->architecture.vocabulary};
    if (!capacity.context) capacity.context = CONTEXT;
    if (!capacity.sequences) capacity.sequences = SEQUENCES;
    const vkmoe_model_params params = {.capacity = capacity};
    keep_pipelines();
    ASSERT_OK(vkmoe_model_load(device, weights, &params, &l.model, &error));
    const size_t bytes = sizeof(float) * capacity.context * l.vocabulary;
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        random_ids(i, l.vocabulary, l.ids[i], CONTEXT);
        l.logits[i] = malloc(bytes);
        ck_assert_ptr_nonnull(l.logits[i]);
        memset(l.logits[i], 0xff, bytes);
    }
    return l;
}

void unload(loaded *l) {
    vkmoe_model_destroy(l->model);
    vkmoe_model_weights_destroy(l->weights);
    for (uint32_t i = 0; i < SEQUENCES; i++) free(l->logits[i]);
}

uint32_t length_of(const loaded *l, uint32_t sequence) {
    uint32_t length;
    vkmoe_model_get_ids(l->model, sequence, &length);
    return length;
}

vkmoe_feed next_feed(loaded *l, uint32_t sequence, uint32_t count) {
    const size_t first = length_of(l, sequence);
    float *logits = l->logits[sequence] + first * l->vocabulary;
    memset(logits, 0xff, sizeof(float) * count * l->vocabulary);
    return (vkmoe_feed){.sequence = sequence,
                        .ids = l->ids[sequence] + first,
                        .count = count,
                        .logits = logits,
                        .logit_rows = count};
}

void feed_to(loaded *l, uint32_t sequence, uint32_t length, uint32_t chunk) {
    for (uint32_t at = length_of(l, sequence); at < length; at += chunk) {
        const vkmoe_feed feed = next_feed(l, sequence, length - at < chunk ? length - at : chunk);
        ASSERT_OK(vkmoe_model_feed(l->model, &feed, 1, &error));
    }
}

static bool may_flip(const vkmoe_architecture *m) {
    for (uint32_t i = 0; i < m->layers; i++)
        if (m->blocks[i].mlp.top_k < m->blocks[i].mlp.experts) return true;
    return false;
}

void expect_sequence(const loaded *l, uint32_t sequence, uint32_t length) {
    uint32_t held;
    const int32_t *ids = vkmoe_model_get_ids(l->model, sequence, &held);
    ck_assert_uint_eq(held, length);
    ck_assert_mem_eq(ids, l->ids[sequence], length * sizeof *ids);
    float *expected = reference_logits(l->weights, ids, length);
    for (size_t row = 0; row < length && !may_flip(&l->weights->architecture); row++) {
        const size_t at = row * l->vocabulary;
        const double off = row_error(l->logits[sequence] + at, expected + at, l->vocabulary);
        ck_assert_msg(off <= VKMOE_TOLERANCE, "sequence %u, position %zu of %u: the error is %g",
                      sequence, row, length, off);
    }
    expect_close_logits(l->logits[sequence], expected, length, l->vocabulary);
    free(expected);
}
