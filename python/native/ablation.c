/* The ablation sweeps. A row is a sweep's index and a value, or None for the layer as it is. */
#include "layer.h"

PyObject *native_list_sweeps(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(VKMOE_SWEEP_COUNT);
    for (int i = 0; list && i < VKMOE_SWEEP_COUNT; i++)
        list_put(&list, i, PyUnicode_FromString(vkmoe_sweep_name((vkmoe_sweep)i)));
    return list;
}

PyObject *native_suggest_values(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    uint32_t sweep, devices, values[VKMOE_MAX_SWEEP_VALUES], count;
    vkmoe_error error;
    if (!PyArg_ParseTuple(args, "O&II", to_layer, &handle, &sweep, &devices) ||
        !succeeded(vkmoe_sweep_suggest(&handle->description, (vkmoe_sweep)sweep, devices, values,
                                       &count, &error),
                   &error))
        return NULL;
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++)
        list_put(&list, i, PyLong_FromUnsignedLong(values[i]));
    return list;
}

static bool read_rows(const layer_handle *handle, PyObject *tuple, uint32_t devices,
                      vkmoe_ablation *rows, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        PyObject *row = PyTuple_GetItem(tuple, i);
        if (row == Py_None) continue;
        uint32_t sweep, value;
        if (!PyArg_ParseTuple(row, "II", &sweep, &value)) return false;
        vkmoe_error error;
        const vkmoe_status status = vkmoe_ablation_make(&handle->description, (vkmoe_sweep)sweep,
                                                        value, devices, &rows[i], &error);
        if (!succeeded(status, &error)) return false;
    }
    return true;
}

static PyObject *ablate(const layer_handle *handle, const vkmoe_batch *batch, uint32_t samples,
                        PyObject *progress, vkmoe_ablation *rows, uint32_t count) {
    if (!device_enter(handle->device)) return NULL;
    vkmoe_error error;
    listener to = listener_start(progress);
    const vkmoe_ablate_params params = {.samples = samples, .progress = listener_tell, .user = &to};
    const bool done = listener_finish(
        &to, vkmoe_layer_ablate(handle->layer, batch, &params, rows, count, &error), &error);
    device_leave(handle->device);
    PyObject *list = done ? PyList_New(count) : NULL;
    for (uint32_t i = 0; list && i < count; i++) {
        const vkmoe_ablation *row = &rows[i];
        const vkmoe_switches *s = &row->switches;
        PyObject *seconds = samples ? PyFloat_FromDouble(row->seconds) : Py_NewRef(Py_None);
        list_put(&list, i,
                 Py_BuildValue("(IIII)NdddNI", s->top_k, s->masked, s->devices, s->devices_kept,
                               PyBool_FromLong(!row->no_shared), row->change, row->worst_change,
                               row->experts_kept, seconds, row->timed_tokens));
    }
    return list;
}

PyObject *native_ablate(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch, *tuple, *progress;
    uint32_t devices, samples;
    if (!PyArg_ParseTuple(args, "O&OO!IIO", to_layer, &handle, &batch, &PyTuple_Type, &tuple,
                          &devices, &samples, &progress))
        return NULL;
    call_batch read;
    if (!batch_read(batch, &handle->description, true, &read)) return NULL;
    const uint32_t count = (uint32_t)PyTuple_Size(tuple);
    vkmoe_ablation *rows = calloc((size_t)count + 1, sizeof *rows);
    if (!rows) return PyErr_NoMemory();
    PyObject *result = read_rows(handle, tuple, devices, rows, count)
                           ? ablate(handle, &read.batch, samples, progress, rows, count)
                           : NULL;
    free(rows);
    return result;
}
