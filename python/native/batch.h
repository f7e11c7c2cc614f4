/* A call's arrays and switches as the library's batch. */
#pragma once

#include "native.h"

/* A `_Batch` of _native.pyi. It points into itself, and so cannot be copied. */
typedef struct call_batch {
    vkmoe_batch batch;
    vkmoe_switches switches;
    vkmoe_matrix input;
    void *output;
} call_batch;

/* For "O&", from a `_Switches` of _native.pyi. */
int to_switches(PyObject *tuple, void *switches);

/* For vkmoe_layer_run_view. With `packed`, x must be packed f32, as all other calls need. */
bool batch_read(PyObject *tuple, const vkmoe_description *layer, bool packed, call_batch *read);
