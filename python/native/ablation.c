/* The ablation sweeps. A row is a set of switches, and whether the shared expert stays. */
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

PyObject *native_make_ablation(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    uint32_t sweep, value, devices;
    vkmoe_ablation row;
    const vkmoe_switches *s = &row.switches;
    vkmoe_error error;
    if (!PyArg_ParseTuple(args, "O&III", to_layer, &handle, &sweep, &value, &devices) ||
        !succeeded(vkmoe_ablation_make(&handle->description, (vkmoe_sweep)sweep, value, devices,
                                       &row, &error),
                   &error))
        return NULL;
    return Py_BuildValue("(IIII)N", s->top_k, s->masked, s->devices, s->devices_kept,
                         PyBool_FromLong(!row.no_shared));
}

static bool read_rows(PyObject *tuple, vkmoe_ablation *rows, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        int shared;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "O&p", to_switches, &rows[i].switches,
                              &shared))
            return false;
        rows[i].no_shared = !shared;
    }
    return true;
}

static PyObject *ablate(const layer_handle *handle, const vkmoe_batch *batch, uint32_t samples,
                        PyObject *progress, vkmoe_ablation *rows, uint32_t count) {
    if (!device_enter(handle->on.device)) return NULL;
    vkmoe_error error;
    listener to = listener_start(progress);
    const vkmoe_ablate_params params = {.samples = samples, .progress = listener_tell, .user = &to};
    const bool done = listener_finish(
        &to, vkmoe_layer_ablate(handle->layer, batch, &params, rows, count, &error), &error);
    device_leave(handle->on.device);
    PyObject *list = done ? PyList_New(count) : NULL;
    for (uint32_t i = 0; list && i < count; i++) {
        const vkmoe_ablation *row = &rows[i];
        PyObject *seconds = samples ? PyFloat_FromDouble(row->seconds) : Py_NewRef(Py_None);
        list_put(&list, i,
                 Py_BuildValue("dddNI", row->change, row->worst_change, row->experts_kept, seconds,
                               row->timed_tokens));
    }
    return list;
}

PyObject *native_ablate(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch, *tuple, *progress;
    uint32_t samples;
    if (!PyArg_ParseTuple(args, "O&OO!IO", to_layer, &handle, &batch, &PyTuple_Type, &tuple,
                          &samples, &progress))
        return NULL;
    call_batch read;
    if (!batch_read(batch, &handle->description, true, &read)) return NULL;
    const uint32_t count = (uint32_t)PyTuple_Size(tuple);
    vkmoe_ablation *rows = calloc((size_t)count + 1, sizeof *rows);
    if (!rows) return PyErr_NoMemory();
    PyObject *result = read_rows(tuple, rows, count)
                           ? ablate(handle, &read.batch, samples, progress, rows, count)
                           : NULL;
    free(rows);
    return result;
}
