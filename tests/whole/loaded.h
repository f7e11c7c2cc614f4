/* A generated model on the rig's device, with random ids for each sequence. */
#pragma once

#include "gpu/rig.h"
#include "model/models.h"

enum { SEQUENCES = 3, CONTEXT = 400 };

typedef struct loaded {
    vkmoe_model_weights *weights;
    vkmoe_model *model;
    uint32_t vocabulary;
    int32_t ids[SEQUENCES][CONTEXT];
    float *logits[SEQUENCES]; /* [CONTEXT, vocabulary]: as the device last gave them, or NaN */
} loaded;

/* Takes over the weights. The context and the sequences default to those above. */
loaded load(vkmoe_model_weights *weights, vkmoe_model_capacity capacity);

void unload(loaded *l);

uint32_t length_of(const loaded *l, uint32_t sequence);

/* A feed of the sequence's next ids, which asks for the logits of them all. */
vkmoe_feed next_feed(loaded *l, uint32_t sequence, uint32_t count);

/* Runs such feeds until the sequence has `length` ids, with at most `chunk` in each. */
void feed_to(loaded *l, uint32_t sequence, uint32_t length, uint32_t chunk);

/* Requires the sequence to hold the first `length` of its ids, with the reference's logits. Where
 * no routing can flip, every position must be within VKMOE_TOLERANCE. */
void expect_sequence(const loaded *l, uint32_t sequence, uint32_t length);

void add_error_tests(TCase *tests);
void add_placement_tests(TCase *tests);
void add_sampling_tests(TCase *tests);
void add_sequence_tests(TCase *tests);
void add_shape_tests(TCase *tests);
void add_kind_tests(TCase *tests);
