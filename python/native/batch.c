#include "batch.h"

enum { INPUT, OUTPUT, TOKEN_IDS, EXPERT_IDS, EXPERT_WEIGHTS };

static bool read_switches(PyObject *tuple, held_batch *held) {
    if (tuple == Py_None) return true;
    vkmoe_switches *s = &held->switches;
    s->head.type = VKMOE_EXTENSION_SWITCHES;
    held->batch.next = &s->head;
    return PyArg_ParseTuple(tuple, "O&O&O&O&", to_count, &s->top_k, to_count, &s->masked, to_count,
                            &s->devices, to_count, &s->devices_kept);
}

bool batch_hold_view(PyObject *tuple, const vkmoe_description *layer, held_batch *held) {
    *held = (held_batch){0};
    vkmoe_batch *batch = &held->batch;
    const Py_buffer *views = held->views;
    PyObject *switches, *arrays[BATCH_ARRAYS];
    if (!PyArg_ParseTuple(tuple, "IOOOOOO", &batch->flags, &switches, &arrays[INPUT],
                          &arrays[OUTPUT], &arrays[TOKEN_IDS], &arrays[EXPERT_IDS],
                          &arrays[EXPERT_WEIGHTS]) ||
        !read_switches(switches, held) || !views_get(arrays, held->views, BATCH_ARRAYS) ||
        !view_as_matrix("x", &views[INPUT], 0, 0, &held->input))
        return false;
    held->output = views[OUTPUT].buf;
    batch->tokens = held->input.rows;
    batch->token_ids = views[TOKEN_IDS].buf;
    batch->expert_ids = views[EXPERT_IDS].buf;
    batch->expert_weights = views[EXPERT_WEIGHTS].buf;
    const size_t tokens = batch->tokens,
                 slots = tokens * (held->switches.top_k ? held->switches.top_k : layer->top_k);
    return view_is_packed("the output", &views[OUTPUT], tokens * layer->hidden,
                          vkmoe_format_describe(held->input.format)->block_bytes) &&
           view_is_packed("token_ids", &views[TOKEN_IDS], tokens, sizeof(int32_t)) &&
           view_is_packed("expert_ids", &views[EXPERT_IDS], slots, sizeof(int32_t)) &&
           view_is_packed("expert_weights", &views[EXPERT_WEIGHTS], slots, sizeof(float));
}

bool batch_hold(PyObject *tuple, const vkmoe_description *layer, held_batch *held) {
    if (!batch_hold_view(tuple, layer, held)) return false;
    held->batch.input = held->input.data;
    held->batch.output = held->output;
    return view_is_packed("x", &held->views[INPUT], (size_t)held->batch.tokens * layer->hidden,
                          sizeof(float));
}

void batch_release(held_batch *held) { views_release(held->views, BATCH_ARRAYS); }
