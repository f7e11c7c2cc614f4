/* Small layers and batches for the model's tests. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/generate.h>
#include <vkmoe/reference.h>

#include "support/suite.h"
#include "util/error.h"

/* DeepSeek-V3's rules on 16 experts in 4 groups, with every expert matrix in one format. */
vkmoe_description grouped_layer(vkmoe_format format, uint32_t size);

vkmoe_weights *generate_layer(const vkmoe_description *description, vkmoe_generate_params params);

vkmoe_matrix float_matrix(const float *values, uint32_t rows, uint32_t columns);

/* A batch with random input and every array. */
typedef struct test_batch {
    vkmoe_batch batch;
    float *input;
    int32_t *token_ids;
} test_batch;

test_batch random_batch(const vkmoe_description *description, uint32_t tokens, uint32_t flags);

void free_batch(test_batch *made);

/* Makes one change to a copy of `valid`, which the call must then refuse. */
#define REFUSES(type, name, call, change, words)                                                   \
    do {                                                                                           \
        type name = valid;                                                                         \
        (void)(change);                                                                            \
        ASSERT_REFUSED(call, VKMOE_ERROR_ARGUMENT, words);                                         \
    } while (0)

/* A suite of one case, to which the caller adds tests. */
Suite *suite_with_case(const char *name, TCase **tests);
