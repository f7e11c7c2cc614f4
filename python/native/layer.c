#include "layer.h"

#include "description.h"

#define LAYER "vkmoe.layer"

int to_layer(PyObject *capsule, void *handle) {
    return (*(void **)handle = PyCapsule_GetPointer(capsule, LAYER)) != NULL;
}

static void drop_layer(PyObject *capsule) {
    device_drop_layer(PyCapsule_GetPointer(capsule, LAYER));
}

static PyObject *load(PyObject *device, const vkmoe_weights *weights,
                      const vkmoe_placement_params *placement, PyObject *progress) {
    vkmoe_device *entered = device_enter(device);
    if (!entered) return NULL;
    vkmoe_layer *layer;
    vkmoe_error error;
    listener to = listener_start(progress);
    const vkmoe_layer_params params = {.progress = progress == Py_None ? NULL : listener_tell,
                                       .user = &to,
                                       .next = &placement->head};
    const vkmoe_status status = vkmoe_layer_load(entered, weights, &params, &layer, &error);
    const bool loaded = listener_finish(&to, status, &error);
    layer_handle *handle = loaded ? malloc(sizeof *handle) : NULL;
    PyObject *capsule = handle ? PyCapsule_New(handle, LAYER, drop_layer) : NULL;
    if (capsule) {
        *handle = (layer_handle){
            .layer = layer, .device = Py_NewRef(device), .description = weights->description};
    } else {
        vkmoe_layer_destroy(layer);
        free(handle);
    }
    const char *warning = vkmoe_device_get_warning(entered);
    device_leave(device);
    if (capsule)
        return Py_BuildValue("NNz", capsule, description_to_dict(&weights->description), warning);
    return loaded ? PyErr_NoMemory() : NULL;
}

PyObject *layer_load(const vkmoe_weights *stored, PyObject *options) {
    PyObject *device, *progress;
    int biased;
    Py_buffer bias, loads, homes;
    vkmoe_weights weights = *stored;
    const uint32_t experts = weights.description.experts;
    vkmoe_error error;
    if (!PyArg_ParseTuple(options, "OOpO&O&O&", &device, &progress, &biased, to_view, &bias,
                          to_view, &loads, to_view, &homes) ||
        !view_is_packed("selection_bias", &bias, experts, sizeof(float)) ||
        !view_is_packed("loads", &loads, experts, sizeof(double)) ||
        !view_is_packed("homes", &homes, experts, sizeof(uint32_t)) ||
        (biased && !succeeded(vkmoe_weights_with_bias(stored, bias.buf, &weights, &error), &error)))
        return NULL;
    const vkmoe_placement_params placement = {
        {VKMOE_EXTENSION_PLACEMENT, NULL}, loads.buf, homes.buf};
    return load(device, &weights, &placement, progress);
}

bool layer_leave(const layer_handle *handle, PyThreadState *thread, vkmoe_status status,
                 const vkmoe_error *error) {
    PyEval_RestoreThread(thread);
    device_leave(handle->device);
    return succeeded(status, error);
}

PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch;
    call_batch read;
    if (!PyArg_ParseTuple(args, "O&O", to_layer, &handle, &batch) ||
        !batch_read(batch, &handle->description, false, &read) || !device_enter(handle->device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = vkmoe_layer_run_view(handle->layer, &read.batch, &read.input,
                                                     read.output, read.input.format, &error);
    return layer_leave(handle, thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_get_path(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    uint32_t tokens;
    if (!PyArg_ParseTuple(args, "O&I", to_layer, &handle, &tokens) || !device_enter(handle->device))
        return NULL;
    const char *path = vkmoe_layer_get_path(handle->layer, tokens);
    device_leave(handle->device);
    return PyUnicode_FromString(path);
}
