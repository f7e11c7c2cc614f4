/* Loading and running layers, with the GIL released. */
#pragma once

#include "batch.h"
#include "device.h"

/* For "O&", to a layer_handle pointer. */
int to_layer(PyObject *capsule, void *handle);

/* Takes the GIL back after a call on a layer, leaves its device, and raises any failure. */
bool layer_leave(const layer_handle *handle, PyThreadState *thread, vkmoe_status status,
                 const vkmoe_error *error);

/* Returns the new layer's handle and description. `options` is a `_Loading` of _native.pyi. */
PyObject *layer_load(const vkmoe_weights *stored, PyObject *options);
