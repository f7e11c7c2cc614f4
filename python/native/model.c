/* Whole models. The package keeps each to one thread at a time, and memory stays safe if not. */
#include "checkpoint.h"
#include "layer.h"

#define MODEL "vkmoe.model"

typedef struct model_handle {
    resident on;
    vkmoe_model *model;
    vkmoe_feed *feeds; /* of the present call: one for each sequence */
    int32_t *next_ids;
} model_handle;

static int to_model(PyObject *capsule, void *handle) {
    return (*(void **)handle = PyCapsule_GetPointer(capsule, MODEL)) != NULL;
}

static void destroy_model(resident *on) {
    const model_handle *handle = (model_handle *)on;
    vkmoe_model_destroy(handle->model);
    free(handle->feeds);
    free(handle->next_ids);
}

static PyObject *adopt(model_handle *handle, const char *warning) {
    const vkmoe_architecture *m = vkmoe_model_get_architecture(handle->model);
    const vkmoe_model_capacity *c = &vkmoe_model_get_sizes(handle->model)->capacity;
    PyObject *capsule = device_adopt(MODEL, &handle->on, sizeof *handle);
    if (!capsule) return NULL;
    return Py_BuildValue("N(III)(III)z", capsule, m->vocabulary, m->hidden, m->trained_context,
                         c->context, c->sequences, c->step_tokens, warning);
}

PyObject *native_load_model(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_checkpoint *checkpoint;
    PyObject *progress;
    model_handle handle = {.on.destroy = destroy_model};
    listener to;
    vkmoe_model_params params = {.progress = listener_tell, .user = &to};
    vkmoe_model_capacity *c = &params.capacity;
    if (!PyArg_ParseTuple(args, "O&O(IIII)O", to_checkpoint, &checkpoint, &handle.on.device,
                          &c->context, &c->sequences, &c->step_tokens, &c->step_outputs, &progress))
        return NULL;
    vkmoe_device *entered = device_enter(handle.on.device);
    if (!entered) return NULL;
    const vkmoe_model_weights *weights;
    vkmoe_error error = {"out of host memory"};
    handle.feeds = calloc(VKMOE_MAX_SEQUENCES, sizeof *handle.feeds);
    handle.next_ids = calloc(VKMOE_MAX_SEQUENCES, sizeof *handle.next_ids);
    to = listener_start(progress);
    vkmoe_status status = VKMOE_ERROR_MEMORY;
    if (handle.feeds && handle.next_ids)
        status = vkmoe_checkpoint_get_model(checkpoint, &weights, &error);
    if (status == VKMOE_OK)
        status = vkmoe_model_load(entered, weights, &params, &handle.model, &error);
    PyObject *result = NULL;
    if (listener_finish(&to, status, &error))
        result = adopt(&handle, vkmoe_device_get_warning(entered));
    else destroy_model(&handle.on);
    device_leave(handle.on.device);
    return result;
}

/* A `_Feed` of _native.pyi. The sequence is cut back to the ids before `first`. */
static bool read_feed(vkmoe_model *model, PyObject *tuple, vkmoe_feed *feed) {
    Py_buffer ids;
    uint32_t first, end, held;
    PyObject *sampling;
    vkmoe_sampling *s = &feed->sampling;
    if (!PyArg_ParseTuple(tuple, "IO&IIO", &feed->sequence, to_view, &ids, &first, &end,
                          &sampling) ||
        !view_is_packed("ids", &ids, (size_t)ids.len / sizeof(int32_t), sizeof(int32_t)))
        return false;
    if (first > end || end > (size_t)ids.len / sizeof(int32_t))
        return raise_argument("a feed lies outside its ids");
    vkmoe_model_get_ids(model, feed->sequence, &held);
    if (held != first && vkmoe_model_keep_prefix(model, feed->sequence, ids.buf, first) != first)
        return raise_argument("sequence %u lacks the ids before its feed", feed->sequence);
    feed->ids = (const int32_t *)ids.buf + first, feed->count = end - first;
    if (sampling == Py_None) return feed->next_id = NULL, true;
    unsigned long long seed;
    if (!PyArg_ParseTuple(sampling, "fIfffIK", &s->temperature, &s->top_k, &s->top_p, &s->min_p,
                          &s->repetition_penalty, &s->repetition_window, &seed))
        return false;
    s->seed = seed;
    return true;
}

