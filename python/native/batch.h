/* A call's arrays and switches as the library's batch. */
#pragma once

#include "native.h"

enum { BATCH_ARRAYS = 5 };

/* A `_Batch` of _native.pyi. It points into itself, and so cannot be copied. */
typedef struct held_batch {
    vkmoe_batch batch;
    vkmoe_switches switches;
    vkmoe_matrix input;
    void *output;
    Py_buffer views[BATCH_ARRAYS];
} held_batch;

/* The first is for vkmoe_layer_run_view, and the second for calls that take packed f32. Release the
 * batch after a failure too. */
bool batch_hold_view(PyObject *tuple, const vkmoe_description *layer, held_batch *held);
bool batch_hold(PyObject *tuple, const vkmoe_description *layer, held_batch *held);
void batch_release(held_batch *held);
