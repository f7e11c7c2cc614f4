/* Devices, and the lock that keeps each to one thread. The GIL guards the rest of a handle.
 * Handles are capsules, which the cycle collector cannot clear, so a layer's reference to its
 * device holds until the layer is gone. */
#pragma once

#include "native.h"

typedef struct layer_handle {
    vkmoe_layer *layer;
    PyObject *device;
    vkmoe_description description;
    vkmoe_balancer *balancer; /* may be NULL. The device's lock guards it and its params */
    vkmoe_balance_params balancer_params;
    struct layer_handle *next_dropped;
} layer_handle;

/* Waits for a device's lock. NULL, with an exception, where the wait would never end. */
vkmoe_device *device_enter(PyObject *device);
void device_leave(PyObject *device);

/* A list with an item for each of the device's members. */
PyObject *device_ask_members(PyObject *device, PyObject *(*of_member)(const vkmoe_device *));

/* Destroys and frees the layer now, or when its device is next left. Never waits. */
void device_drop_layer(layer_handle *handle);