/* A `_Results` of _native.pyi. */
static bool read_results(const vkmoe_architecture *m, PyObject *tuple, vkmoe_feed *feed,
                         float **mlp_inputs) {
    Py_buffer logits, probabilities, inputs;
    PyObject *layers;
    if (!PyArg_ParseTuple(tuple, "O&O&O!", to_view, &logits, to_view, &probabilities, &PyTuple_Type,
                          &layers))
        return false;
    feed->logits = logits.len ? logits.buf : NULL, feed->log_probabilities = probabilities.buf;
    feed->logit_rows = (uint32_t)((size_t)logits.len / sizeof(float) / m->vocabulary);
    feed->mlp_inputs = mlp_inputs;
    for (uint32_t i = 0; i < m->layers && i < PyTuple_Size(layers); i++) {
        if (!to_view(PyTuple_GetItem(layers, i), &inputs) ||
            !view_is_packed("inputs", &inputs, (size_t)feed->count * m->hidden, sizeof(float)))
            return false;
        mlp_inputs[i] = inputs.buf;
    }
    return view_is_packed("logits", &logits, (size_t)feed->logit_rows * m->vocabulary,
                          sizeof(float)) &&
           view_is_packed("log_probabilities", &probabilities, feed->count - 1, sizeof(float));
}

static PyObject *feed(const model_handle *handle, PyObject *feeds, PyObject *results) {
    const uint32_t count = (uint32_t)PyTuple_Size(feeds);
    if (!count || count > VKMOE_MAX_SEQUENCES) return raise_argument("there are %u feeds", count);
    for (uint32_t i = 0; i < count; i++) {
        handle->feeds[i] = (vkmoe_feed){.next_id = &handle->next_ids[i]};
        if (!read_feed(handle->model, PyTuple_GetItem(feeds, i), &handle->feeds[i])) return NULL;
    }
    float *mlp_inputs[VKMOE_MAX_LAYERS] = {NULL};
    if (results && !read_results(vkmoe_model_get_architecture(handle->model), results,
                                 handle->feeds, mlp_inputs))
        return NULL;
    vkmoe_error error;
    listener to = listener_start(Py_None);
    if (!listener_finish(&to, vkmoe_model_feed(handle->model, handle->feeds, count, &error),
                         &error))
        return NULL;
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++)
        list_put(&list, i,
                 handle->feeds[i].next_id ? PyLong_FromLong(handle->next_ids[i])
                                          : Py_NewRef(Py_None));
    return list;
}

PyObject *native_feed(PyObject *Py_UNUSED(module), PyObject *args) {
    model_handle *handle;
    PyObject *feeds, *results = NULL;
    if (!PyArg_ParseTuple(args, "O&O!|O", to_model, &handle, &PyTuple_Type, &feeds, &results) ||
        !device_enter(handle->on.device))
        return NULL;
    PyObject *list = feed(handle, feeds, results);
    device_leave(handle->on.device);
    return list;
}

PyObject *native_get_ids(PyObject *Py_UNUSED(module), PyObject *args) {
    model_handle *handle;
    uint32_t sequence, count;
    if (!PyArg_ParseTuple(args, "O&I", to_model, &handle, &sequence) ||
        !device_enter(handle->on.device))
        return NULL;
    const int32_t *ids = vkmoe_model_get_ids(handle->model, sequence, &count);
    PyObject *bytes =
        PyBytes_FromStringAndSize((const char *)ids, (Py_ssize_t)(count * sizeof *ids));
    device_leave(handle->on.device);
    return bytes;
}

PyObject *native_switch_model(PyObject *Py_UNUSED(module), PyObject *args) {
    model_handle *handle;
    PyObject *given;
    vkmoe_switches switches;
    int shared;
    if (!PyArg_ParseTuple(args, "O&Op", to_model, &handle, &given, &shared) ||
        !to_switches(given, &switches) || !device_enter(handle->on.device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status =
        vkmoe_model_switch(handle->model, given == Py_None ? NULL : &switches, !shared, &error);
    return device_finish(handle->on.device, thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_borrow_layer(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    model_handle *handle;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "OI", &capsule, &index) || !to_model(capsule, &handle)) return NULL;
    vkmoe_layer *layer = vkmoe_model_get_layer(handle->model, index);
    if (!layer) return raise_argument("the model has no layer %u", index);
    if (!device_enter(handle->on.device)) return NULL;
    const vkmoe_block *blocks = vkmoe_model_get_architecture(handle->model)->blocks;
    PyObject *result = layer_adopt(handle->on.device, layer, &blocks[index].mlp, capsule, NULL);
    device_leave(handle->on.device);
    return result;
}
