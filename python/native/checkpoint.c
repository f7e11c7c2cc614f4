#include "checkpoint.h"

#include "description.h"
#include "layer.h"

#define CHECKPOINT "vkmoe.checkpoint"

static void close_checkpoint(PyObject *capsule) {
    vkmoe_checkpoint_close(PyCapsule_GetPointer(capsule, CHECKPOINT));
}

int to_checkpoint(PyObject *capsule, void *checkpoint) {
    return (*(void **)checkpoint = PyCapsule_GetPointer(capsule, CHECKPOINT)) != NULL;
}

static PyObject *list_layers(const vkmoe_checkpoint *checkpoint) {
    const uint32_t count = vkmoe_checkpoint_get_info(checkpoint)->layers;
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++)
        PyList_SetItem(list, i, PyBool_FromLong(vkmoe_checkpoint_is_moe(checkpoint, i)));
    return list;
}

PyObject *native_open_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    vkmoe_checkpoint_params params = {0};
    if (!PyArg_ParseTuple(args, "y(II)", &path, &params.groups, &params.groups_kept)) return NULL;
    vkmoe_checkpoint *checkpoint;
    vkmoe_error error;
    listener to = listener_start(Py_None);
    if (!listener_finish(&to, vkmoe_checkpoint_open(path, &params, &checkpoint, &error), &error))
        return NULL;
    PyObject *capsule = PyCapsule_New(checkpoint, CHECKPOINT, close_checkpoint);
    if (capsule)
        return Py_BuildValue("NsN", capsule, vkmoe_checkpoint_get_info(checkpoint)->family,
                             list_layers(checkpoint));
    vkmoe_checkpoint_close(checkpoint);
    return NULL;
}

PyObject *native_describe(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_checkpoint *checkpoint;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "O&I", to_checkpoint, &checkpoint, &index)) return NULL;
    vkmoe_description description;
    vkmoe_error error;
    const vkmoe_status status = vkmoe_checkpoint_describe(checkpoint, index, &description, &error);
    return succeeded(status, &error) ? description_to_dict(&description) : NULL;
}

/* For "O&", from a `_Weights` of _native.pyi. */
static int to_weights(PyObject *tuple, void *to) {
    vkmoe_checkpoint *checkpoint;
    uint32_t index;
    PyObject *rules;
    const vkmoe_weights *stored;
    vkmoe_error error;
    if (!PyArg_ParseTuple(tuple, "O&IO", to_checkpoint, &checkpoint, &index, &rules) ||
        !succeeded(vkmoe_checkpoint_get_weights(checkpoint, index, &stored, &error), &error))
        return 0;
    vkmoe_weights *weights = to;
    *weights = *stored;
    return rules == Py_None || description_take_rules(rules, &weights->description);
}

PyObject *native_read_router(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_weights weights;
    const vkmoe_matrix *router = &weights.router;
    Py_buffer values;
    if (!PyArg_ParseTuple(args, "O&O&", to_weights, &weights, to_view, &values) ||
        !view_is_packed("router", &values, (size_t)router->rows * router->columns, sizeof(float)))
        return NULL;
    for (uint32_t row = 0; values.buf && row < router->rows; row++)
        vkmoe_matrix_decode_row(router, row, (float *)values.buf + (size_t)row * router->columns);
    vkmoe_error error;
    /* The file may have changed meanwhile. */
    return succeeded(vkmoe_weights_validate(&weights, &error), &error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_load_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_weights weights;
    PyObject *options;
    if (!PyArg_ParseTuple(args, "O&O", to_weights, &weights, &options)) return NULL;
    return layer_load(&weights, options);
}

PyObject *native_verify(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_weights weights;
    Py_buffer bias;
    PyObject *batch;
    int precision;
    call_batch read;
    vkmoe_error error;
    if (!PyArg_ParseTuple(args, "O&O&Oi", to_weights, &weights, to_view, &bias, &batch,
                          &precision) ||
        !batch_read(batch, &weights.description, true, &read) ||
        !view_is_packed("bias", &bias, weights.description.experts, sizeof(float)) ||
        (bias.obj &&
         !succeeded(vkmoe_weights_with_bias(&weights, bias.buf, &weights, &error), &error)))
        return NULL;
    vkmoe_verdict v;
    listener to = listener_start(Py_None);
    const vkmoe_status status =
        vkmoe_reference_verify_at(&weights, &read.batch, (vkmoe_precision)precision, &v, &error);
    if (!listener_finish(&to, status, &error)) return NULL;
    return Py_BuildValue("NdIII", PyBool_FromLong(v.passed), v.error, v.worst_token, v.misrouted,
                         v.first_misrouted);
}
