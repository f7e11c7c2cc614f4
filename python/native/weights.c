/* A layer's weights from arrays, whose shapes give its description. */
#include "description.h"
#include "layer.h"

enum { GATE, UP, DOWN, GATE_BIAS, UP_BIAS, DOWN_BIAS, EXPERT_ARRAYS };
enum {
    ROUTED = 0,
    SHARED = EXPERT_ARRAYS,
    ROUTER = 2 * EXPERT_ARRAYS,
    ROUTER_BIAS,
    SELECTION_BIAS,
    SHARED_GATE,
    HASH_TABLE,
    ARRAY_COUNT
};

static bool read_expert(const Py_buffer *views, uint32_t stacked, uint32_t index,
                        vkmoe_expert *expert) {
    return view_as_matrix("gate", &views[GATE], stacked, index, &expert->gate) &&
           view_as_matrix("up", &views[UP], stacked, index, &expert->up) &&
           view_as_matrix("down", &views[DOWN], stacked, index, &expert->down) &&
           view_as_matrix("gate_bias", &views[GATE_BIAS], stacked, index, &expert->gate_bias) &&
           view_as_matrix("up_bias", &views[UP_BIAS], stacked, index, &expert->up_bias) &&
           view_as_matrix("down_bias", &views[DOWN_BIAS], stacked, index, &expert->down_bias);
}

static vkmoe_expert_description describe_expert(const vkmoe_expert *expert) {
    return (vkmoe_expert_description){.width = expert->gate.rows,
                                      .gate_format = expert->gate.format,
                                      .up_format = expert->up.format,
                                      .down_format = expert->down.format,
                                      .biased = expert->gate_bias.data || expert->up_bias.data ||
                                                expert->down_bias.data};
}

static bool read_hash_table(const Py_buffer *view, vkmoe_weights *weights) {
    if (!view->obj) return true;
    const uint32_t top_k = weights->description.top_k;
    if (view->ndim != 2 || view->shape[0] < 1 ||
        view->shape[0] > (Py_ssize_t)VKMOE_MAX_HASH_ENTRIES || view->shape[1] != (Py_ssize_t)top_k)
        return raise_argument("hash_table must have 1 to %u rows of top_k = %u experts",
                              VKMOE_MAX_HASH_ENTRIES, top_k);
    weights->description.hash_rows = (uint32_t)view->shape[0];
    weights->hash_table = view->buf;
    weights->hash_entry_bytes = sizeof(int32_t);
    return view_is_packed("hash_table", view, (size_t)view->shape[0] * top_k, sizeof(int32_t));
}

static bool read_weights(const Py_buffer *views, vkmoe_expert *experts, vkmoe_weights *weights) {
    vkmoe_description *description = &weights->description;
    for (uint32_t i = 0; i < description->experts; i++)
        if (!read_expert(views + ROUTED, description->experts, i, &experts[i])) return false;
    if (!read_expert(views + SHARED, 0, 0, &weights->shared) ||
        !view_as_matrix("router", &views[ROUTER], 0, 0, &weights->router) ||
        !view_as_matrix("router_bias", &views[ROUTER_BIAS], 0, 0, &weights->router_bias) ||
        !view_as_matrix("selection_bias", &views[SELECTION_BIAS], 0, 0, &weights->selection_bias) ||
        !view_as_matrix("shared_gate", &views[SHARED_GATE], 0, 0, &weights->shared_gate))
        return false;
    weights->experts = experts;
    description->hidden = experts->gate.columns;
    description->routed = describe_expert(experts);
    description->shared = describe_expert(&weights->shared);
    description->router_format = weights->router.format;
    description->router_biased = weights->router_bias.data;
    description->selection_biased = weights->selection_bias.data;
    description->shared_gated = weights->shared_gate.data;
    return read_hash_table(&views[HASH_TABLE], weights);
}

PyObject *native_load_arrays(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *tuple, *rules, *options;
    uint32_t top_k;
    if (!PyArg_ParseTuple(args, "OIOO", &tuple, &top_k, &rules, &options)) return NULL;
    Py_buffer views[ARRAY_COUNT];
    for (Py_ssize_t i = 0; i < ARRAY_COUNT; i++) {
        PyObject *array = PyTuple_GetItem(tuple, i);
        if (!array || !to_view(array, &views[i])) return NULL;
    }
    const Py_ssize_t count = views[ROUTED].ndim ? views[ROUTED].shape[0] : 0;
    if (count < 1 || count > (Py_ssize_t)VKMOE_MAX_EXPERTS)
        return raise_argument("gate holds %zd experts, but must hold 1 to %u", count,
                              VKMOE_MAX_EXPERTS);
    vkmoe_expert *experts = calloc((size_t)count, sizeof *experts);
    if (!experts) return PyErr_NoMemory();
    vkmoe_weights weights = {.description = {.experts = (uint32_t)count, .top_k = top_k}};
    PyObject *layer = read_weights(views, experts, &weights) &&
                              description_take_rules(rules, &weights.description)
                          ? layer_load(&weights, options)
                          : NULL;
    free(experts);
    return layer;
}
