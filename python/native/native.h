/* What every function of vkmoe._native uses to pass values, exceptions and the GIL between Python
 * and the library. The package converts, checks ranges and explains; this level keeps memory safe.
 */
#pragma once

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

/* For "O&", to vkmoe_memory_params, from None too. */
int to_budget(PyObject *text, void *budget);

/* Steals `item`. If that is NULL, the list is cleared. */
void list_put(PyObject **list, Py_ssize_t index, PyObject *item);

/* From start to finish the GIL is released, except in `tell`, which is a progress callback. */
typedef struct listener {
    PyObject *callable; /* or None */
    PyThreadState *thread;
    bool raised; /* by the callable or by a signal's handler. The exception stays set */
} listener;

listener listener_start(PyObject *callable);
void listener_tell(void *user, uint64_t done, uint64_t total);
bool listener_finish(listener *to, vkmoe_status status, const vkmoe_error *error);

/* For "O&", to a Py_buffer, which is zeroed for None. The view is borrowed, as with Python's own
 * "y#": it lasts as long as the call's arguments do, and is never released. */
int to_view(PyObject *array, void *to);

/* Matrix `index` of a view that has `stacked` of them, or the view itself if `stacked` is 0.
 * The buffer protocol has no BF16, so uint16 stands for it. */
bool view_as_matrix(const char *name, const Py_buffer *view, uint32_t stacked, uint32_t index,
                    vkmoe_matrix *matrix);

/* That a view is absent, or packed, aligned, and of exactly this many values of this size. */
bool view_is_packed(const char *name, const Py_buffer *view, size_t count, size_t value_bytes);
