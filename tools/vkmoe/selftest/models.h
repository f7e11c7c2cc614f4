/* The whole models that selftest holds to the CPU reference. */
#pragma once

#include <vkmoe/vkmoe.h>

typedef struct test_model {
    const char *name;
    vkmoe_architecture architecture;
} test_model;

enum { TEST_MODEL_COUNT = 4 };

/* The first is quantised, so that it differs on every kernel path. The others have the rest of
 * what attention can do. */
extern const test_model TEST_MODELS[TEST_MODEL_COUNT];
