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

static PyObject *balance(layer_handle *handle, const held_batch *held,
                         const vkmoe_balance_params *params, vkmoe_balancing asked) {
    vkmoe_description switched;
    vkmoe_balance_params resolved;
    vkmoe_error error;
    if (!succeeded(vkmoe_switches_apply(&held->switches, &handle->description, &switched, &error),
                   &error) ||
        !succeeded(vkmoe_balance_params_resolve(params, &switched, &resolved, &error), &error))
        return NULL;
    if (asked.capacity.per_device && resolved.devices == 1 && !params->devices)
        return raise_argument("the layer has no groups, so a capacity per device needs devices=");
    if (!device_enter(handle->device)) return NULL;
    vkmoe_balance statistics = {0};
    vkmoe_drops drops = {0};
    asked.balance = &statistics, asked.drops = &drops;
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = find_balancer(handle, &resolved, &error);
    if (status == VKMOE_OK)
        status = vkmoe_balancer_run(handle->balancer, &held->batch, &asked, &error);
    return layer_leave(handle, thread, status, &error) ? results_of(&statistics, &drops) : NULL;
}

PyObject *native_balance(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch, *lengths;
    vkmoe_balance_params p = {0};
    vkmoe_balancing asked = {0};
    int per_device;
    if (!PyArg_ParseTuple(args, "O&OO(O&O&)(ffff)(dp)f", to_layer, &handle, &batch, &lengths,
                          to_count, &p.devices, to_count, &p.devices_kept, &p.expert_coefficient,
                          &p.device_coefficient, &p.communication_coefficient,
                          &p.sequence_coefficient, &asked.capacity.factor, &per_device,
                          &asked.rate))
        return NULL;
    asked.capacity.per_device = per_device;
    Py_buffer view;
    if (!views_get(&lengths, &view, 1)) return NULL;
    asked.sequences = (vkmoe_sequences){(uint32_t)(view.len / sizeof(uint32_t)), view.buf};
    held_batch held;
    PyObject *result =
        batch_hold(batch, &handle->description, &held) &&
                view_is_packed("lengths", &view, asked.sequences.count, sizeof(uint32_t))
            ? balance(handle, &held, &p, asked)
            : NULL;
    batch_release(&held);
    views_release(&view, 1);
    return result;
}

static bool control(layer_handle *handle, const held_batch *held, const vkmoe_control *asked) {
    if (!device_enter(handle->device)) return false;
    vkmoe_error error;
    PyThreadState *thread = PyEval_SaveThread();
    vkmoe_status status = find_balancer(handle, NULL, &error);
    if (status == VKMOE_OK)
        status = vkmoe_balancer_control(handle->balancer, &held->batch, asked, &error);
    return layer_leave(handle, thread, status, &error);
}

PyObject *native_control(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    PyObject *batch;
    vkmoe_control asked = {0};
    if (!PyArg_ParseTuple(args, "O&OO&O&O&f", to_layer, &handle, &batch, to_count,
                          &asked.first_step, to_count, &asked.steps, to_count, &asked.step_tokens,
                          &asked.rate))
        return NULL;
    PyObject *result = new_floats(asked.steps, &asked.max_violations);
    if (!result) return NULL;
    held_batch held;
    if (!batch_hold(batch, &handle->description, &held) || !control(handle, &held, &asked))
        Py_CLEAR(result);
    batch_release(&held);
    return result;
}

PyObject *native_copy_bias(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    Py_buffer bias;
    int to_device;
    if (!PyArg_ParseTuple(args, "O&w*p", to_layer, &handle, &bias, &to_device)) return NULL;
    bool copied = view_is_packed("bias", &bias, handle->description.experts, sizeof(float)) &&
                  device_enter(handle->device);
    if (copied) {
        vkmoe_error error;
        PyThreadState *thread = PyEval_SaveThread();
        const vkmoe_status status = to_device
                                        ? vkmoe_layer_set_bias(handle->layer, bias.buf, &error)
                                        : vkmoe_layer_get_bias(handle->layer, bias.buf, &error);
        copied = layer_leave(handle, thread, status, &error);
    }
    views_release(&bias, 1);
    return copied ? Py_NewRef(Py_None) : NULL;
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
    if (!PyArg_ParseTuple(args, "yw*p", &path, &bias, &to_file)) return NULL;
    const uint32_t experts = (uint32_t)(bias.len / sizeof(float));
    bool copied = view_is_packed("bias", &bias, experts, sizeof(float));
    if (copied) {
        vkmoe_error error;
        listener to = listener_start(Py_None);
        const vkmoe_status status = to_file ? save_bias(path, experts, bias.buf, &error)
                                            : vkmoe_bias_read(path, experts, bias.buf, &error);
        copied = listener_finish(&to, status, &error);
    }
    views_release(&bias, 1);
    return copied ? Py_NewRef(Py_None) : NULL;
}
