#include "layer.h"

#include "description.h"

#define LAYER "vkmoe.layer"

int to_layer(PyObject *capsule, void *handle) {
    return (*(void **)handle = PyCapsule_GetPointer(capsule, LAYER)) != NULL;
}

static void destroy_layer(resident *on) {
    const layer_handle *handle = (layer_handle *)on;
    vkmoe_balancer_destroy(handle->balancer);
    if (handle->model) Py_DECREF(handle->model);
    else vkmoe_layer_destroy(handle->layer);
}

PyObject *layer_adopt(PyObject *device, vkmoe_layer *layer, const vkmoe_description *description,
                      PyObject *model, const char *warning) {
    layer_handle handle = {
        {device, destroy_layer, NULL}, layer, Py_XNewRef(model), .description = *description};
    PyObject *capsule = device_adopt(LAYER, &handle.on, sizeof handle);
    return capsule ? Py_BuildValue("NNz", capsule, description_to_dict(description), warning)
                   : NULL;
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
    PyObject *result = NULL;
    if (listener_finish(&to, status, &error))
        result = layer_adopt(device, layer, &weights->description, NULL,
                             vkmoe_device_get_warning(entered));
    else vkmoe_layer_destroy(layer);
    device_leave(device);
    return result;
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

PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch;
    call_batch read;
    if (!PyArg_ParseTuple(args, "O&O", to_layer, &handle, &batch) ||
        !batch_read(batch, &handle->description, false, &read) || !device_enter(handle->on.device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = vkmoe_layer_run_view(handle->layer, &read.batch, &read.input,
                                                     read.output, read.input.format, &error);
    return device_finish(handle->on.device, thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_get_path(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    uint32_t tokens;
    if (!PyArg_ParseTuple(args, "O&I", to_layer, &handle, &tokens) ||
        !device_enter(handle->on.device))
        return NULL;
    const char *path = vkmoe_layer_get_path(handle->layer, tokens);
    device_leave(handle->on.device);
    return PyUnicode_FromString(path);
}
