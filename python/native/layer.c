/* Loading and running layers, with the GIL released. */
#include "native.h"

#define LAYER "vkmoe.layer"

typedef struct listener {
    PyObject *callable;
    PyThreadState *thread;
    bool raised; /* the exception stays set until the load, which cannot be stopped, is over */
} listener;

static void tell_progress(void *user, uint64_t done_bytes, uint64_t total_bytes) {
    listener *to = user;
    if (to->raised || to->callable == Py_None) return;
    PyEval_RestoreThread(to->thread);
    PyObject *result = PyObject_CallFunction(to->callable, "KK", (unsigned long long)done_bytes,
                                             (unsigned long long)total_bytes);
    to->raised = !result;
    Py_XDECREF(result);
    to->thread = PyEval_SaveThread();
}

static void drop_layer(PyObject *capsule) {
    device_drop_layer(PyCapsule_GetPointer(capsule, LAYER));
}

PyObject *layer_load(PyObject *device, const vkmoe_weights *weights, PyObject *progress) {
    vkmoe_device *entered = device_enter(device);
    if (!entered) return NULL;
    vkmoe_layer *layer;
    vkmoe_error error;
    listener to = {progress, PyEval_SaveThread(), false};
    const vkmoe_layer_params params = {.progress = tell_progress, .user = &to};
    const vkmoe_status status = vkmoe_layer_load(entered, weights, &params, &layer, &error);
    PyEval_RestoreThread(to.thread);
    layer_handle *handle = status == VKMOE_OK && !to.raised ? malloc(sizeof *handle) : NULL;
    PyObject *capsule = handle ? PyCapsule_New(handle, LAYER, drop_layer) : NULL;
    if (capsule) {
        *handle = (layer_handle){layer, Py_NewRef(device), weights->description.top_k, NULL};
    } else {
        vkmoe_layer_destroy(layer);
        free(handle);
    }
    device_leave(device);
    if (capsule) return Py_BuildValue("NN", capsule, description_to_dict(&weights->description));
    if (to.raised) return NULL;
    return status == VKMOE_OK ? PyErr_NoMemory() : raise_status(status, error.message);
}

enum { INPUT, OUTPUT, TOKEN_IDS, EXPERT_IDS, EXPERT_WEIGHTS, ARRAY_COUNT };

static PyObject *run(const layer_handle *handle, uint32_t flags, const Py_buffer *views) {
    vkmoe_matrix input;
    if (!view_as_matrix("x", &views[INPUT], 0, 0, &input)) return NULL;
    const size_t tokens = input.rows, slots = tokens * handle->top_k;
    if (!view_is_packed("the output", &views[OUTPUT], tokens * input.columns,
                        vkmoe_format_describe(input.format)->block_bytes) ||
        !view_is_packed("token_ids", &views[TOKEN_IDS], tokens, sizeof(int32_t)) ||
        !view_is_packed("expert_ids", &views[EXPERT_IDS], slots, sizeof(int32_t)) ||
        !view_is_packed("expert_weights", &views[EXPERT_WEIGHTS], slots, sizeof(float)) ||
        !device_enter(handle->device))
        return NULL;
    const vkmoe_batch batch = {.tokens = input.rows,
                               .flags = flags,
                               .token_ids = views[TOKEN_IDS].buf,
                               .expert_ids = views[EXPERT_IDS].buf,
                               .expert_weights = views[EXPERT_WEIGHTS].buf};
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = vkmoe_layer_run_view(handle->layer, &batch, &input,
                                                     views[OUTPUT].buf, input.format, &error);
    PyEval_RestoreThread(thread);
    device_leave(handle->device);
    return status == VKMOE_OK ? Py_NewRef(Py_None) : raise_status(status, error.message);
}

PyObject *native_run(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule, *arrays[ARRAY_COUNT];
    unsigned flags;
    if (!PyArg_ParseTuple(args, "OIOOOOO", &capsule, &flags, &arrays[INPUT], &arrays[OUTPUT],
                          &arrays[TOKEN_IDS], &arrays[EXPERT_IDS], &arrays[EXPERT_WEIGHTS]))
        return NULL;
    const layer_handle *handle = PyCapsule_GetPointer(capsule, LAYER);
    if (!handle) return NULL;
    Py_buffer views[ARRAY_COUNT];
    PyObject *result = views_get(arrays, views, ARRAY_COUNT) ? run(handle, flags, views) : NULL;
    views_release(views, ARRAY_COUNT);
    return result;
}

PyObject *native_get_path(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule;
    uint32_t tokens;
    if (!PyArg_ParseTuple(args, "OO&", &capsule, to_count, &tokens)) return NULL;
    const layer_handle *handle = PyCapsule_GetPointer(capsule, LAYER);
    if (!handle || !device_enter(handle->device)) return NULL;
    const char *path = vkmoe_layer_get_path(handle->layer, tokens);
    device_leave(handle->device);
    return PyUnicode_FromString(path);
}
