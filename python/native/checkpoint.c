/* Checkpoints. Calls on an open one keep the GIL, which so keeps it to one thread; they only read
 * headers, and the views that they return never move. */
#include "native.h"

#define CHECKPOINT "vkmoe.checkpoint"

static void close_checkpoint(PyObject *capsule) {
    vkmoe_checkpoint_close(PyCapsule_GetPointer(capsule, CHECKPOINT));
}

static int to_checkpoint(PyObject *capsule, void *checkpoint) {
    return (*(void **)checkpoint = PyCapsule_GetPointer(capsule, CHECKPOINT)) != NULL;
}

static PyObject *list_layers(const vkmoe_checkpoint *checkpoint) {
    const uint32_t count = vkmoe_checkpoint_get_info(checkpoint)->layers;
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++)
        PyList_SetItem(list, i, PyBool_FromLong(vkmoe_checkpoint_is_moe(checkpoint, i)));
    return list;
}

PyObject *native_open_checkpoint(PyObject *module, PyObject *args) {
    (void)module;
    const char *path;
    vkmoe_checkpoint_params params = {0};
    if (!PyArg_ParseTuple(args, "y(O&O&)", &path, to_count, &params.groups, to_count,
                          &params.groups_kept))
        return NULL;
    vkmoe_checkpoint *checkpoint;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = vkmoe_checkpoint_open(path, &params, &checkpoint, &error);
    PyEval_RestoreThread(thread);
    if (status != VKMOE_OK) return raise_status(status, error.message);
    PyObject *capsule = PyCapsule_New(checkpoint, CHECKPOINT, close_checkpoint);
    if (capsule)
        return Py_BuildValue("NsN", capsule, vkmoe_checkpoint_get_info(checkpoint)->family,
                             list_layers(checkpoint));
    vkmoe_checkpoint_close(checkpoint);
    return NULL;
}

PyObject *native_describe(PyObject *module, PyObject *args) {
    (void)module;
    vkmoe_checkpoint *checkpoint;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "O&O&", to_checkpoint, &checkpoint, to_count, &index)) return NULL;
    vkmoe_description description;
    vkmoe_error error;
    const vkmoe_status status = vkmoe_checkpoint_describe(checkpoint, index, &description, &error);
    return status == VKMOE_OK ? description_to_dict(&description)
                              : raise_status(status, error.message);
}

static const vkmoe_weights *get_weights(vkmoe_checkpoint *checkpoint, uint32_t index) {
    const vkmoe_weights *weights;
    vkmoe_error error;
    const vkmoe_status status = vkmoe_checkpoint_get_weights(checkpoint, index, &weights, &error);
    if (status == VKMOE_OK) return weights;
    raise_status(status, error.message);
    return NULL;
}

PyObject *native_read_router(PyObject *module, PyObject *args) {
    (void)module;
    vkmoe_checkpoint *checkpoint;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "O&O&", to_checkpoint, &checkpoint, to_count, &index)) return NULL;
    const vkmoe_weights *weights = get_weights(checkpoint, index);
    if (!weights) return NULL;
    const vkmoe_matrix *router = &weights->router;
    PyObject *bytes = PyByteArray_FromStringAndSize(
        NULL, (Py_ssize_t)(sizeof(float) * router->rows * router->columns));
    for (uint32_t row = 0; bytes && row < router->rows; row++)
        vkmoe_matrix_decode_row(
            router, row, (float *)PyByteArray_AsString(bytes) + (size_t)row * router->columns);
    return bytes;
}

PyObject *native_load_checkpoint(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *device, *rules, *progress;
    vkmoe_checkpoint *checkpoint;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "OO&O&OO", &device, to_checkpoint, &checkpoint, to_count, &index,
                          &rules, &progress))
        return NULL;
    const vkmoe_weights *stored = get_weights(checkpoint, index);
    if (!stored) return NULL;
    vkmoe_weights weights = *stored;
    if (rules != Py_None && !description_take_rules(rules, &weights.description)) return NULL;
    return layer_load(device, &weights, progress);
}
