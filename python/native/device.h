/* Devices, and the lock that keeps each to one thread. The GIL guards the rest of a handle.
 * Handles are capsules, which the cycle collector cannot clear, so a layer's reference to its
 * device holds until the layer is gone. */
#pragma once

#include "native.h"

/* The start of a handle, from malloc, to something that is loaded on a device. */
typedef struct resident {
    PyObject *device;
    void (*destroy)(struct resident *);
    struct resident *next_dropped;
} resident;

/* Waits for a device's lock. NULL, with an exception, where the wait would never end. */
vkmoe_device *device_enter(PyObject *device);
void device_leave(PyObject *device);

/* A list with an item for each of the device's members. */
PyObject *device_ask_members(PyObject *device, PyObject *(*of_member)(const vkmoe_device *));

/* Takes the GIL back after a call, leaves the device, and raises any failure. */
bool device_finish(PyObject *device, PyThreadState *thread, vkmoe_status status,
                   const vkmoe_error *error);

/* A capsule for a copy of a handle of `bytes`, which is destroyed when the capsule is dropped, or
 * as soon after as the device is left. On failure it is destroyed now. Call it inside the device.
 */
PyObject *device_adopt(const char *name, resident *handle, size_t bytes);
