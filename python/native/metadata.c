/* The keys of a GGUF. */
#include "native.h"

enum { MAX_VALUES = 1 << 22 };

typedef struct reading {
    const char *path;
    PyObject *wanted; /* a list to fill for each key's name */
    PyObject *list;   /* borrowed: that of the key being read */
} reading;

static bool find_list(reading *at, const vkmoe_key_value *value) {
    PyObject *name = PyBytes_FromStringAndSize(value->key, (Py_ssize_t)value->key_bytes);
    at->list = name ? PyDict_GetItemWithError(at->wanted, name) : NULL;
    Py_XDECREF(name);
    if (!at->list || value->count <= MAX_VALUES) return at->list != NULL;
    vkmoe_error error;
    snprintf(error.message, sizeof error.message, "%s: key %.*s has %llu values; the limit is %d",
             at->path, (int)value->key_bytes, value->key, (unsigned long long)value->count,
             MAX_VALUES);
    return succeeded(VKMOE_ERROR_FILE, &error);
}

static bool append(void *user, const vkmoe_key_value *value) {
    reading *at = user;
    if (PyErr_Occurred() || (!value->index && !find_list(at, value))) return false;
    PyObject *item =
        value->text ? PyUnicode_DecodeUTF8(value->text, (Py_ssize_t)value->text_bytes, "replace")
                    : PyFloat_FromDouble(value->number);
    const bool appended = item && !PyList_Append(at->list, item);
    Py_XDECREF(item);
    return appended;
}

PyObject *native_read_keys(PyObject *Py_UNUSED(module), PyObject *args) {
    reading at = {0};
    if (!PyArg_ParseTuple(args, "yO!", &at.path, &PyDict_Type, &at.wanted)) return NULL;
    vkmoe_error error;
    const vkmoe_status status = vkmoe_gguf_visit_keys(at.path, append, &at, &error);
    if (PyErr_Occurred() || !succeeded(status, &error)) return NULL;
    Py_RETURN_NONE;
}
