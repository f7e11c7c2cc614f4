/* Devices, and the lock that keeps each to one thread. The GIL guards the rest of a handle. */
#include "native.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#define DEVICE "vkmoe.device"

typedef struct device_handle {
    vkmoe_device *device;
    PyThread_type_lock lock;
    unsigned long holder; /* the thread that has the lock, or 0 */
    layer_handle *dropped;
} device_handle;

/* A forked child lacks the driver's threads, so any Vulkan call there may hang. */
static bool forked;

#ifndef _WIN32
static void note_fork(void) { forked = true; }
#endif

static bool may_use_vulkan(void) {
#ifndef _WIN32
    static bool watching;
    if (!watching) watching = pthread_atfork(NULL, NULL, note_fork) == 0;
#endif
    if (!forked) return true;
    return raise_status(VKMOE_ERROR_DEVICE,
                        "this process was forked from one that had opened a device, and Vulkan "
                        "does not survive that; start processes with the \"spawn\" method");
}

static PyObject *info_to_tuple(const vkmoe_device_info *info) {
    static const char *const kinds[] = {[VKMOE_DEVICE_SOFTWARE] = "software",
                                        [VKMOE_DEVICE_OTHER] = "other",
                                        [VKMOE_DEVICE_INTEGRATED] = "integrated",
                                        [VKMOE_DEVICE_DISCRETE] = "discrete"};
    return Py_BuildValue("IsssK", info->index, info->name, info->driver, kinds[info->kind],
                         (unsigned long long)info->memory_bytes);
}

PyObject *native_list_devices(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    if (forked && !may_use_vulkan()) return NULL;
    vkmoe_device_info infos[VKMOE_MAX_DEVICES];
    uint32_t count;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = vkmoe_devices_list(infos, &count, &error);
    PyEval_RestoreThread(thread);
    if (status != VKMOE_OK) return raise_status(status, error.message);
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++) {
        PyObject *info = info_to_tuple(&infos[i]);
        if (!info || PyList_SetItem(list, i, info)) Py_CLEAR(list);
    }
    return list;
}

static void close_device(PyObject *capsule) {
    device_handle *handle = PyCapsule_GetPointer(capsule, DEVICE);
    if (forked) return;
    vkmoe_device_close(handle->device);
    if (handle->lock) PyThread_free_lock(handle->lock);
    free(handle);
}

PyObject *native_open_device(PyObject *module, PyObject *args) {
    (void)module;
    vkmoe_device_params params = {0};
    if (!PyArg_ParseTuple(args, "zI", &params.device, &params.disabled) || !may_use_vulkan())
        return NULL;
    device_handle *handle = calloc(1, sizeof *handle);
    PyObject *capsule = handle ? PyCapsule_New(handle, DEVICE, close_device) : NULL;
    if (!capsule) {
        free(handle);
        return PyErr_NoMemory();
    }
    handle->lock = PyThread_allocate_lock();
    vkmoe_error error = {"out of host memory"};
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status =
        handle->lock ? vkmoe_device_open(&params, &handle->device, &error) : VKMOE_ERROR_MEMORY;
    PyEval_RestoreThread(thread);
    if (status == VKMOE_OK)
        return Py_BuildValue("NN", capsule, info_to_tuple(vkmoe_device_get_info(handle->device)));
    Py_DECREF(capsule);
    return raise_status(status, error.message);
}

vkmoe_device *device_enter(PyObject *device) {
    device_handle *handle = PyCapsule_GetPointer(device, DEVICE);
    if (!handle || !may_use_vulkan()) return NULL;
    const unsigned long self = PyThread_get_thread_ident();
    if (handle->holder == self) {
        raise_argument("the device is loading a layer, so a progress callback cannot use it");
        return NULL;
    }
    if (!PyThread_acquire_lock(handle->lock, NOWAIT_LOCK)) {
        PyThreadState *thread = PyEval_SaveThread();
        PyThread_acquire_lock(handle->lock, WAIT_LOCK);
        PyEval_RestoreThread(thread);
    }
    handle->holder = self;
    return handle->device;
}

void device_leave(PyObject *device) {
    device_handle *handle = PyCapsule_GetPointer(device, DEVICE);
    while (handle->dropped) {
        layer_handle *layer = handle->dropped;
        handle->dropped = layer->next_dropped;
        vkmoe_layer_destroy(layer->layer);
        free(layer);
    }
    handle->holder = 0;
    PyThread_release_lock(handle->lock);
}

/* The collector may run inside a progress callback, on the very thread that has the lock. */
void device_drop_layer(layer_handle *handle) {
    if (forked) return;
    PyObject *device = handle->device;
    device_handle *owner = PyCapsule_GetPointer(device, DEVICE);
    handle->next_dropped = owner->dropped;
    owner->dropped = handle;
    if (PyThread_acquire_lock(owner->lock, NOWAIT_LOCK)) device_leave(device);
    Py_DECREF(device);
}
