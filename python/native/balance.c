/* A layer's statistics, its bias and the controller. */
#include "layer.h"
#include "util/file.h"

static bool are_same(const vkmoe_balance_params *a, const vkmoe_balance_params *b) {
    return a->devices == b->devices && a->devices_kept == b->devices_kept &&
           a->expert_coefficient == b->expert_coefficient &&
           a->device_coefficient == b->device_coefficient &&
           a->communication_coefficient == b->communication_coefficient &&
           a->sequence_coefficient == b->sequence_coefficient;
}

/* A layer keeps its last balancer, since a new one builds pipelines. NULL `params` take any. */
static vkmoe_status find_balancer(layer_handle *handle, const vkmoe_balance_params *params,
                                  vkmoe_error *error) {
    if (handle->balancer && (!params || are_same(params, &handle->balancer_params)))
        return VKMOE_OK;
    vkmoe_balancer_destroy(handle->balancer);
    handle->balancer_params = params ? *params : (vkmoe_balance_params){0};
    return vkmoe_balancer_create(handle->layer, params, &handle->balancer, error);
}

static PyObject *counts_of(const uint32_t *counts, uint32_t count) {
    return PyBytes_FromStringAndSize((const char *)counts, (Py_ssize_t)(count * sizeof *counts));
}

static PyObject *results_of(const vkmoe_balance *b, const vkmoe_drops *drops) {
    // clang-format off
    return Py_BuildValue(
        "{sI sI sI sI sI sI sI sI sf sf sf sf sf sf sf sN sN sN} {sI sI sN}",
        "devices", b->devices, "devices_kept", b->devices_kept, "tokens", b->tokens,
        "skipped_tokens", b->skipped_tokens, "sequences", b->sequences, "pairs", b->pairs,
        "unused_experts", b->unused_experts, "most_devices_reached", b->most_devices_reached,
        "mean_devices_reached", b->mean_devices_reached, "max_violation", b->max_violation,
        "device_max_violation", b->device_max_violation, "expert_loss", b->expert_loss,
        "device_loss", b->device_loss, "communication_loss", b->communication_loss,
        "sequence_loss", b->sequence_loss, "expert_loads", counts_of(b->expert_loads, b->experts),
        "device_loads", counts_of(b->device_loads, b->devices),
        "device_tokens", counts_of(b->device_tokens, b->devices),
        "capacity", drops->capacity, "dropped_pairs", drops->dropped_pairs,
        "dropped_by_holder", counts_of(drops->dropped_by_holder, drops->holders));
    // clang-format on
}

static bool resolve_params(const vkmoe_description *layer, const vkmoe_switches *switches,
                           bool per_device, vkmoe_balance_params *params) {
    const vkmoe_balance_params given = *params;
    vkmoe_description switched;
    vkmoe_error error;
    if (!succeeded(vkmoe_switches_apply(switches, layer, &switched, &error), &error) ||
        !succeeded(vkmoe_balance_params_resolve(&given, &switched, params, &error), &error))
        return false;
    if (!per_device || params->devices > 1 || given.devices) return true;
    return raise_argument("the layer has no groups, so a capacity per device needs devices=");
}

PyObject *native_balance(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch;
    Py_buffer lengths;
    vkmoe_balance_params p = {0};
    vkmoe_balance statistics = {0};
    vkmoe_drops drops = {0};
    vkmoe_balancing asked = {.balance = &statistics, .drops = &drops};
    int per_device;
    if (!PyArg_ParseTuple(args, "O&OO&(II)(ffff)(dp)f", to_layer, &handle, &batch, to_view,
                          &lengths, &p.devices, &p.devices_kept, &p.expert_coefficient,
                          &p.device_coefficient, &p.communication_coefficient,
                          &p.sequence_coefficient, &asked.capacity.factor, &per_device,
                          &asked.rate))
        return NULL;
    asked.capacity.per_device = per_device;
    asked.sequences = (vkmoe_sequences){(uint32_t)(lengths.len / sizeof(uint32_t)), lengths.buf};
    call_batch read;
    if (!batch_read(batch, &handle->description, true, &read) ||
        !view_is_packed("lengths", &lengths, asked.sequences.count, sizeof(uint32_t)) ||
        !resolve_params(&handle->description, &read.switches, per_device, &p) ||
        !device_enter(handle->on.device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = find_balancer(handle, &p, &error);
    if (status == VKMOE_OK)
        status = vkmoe_balancer_run(handle->balancer, &read.batch, &asked, &error);
    return device_finish(handle->on.device, thread, status, &error)
               ? results_of(&statistics, &drops)
               : NULL;
}

PyObject *native_control(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch;
    Py_buffer violations;
    vkmoe_control asked = {0};
    call_batch read;
    if (!PyArg_ParseTuple(args, "O&OIO&If", to_layer, &handle, &batch, &asked.first_step, to_view,
                          &violations, &asked.step_tokens, &asked.rate))
        return NULL;
    asked.steps = (uint32_t)(violations.len / sizeof(float));
    asked.max_violations = violations.buf;
    if (!view_is_packed("violations", &violations, asked.steps, sizeof(float)) ||
        !batch_read(batch, &handle->description, true, &read) || !device_enter(handle->on.device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = find_balancer(handle, NULL, &error);
    if (status == VKMOE_OK)
        status = vkmoe_balancer_control(handle->balancer, &read.batch, &asked, &error);
    return device_finish(handle->on.device, thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_copy_bias(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    Py_buffer bias;
    int to_device;
    if (!PyArg_ParseTuple(args, "O&O&p", to_layer, &handle, to_view, &bias, &to_device) ||
        !view_is_packed("bias", &bias, handle->description.experts, sizeof(float)) ||
        !device_enter(handle->on.device))
        return NULL;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const vkmoe_status status = to_device ? vkmoe_layer_set_bias(handle->layer, bias.buf, &error)
                                          : vkmoe_layer_get_bias(handle->layer, bias.buf, &error);
    return device_finish(handle->on.device, thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

static const char *judge_bias(const vkmoe_file_start *file, const void *experts) {
    float bias[VKMOE_MAX_EXPERTS];
    const vkmoe_status read = vkmoe_bias_read(file->path, *(const uint32_t *)experts, bias, NULL);
    return read == VKMOE_OK || !file->size ? NULL : "not a bias of this layer";
}

static vkmoe_status save_bias(const char *path, uint32_t experts, const float *bias,
                              vkmoe_error *error) {
    const vkmoe_file_guard guard = {.writer = "save_bias", .judge = judge_bias, .user = &experts};
    VKMOE_TRY(vkmoe_file_may_replace(path, &guard, error));
    return vkmoe_bias_write(path, experts, bias, error);
}

PyObject *native_copy_bias_file(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    Py_buffer bias;
    int to_file;
    if (!PyArg_ParseTuple(args, "yO&p", &path, to_view, &bias, &to_file)) return NULL;
    const uint32_t experts = (uint32_t)(bias.len / sizeof(float));
    if (!view_is_packed("bias", &bias, experts, sizeof(float))) return NULL;
    vkmoe_error error;
    listener to = listener_start(Py_None);
    const vkmoe_status status = to_file ? save_bias(path, experts, bias.buf, &error)
                                        : vkmoe_bias_read(path, experts, bias.buf, &error);
    return listener_finish(&to, status, &error) ? Py_NewRef(Py_None) : NULL;
}
