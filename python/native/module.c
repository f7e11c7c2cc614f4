/* The module's table of functions and its constants. _native.pyi gives their types. */
#include "native.h"

// clang-format off
#define NATIVE_FUNCTIONS(X) \
    X(list_devices) X(open_device) X(use_storage) \
    X(open_checkpoint) X(describe) X(read_router) X(verify) X(segment) X(read_keys) \
    X(load_checkpoint) X(load_arrays) X(run) X(get_path) \
    X(balance) X(control) X(copy_bias) X(copy_bias_file) \
    X(list_sweeps) X(suggest_values) X(make_ablation) X(ablate) \
    X(load_model) X(feed) X(get_ids) X(switch_model) X(borrow_layer) \
    X(get_members) X(reset_counters) X(get_seats) X(estimate) \
    X(digest) X(watch_pages) X(are_pages_untouched)
// clang-format on

#define DECLARE(name) PyObject *native_##name(PyObject *module, PyObject *args);
NATIVE_FUNCTIONS(DECLARE)

#define FUNCTION(name) {#name, native_##name, METH_VARARGS, NULL},
static PyMethodDef functions[] = {NATIVE_FUNCTIONS(FUNCTION){0}};

static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                 .m_name = "vkmoe._native",
                                 .m_size = -1,
                                 .m_methods = functions};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes the name. */
PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
#define FAILS_TO_ADD(name) PyModule_AddIntConstant(module, #name, VKMOE_##name)
    if (module &&
        (PyModule_AddStringConstant(module, "VERSION", vkmoe_version()) ||
         FAILS_TO_ADD(FORWARD_RESIDUAL) || FAILS_TO_ADD(FORWARD_NO_SHARED) ||
         FAILS_TO_ADD(FORWARD_GIVEN_ROUTING) || FAILS_TO_ADD(FORWARD_ROUTE_ONLY) ||
         FAILS_TO_ADD(FEATURE_MATRIX) || FAILS_TO_ADD(FEATURE_INT8_DOT) ||
         FAILS_TO_ADD(FEATURE_FLOAT16) || FAILS_TO_ADD(FEATURE_SUBGROUPS) ||
         FAILS_TO_ADD(PRECISION_DEFAULT) || FAILS_TO_ADD(PRECISION_FAST) ||
         FAILS_TO_ADD(MAX_TOP_K) || FAILS_TO_ADD(MAX_DEVICES) || FAILS_TO_ADD(MAX_SEQUENCES)))
        Py_CLEAR(module);
    return module;
}
