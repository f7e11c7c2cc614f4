/* vkmoe._native, whose functions _native.pyi declares. The package converts and explains; this
 * level keeps memory safe. Handles are capsules, which the cycle collector cannot clear, so a
 * layer's reference to its device holds until the layer is gone. */
#ifndef VKMOE_PYTHON_NATIVE_H
#define VKMOE_PYTHON_NATIVE_H

#include <Python.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/vkmoe.h>

/* Each sets the exception for the status, and returns NULL. */
PyObject *raise_status(vkmoe_status status, const char *message);
PyObject *raise_argument(const char *format, ...);

/* For "O&": an int that fits a uint32_t. */
int to_count(PyObject *object, void *count);

/* Buffers. Zeroed views stand for None, and may be released. */
bool views_get(PyObject *const *objects, Py_buffer *views, size_t count);
void views_release(Py_buffer *views, size_t count);

/* Matrix `index` of a view that has `stacked` of them, or the view itself if `stacked` is 0.
 * The buffer protocol has no BF16, so uint16 stands for it. */
bool view_as_matrix(const char *name, const Py_buffer *view, uint32_t stacked, uint32_t index,
                    vkmoe_matrix *matrix);

/* That a view is absent, or packed, aligned, and of exactly this many values of this size. */
bool view_is_packed(const char *name, const Py_buffer *view, size_t count, size_t value_bytes);

PyObject *description_to_dict(const vkmoe_description *description);

/* Sets those fields of a description that say nothing of its weights' sizes. */
bool description_take_rules(PyObject *rules, vkmoe_description *description);

typedef struct layer_handle {
    vkmoe_layer *layer;
    PyObject *device;
    uint32_t top_k;
    struct layer_handle *next_dropped;
} layer_handle;

/* Waits for a device's lock. NULL, with an exception, where the wait would never end. */
vkmoe_device *device_enter(PyObject *device);
void device_leave(PyObject *device);

/* Destroys and frees the layer now, or when its device is next left. Never waits. */
void device_drop_layer(layer_handle *handle);

/* Returns the new layer's handle and description. `progress` is None or a callable. */
PyObject *layer_load(PyObject *device, const vkmoe_weights *weights, PyObject *progress);

PyObject *native_list_devices(PyObject *module, PyObject *args);
PyObject *native_open_device(PyObject *module, PyObject *args);
PyObject *native_open_checkpoint(PyObject *module, PyObject *args);
PyObject *native_describe(PyObject *module, PyObject *args);
PyObject *native_read_router(PyObject *module, PyObject *args);
PyObject *native_load_checkpoint(PyObject *module, PyObject *args);
PyObject *native_load_arrays(PyObject *module, PyObject *args);
PyObject *native_run(PyObject *module, PyObject *args);
PyObject *native_get_path(PyObject *module, PyObject *args);

#endif
