#include "device.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#define DEVICE "vkmoe.device"

typedef struct device_handle {
    vkmoe_device *device;
    PyThread_type_lock lock;
    unsigned long holder; /* the thread that has the lock, or 0 */
    resident *dropped;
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

PyObject *native_list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    if (forked && !may_use_vulkan()) return NULL;
    vkmoe_device_info infos[VKMOE_MAX_DEVICES];
    uint32_t count;
    vkmoe_error error;
    listener to = listener_start(Py_None);
    if (!listener_finish(&to, vkmoe_devices_list(infos, &count, &error), &error)) return NULL;
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++) list_put(&list, i, info_to_tuple(&infos[i]));
    return list;
}

static void close_device(PyObject *capsule) {
    device_handle *handle = PyCapsule_GetPointer(capsule, DEVICE);
    if (forked) return;
    vkmoe_device_close(handle->device);
    if (handle->lock) PyThread_free_lock(handle->lock);
    free(handle);
}

static PyObject *info_of(const vkmoe_device *member) {
    return info_to_tuple(vkmoe_device_get_info(member));
}

/* A single name may be a list, which the library splits. */
static PyObject *open_members(const vkmoe_device_params *members, uint32_t count) {
    device_handle *handle = calloc(1, sizeof *handle);
    PyObject *capsule = handle ? PyCapsule_New(handle, DEVICE, close_device) : NULL;
    if (!capsule) {
        free(handle);
        return PyErr_NoMemory();
    }
    handle->lock = PyThread_allocate_lock();
    vkmoe_error error = {"out of host memory"};
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = VKMOE_ERROR_MEMORY;
    if (handle->lock)
        status = count == 1 ? vkmoe_device_open(members, &handle->device, &error)
                            : vkmoe_device_open_members(members, count, &handle->device, &error);
    PyEval_RestoreThread(thread);
    if (status == VKMOE_OK)
        return Py_BuildValue("NN", capsule, device_ask_members(capsule, info_of));
    Py_DECREF(capsule);
    return raise_status(status, error.message);
}

PyObject *native_open_device(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *names;
    vkmoe_memory_params budget;
    unsigned disabled;
    int pinned, level;
    if (!PyArg_ParseTuple(args, "O!IO&pi", &PyTuple_Type, &names, &disabled, to_budget, &budget,
                          &pinned, &level) ||
        !may_use_vulkan())
        return NULL;
    const Py_ssize_t count = PyTuple_Size(names);
    if (count < 1 || count > (Py_ssize_t)VKMOE_MAX_DEVICES)
        return raise_argument("the list names %zd devices, but must name 1 to %u", count,
                              VKMOE_MAX_DEVICES);
    budget.pinned = pinned;
    const vkmoe_precision_params precision = {{VKMOE_EXTENSION_PRECISION, &budget.head},
                                              (vkmoe_precision)level};
    vkmoe_device_params members[VKMOE_MAX_DEVICES];
    for (Py_ssize_t i = 0; i < count; i++) {
        members[i] = (vkmoe_device_params){.disabled = disabled, .next = &precision.head};
        if (!PyArg_Parse(PyTuple_GetItem(names, i), "z", &members[i].device)) return NULL;
    }
    return open_members(members, (uint32_t)count);
}

PyObject *native_use_storage(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *device, *file;
    int stored;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "OpO", &device, &stored, &file) ||
        (file != Py_None && !PyArg_Parse(file, "y", &path)))
        return NULL;
    vkmoe_device *entered = device_enter(device);
    if (!entered) return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = vkmoe_device_use_folder(entered, NULL, &error);
    if (!stored) status = vkmoe_device_load_tuning(entered, path, &error);
    const uint32_t tuned = vkmoe_device_count_tuned(entered);
    PyEval_RestoreThread(thread);
    PyObject *result = Py_BuildValue("Iyy", tuned, vkmoe_device_get_tuning_path(entered),
                                     status == VKMOE_OK ? NULL : error.message);
    device_leave(device);
    return result;
}

PyObject *device_ask_members(PyObject *device, PyObject *(*of_member)(const vkmoe_device *)) {
    vkmoe_device *entered = device_enter(device);
    if (!entered) return NULL;
    const uint32_t count = vkmoe_device_count_members(entered);
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++)
        list_put(&list, i, of_member(vkmoe_device_get_member(entered, i)));
    device_leave(device);
    return list;
}

vkmoe_device *device_enter(PyObject *device) {
    device_handle *handle = PyCapsule_GetPointer(device, DEVICE);
    if (!handle || !may_use_vulkan()) return NULL;
    const unsigned long self = PyThread_get_thread_ident();
    if (handle->holder == self) {
        raise_argument(
            "the device is in the middle of a call, so a progress callback cannot use it");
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
        resident *dropped = handle->dropped;
        handle->dropped = dropped->next_dropped;
        dropped->destroy(dropped);
        free(dropped);
    }
    handle->holder = 0;
    PyThread_release_lock(handle->lock);
}

bool device_finish(PyObject *device, PyThreadState *thread, vkmoe_status status,
                   const vkmoe_error *error) {
    PyEval_RestoreThread(thread);
    device_leave(device);
    return succeeded(status, error);
}

/* The collector may run inside a progress callback, on the very thread that has the lock. */
static void drop(PyObject *capsule) {
    if (forked) return;
    resident *handle = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyObject *device = handle->device;
    device_handle *owner = PyCapsule_GetPointer(device, DEVICE);
    handle->next_dropped = owner->dropped;
    owner->dropped = handle;
    if (PyThread_acquire_lock(owner->lock, NOWAIT_LOCK)) device_leave(device);
    Py_DECREF(device);
}

PyObject *device_adopt(const char *name, resident *handle, size_t bytes) {
    resident *copy = malloc(bytes);
    PyObject *capsule = copy ? PyCapsule_New(memcpy(copy, handle, bytes), name, drop) : NULL;
    if (capsule) {
        Py_INCREF(handle->device);
        return capsule;
    }
    handle->destroy(handle);
    free(copy);
    return PyErr_NoMemory();
}
