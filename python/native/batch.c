#include "batch.h"

int to_switches(PyObject *tuple, void *switches) {
    vkmoe_switches *s = switches;
    *s = (vkmoe_switches){.head.type = VKMOE_EXTENSION_SWITCHES};
    return tuple == Py_None ||
           PyArg_ParseTuple(tuple, "IIII", &s->top_k, &s->masked, &s->devices, &s->devices_kept);
}

bool batch_read(PyObject *tuple, const vkmoe_description *layer, bool packed, call_batch *read) {
    *read = (call_batch){0};
    vkmoe_batch *batch = &read->batch;
    PyObject *switches;
    Py_buffer x, output, token_ids, ids, weights;
    if (!PyArg_ParseTuple(tuple, "IOO&O&O&O&O&", &batch->flags, &switches, to_view, &x, to_view,
                          &output, to_view, &token_ids, to_view, &ids, to_view, &weights) ||
        !to_switches(switches, &read->switches) || !view_as_matrix("x", &x, 0, 0, &read->input))
        return false;
    if (switches != Py_None) batch->next = &read->switches.head;
    read->output = output.buf;
    if (packed) batch->input = x.buf, batch->output = output.buf;
    batch->tokens = read->input.rows;
    batch->token_ids = token_ids.buf;
    batch->expert_ids = ids.buf;
    batch->expert_weights = weights.buf;
    const size_t tokens = batch->tokens,
                 slots = tokens * (read->switches.top_k ? read->switches.top_k : layer->top_k);
    return view_is_packed("the output", &output, tokens * layer->hidden,
                          vkmoe_format_describe(read->input.format)->block_bytes) &&
           view_is_packed("token_ids", &token_ids, tokens, sizeof(int32_t)) &&
           view_is_packed("expert_ids", &ids, slots, sizeof(int32_t)) &&
           view_is_packed("expert_weights", &weights, slots, sizeof(float)) &&
           (!packed || view_is_packed("x", &x, tokens * layer->hidden, sizeof(float)));
}
