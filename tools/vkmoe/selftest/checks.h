/* The layers and batches that selftest holds to the CPU reference. */
#pragma once

#include <vkmoe/vkmoe.h>

typedef struct test_layer {
    const char *name;
    vkmoe_description description;
} test_layer;

typedef struct test_batch {
    const char *name;
    uint32_t tokens, flags;
} test_batch;

enum { TEST_LAYER_COUNT = 6, TEST_BATCH_COUNT = 4 };

/* The first is small enough for kernels of its own. The others have every format between them,
 * each in a layer that takes all of the paths that there are for it. */
extern const test_layer TEST_LAYERS[TEST_LAYER_COUNT];
extern const test_batch TEST_BATCHES[TEST_BATCH_COUNT];

/* Runs a batch on a layer that was loaded from `weights`, and judges every token. */
vkmoe_status test_batch_check(const test_batch *test, vkmoe_layer *layer,
                              const vkmoe_weights *weights, vkmoe_precision precision,
                              vkmoe_verdict *verdict, vkmoe_error *error);
