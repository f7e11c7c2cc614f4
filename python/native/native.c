#include "native.h"

PyObject *raise_status(vkmoe_status status, const char *message) {
    static const char *const names[] = {[VKMOE_ERROR_ARGUMENT] = "ArgumentError",
                                        [VKMOE_ERROR_FILE] = "FileError",
                                        [VKMOE_ERROR_UNSUPPORTED] = "UnsupportedError",
                                        [VKMOE_ERROR_MEMORY] = "OutOfMemoryError",
                                        [VKMOE_ERROR_DEVICE] = "DeviceError"};
    PyObject *errors = PyImport_ImportModule("vkmoe._errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, names[status]) : NULL;
    if (type) PyErr_Format(type, "%s", message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *raise_argument(const char *format, ...) {
    vkmoe_error error;
    va_list values;
    va_start(values, format);
    vsnprintf(error.message, sizeof error.message, format, values);
    va_end(values);
    return raise_status(VKMOE_ERROR_ARGUMENT, error.message);
}

bool succeeded(vkmoe_status status, const vkmoe_error *error) {
    return status == VKMOE_OK || raise_status(status, error->message);
}

void list_put(PyObject **list, Py_ssize_t index, PyObject *item) {
    if (!item || PyList_SetItem(*list, index, item)) Py_CLEAR(*list);
}

int to_budget(PyObject *text, void *budget) {
    *(vkmoe_memory_params *)budget = (vkmoe_memory_params){.head.type = VKMOE_EXTENSION_MEMORY};
    const char *chars;
    vkmoe_error error;
    return PyArg_Parse(text, "z", &chars) &&
           (!chars || succeeded(vkmoe_memory_parse(chars, budget, &error), &error));
}

/* A numpy array has nothing to release, so its buffer is valid for as long as it lives. */
int to_view(PyObject *array, void *to) {
    Py_buffer *view = to;
    *view = (Py_buffer){0};
    if (array == Py_None) return 1;
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)) return 0;
    if (view->obj != array || PyType_GetSlot(Py_TYPE(array), Py_bf_releasebuffer)) {
        PyBuffer_Release(view);
        return raise_argument("an array must be a plain numpy array") != NULL;
    }
    Py_DECREF(array);
    return 1;
}

static bool read_format(const Py_buffer *view, vkmoe_format *format) {
    /* numpy marks an unaligned array with '='. */
    const char *code = view->format + strspn(view->format, "=<");
    *format = *code == 'e' ? VKMOE_FORMAT_F16 : *code == 'H' ? VKMOE_FORMAT_BF16 : VKMOE_FORMAT_F32;
    return strlen(code) == 1 && strchr("feH", *code);
}

bool view_as_matrix(const char *name, const Py_buffer *view, uint32_t stacked, uint32_t index,
                    vkmoe_matrix *matrix) {
    *matrix = (vkmoe_matrix){0};
    if (!view->obj) return true;
    const int row = stacked != 0, column = row + 1;
    if (view->ndim != column + 1 || !read_format(view, &matrix->format))
        return raise_argument("%s must have %d dimensions of f32, f16 or bf16", name, column + 1);
    if (stacked && view->shape[0] != (Py_ssize_t)stacked)
        return raise_argument("%s holds %zd experts, but must hold %u", name, view->shape[0],
                              stacked);
    size_t strides[2] = {0, 0};
    for (int i = row; i <= column; i++) {
        if ((size_t)view->shape[i] > UINT32_MAX)
            return raise_argument("%s has a dimension of %zd, but the limit is %u", name,
                                  view->shape[i], UINT32_MAX);
        if (view->shape[i] < 2 || !view->len) continue;
        if (view->strides[i] < 1) return raise_argument("%s must have positive strides", name);
        strides[i - row] = (size_t)view->strides[i];
    }
    matrix->data = (const char *)view->buf + (Py_ssize_t)index * view->strides[0];
    matrix->rows = (uint32_t)view->shape[row], matrix->columns = (uint32_t)view->shape[column];
    matrix->row_stride_bytes = strides[0];
    matrix->column_stride_bytes = strides[1] == (size_t)view->itemsize ? 0 : strides[1];
    return true;
}

bool view_is_packed(const char *name, const Py_buffer *view, size_t count, size_t value_bytes) {
    if (!view->obj ||
        ((size_t)view->len == count * value_bytes && (size_t)view->itemsize == value_bytes &&
         PyBuffer_IsContiguous(view, 'C') && (uintptr_t)view->buf % value_bytes == 0))
        return true;
    return raise_argument("%s must be %zu packed values of %zu bytes", name, count, value_bytes);
}

listener listener_start(PyObject *callable) {
    return (listener){callable, PyEval_SaveThread(), false};
}

void listener_tell(void *user, uint64_t done, uint64_t total) {
    listener *to = user;
    if (to->raised) return;
    PyEval_RestoreThread(to->thread);
    to->raised = PyErr_CheckSignals() != 0;
    if (!to->raised && to->callable != Py_None) {
        PyObject *result = PyObject_CallFunction(to->callable, "KK", (unsigned long long)done,
                                                 (unsigned long long)total);
        to->raised = !result;
        Py_XDECREF(result);
    }
    to->thread = PyEval_SaveThread();
}

bool listener_finish(listener *to, vkmoe_status status, const vkmoe_error *error) {
    PyEval_RestoreThread(to->thread);
    return !to->raised && succeeded(status, error);
}
