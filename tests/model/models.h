/* Small whole models for the tests of the reference, the core and the runtime. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/generate.h>
#include <vkmoe/reference.h>

#include "support/suite.h"

enum { MOST_TEST_LAYERS = 64 };

/* `architecture.blocks` is set by architecture_of, so that this can be copied and changed. */
typedef struct test_model {
    vkmoe_architecture architecture;
    vkmoe_block blocks[MOST_TEST_LAYERS];
} test_model;

/* A dense layer and then MoE layers, of which every other has a window. The matrices of attention
 * are in one format, the MLPs' in F16, and every scale is something other than 1. */
test_model model_with(vkmoe_attention attention, uint32_t layers, vkmoe_format format);

/* Two layers in F16: with biases, sinks, head norms and partial rotation, or with a query rank and
 * YaRN. */
test_model grouped_model(void);
test_model latent_model(void);

const vkmoe_architecture *architecture_of(test_model *model);

vkmoe_model_weights *generate_model(test_model model);

void random_ids(uint64_t seed, uint32_t vocabulary, int32_t *ids, uint32_t count);

/* [count, vocabulary], to be freed. */
float *reference_logits(const vkmoe_model_weights *weights, const int32_t *ids, uint32_t count);

/* The L2 distance over the norm of `expected`. */
double row_error(const float *found, const float *expected, uint32_t columns);

/* The promised bound: half of the rows within 5e-3, and nine in ten within 2e-2, since a near tie
 * in routing may go the other way. */
void expect_close_logits(const float *found, const float *expected, uint32_t rows,
                         uint32_t columns);
