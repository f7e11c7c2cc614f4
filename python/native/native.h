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

/* Sets the exception unless the status is VKMOE_OK. */
bool succeeded(vkmoe_status status, const vkmoe_error *error);

/* Converters for "O&". */
int to_count(PyObject *object, void *count);            /* uint32_t */
int to_budget(PyObject *text, void *budget);            /* vkmoe_memory_params, from None too */
int to_checkpoint(PyObject *capsule, void *checkpoint); /* vkmoe_checkpoint * */
int to_layer(PyObject *capsule, void *handle);          /* layer_handle * */

/* Steals `item`. If that is NULL, the list is cleared. */
void list_put(PyObject **list, Py_ssize_t index, PyObject *item);

/* A bytearray to fill through `values`. */
PyObject *new_floats(size_t count, float **values);

/* From start to finish the GIL is released, except in `tell`, which is a progress callback. */
typedef struct listener {
    PyObject *callable; /* or None */
    PyThreadState *thread;
    bool raised; /* by the callable or by a signal's handler. The exception stays set */
} listener;

listener listener_start(PyObject *callable);
void listener_tell(void *user, uint64_t done, uint64_t total);
bool listener_finish(listener *to, vkmoe_status status, const vkmoe_error *error);

/* Buffers. Zeroed views stand for None, and may be released. */
bool views_get(PyObject *const *objects, Py_buffer *views, size_t count);
void views_release(Py_buffer *views, size_t count);

/* Matrix `index` of a view that has `stacked` of them, or the view itself if `stacked` is 0.
 * The buffer protocol has no BF16, so uint16 stands for it. */
bool view_as_matrix(const char *name, const Py_buffer *view, uint32_t stacked, uint32_t index,
                    vkmoe_matrix *matrix);

/* That a view is absent, or packed, aligned, and of exactly this many values of this size. */
bool view_is_packed(const char *name, const Py_buffer *view, size_t count, size_t value_bytes);

enum { BATCH_ARRAYS = 5 };

/* A `_Batch` of _native.pyi. It points into itself, and so cannot be copied. */
typedef struct held_batch {
    vkmoe_batch batch;
    vkmoe_switches switches;
    vkmoe_matrix input;
    void *output;
    Py_buffer views[BATCH_ARRAYS];
} held_batch;

/* For vkmoe_layer_run_view, and for the calls that take packed f32. Release it after a failure too.
 */
bool batch_hold_view(PyObject *tuple, const vkmoe_description *layer, held_batch *held);
bool batch_hold(PyObject *tuple, const vkmoe_description *layer, held_batch *held);
void batch_release(held_batch *held);

PyObject *description_to_dict(const vkmoe_description *description);

/* Sets those fields of a description that say nothing of its weights' sizes. */
bool description_take_rules(PyObject *rules, vkmoe_description *description);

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

/* Takes the GIL back after a call on a layer, leaves its device, and raises any failure. */
bool layer_leave(const layer_handle *handle, PyThreadState *thread, vkmoe_status status,
                 const vkmoe_error *error);

/* A list with an item for each of the device's members. */
PyObject *device_ask_members(PyObject *device, PyObject *(*of_member)(const vkmoe_device *));

/* Destroys and frees the layer now, or when its device is next left. Never waits. */
void device_drop_layer(layer_handle *handle);

/* Returns the new layer's handle and description. `options` is a `_Loading` of _native.pyi. */
PyObject *layer_load(const vkmoe_weights *stored, PyObject *options);

// clang-format off
#define NATIVE_FUNCTIONS(X) \
    X(list_devices) X(open_device) X(use_storage) \
    X(open_checkpoint) X(describe) X(read_router) X(verify) X(segment) \
    X(load_checkpoint) X(load_arrays) X(run) X(get_path) \
    X(balance) X(control) X(get_bias) X(set_bias) X(read_bias) X(write_bias) \
    X(list_sweeps) X(suggest_values) X(ablate) \
    X(get_fits) X(get_rooms) X(get_counters) X(reset_counters) X(get_seats) X(estimate) \
    X(digest) X(watch_pages) X(are_pages_untouched)
// clang-format on

#define DECLARE_NATIVE(name) PyObject *native_##name(PyObject *module, PyObject *args);
NATIVE_FUNCTIONS(DECLARE_NATIVE)

#endif
