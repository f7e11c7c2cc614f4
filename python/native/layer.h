/* Loading and running layers, with the GIL released. */
#pragma once

#include "batch.h"
#include "device.h"

typedef struct layer_handle {
    resident on;
    vkmoe_layer *layer;
    PyObject *model; /* that owns the layer, or NULL */
    vkmoe_description description;
    vkmoe_balancer *balancer; /* may be NULL. The device's lock guards it and its params */
    vkmoe_balance_params balancer_params;
} layer_handle;

/* For "O&", to a layer_handle pointer. */
int to_layer(PyObject *capsule, void *handle);

/* A `_Loaded` of _native.pyi. Call it inside the device. */
PyObject *layer_adopt(PyObject *device, vkmoe_layer *layer, const vkmoe_description *description,
                      PyObject *model, const char *warning);

/* Returns the new layer's handle and description. `options` is a `_Loading` of _native.pyi. */
PyObject *layer_load(const vkmoe_weights *stored, PyObject *options);
