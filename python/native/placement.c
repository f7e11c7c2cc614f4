/* Budgets, where weights lie, and what a device's members have done. */
#include "checkpoint.h"
#include "layer.h"

#define FIELD(from, name) #name, (unsigned long long)(from).name

static PyObject *fit_to_dict(vkmoe_fit fit) {
    return Py_BuildValue("{sKsKsKsKsK}", FIELD(fit, fixed_bytes), FIELD(fit, resident_bytes),
                         FIELD(fit, host_bytes), FIELD(fit, resident_experts), FIELD(fit, experts));
}

static PyObject *state_of(const vkmoe_device *member) {
    const vkmoe_room room = vkmoe_device_get_room(member);
    const vkmoe_counters c = vkmoe_device_get_counters(member);
    return Py_BuildValue("N {sKsK} {sKsKsKsKsKsKsKsKsKsKsK}",
                         fit_to_dict(vkmoe_device_get_fit(member)), FIELD(room, device_bytes),
                         FIELD(room, host_bytes), FIELD(c, hits), FIELD(c, misses),
                         FIELD(c, missed_bytes), FIELD(c, promotions), FIELD(c, moved_bytes),
                         FIELD(c, readback_waits), FIELD(c, tokens), FIELD(c, most_members),
                         FIELD(c, sent_bytes), FIELD(c, returned_bytes), FIELD(c, submissions));
}

PyObject *native_get_members(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *device;
    return PyArg_ParseTuple(args, "O", &device) ? device_ask_members(device, state_of) : NULL;
}

PyObject *native_reset_counters(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *device;
    vkmoe_device *entered = PyArg_ParseTuple(args, "O", &device) ? device_enter(device) : NULL;
    if (!entered) return NULL;
    vkmoe_device_reset_counters(entered);
    device_leave(device);
    return Py_NewRef(Py_None);
}

PyObject *native_get_seats(PyObject *Py_UNUSED(module), PyObject *args) {
    layer_handle *handle;
    if (!PyArg_ParseTuple(args, "O&", to_layer, &handle) || !device_enter(handle->on.device))
        return NULL;
    PyObject *list = PyList_New(handle->description.experts);
    for (uint32_t i = 0; list && i < handle->description.experts; i++) {
        const vkmoe_seat seat = vkmoe_layer_get_seat(handle->layer, i);
        list_put(&list, i, Py_BuildValue("Ii", seat.member, (int)seat.resident));
    }
    device_leave(handle->on.device);
    return list;
}

/* `rooms` is an array of [members, 2], in the layout of vkmoe_room. */
PyObject *native_estimate(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_checkpoint *checkpoint;
    Py_buffer indices, rooms;
    vkmoe_memory_params budget;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", to_checkpoint, &checkpoint, to_view, &indices,
                          to_budget, &budget, to_view, &rooms))
        return NULL;
    const uint32_t count = (uint32_t)(indices.len / sizeof(uint32_t)),
                   members = (uint32_t)(rooms.len / sizeof(vkmoe_room));
    if (!view_is_packed("layers", &indices, count, sizeof(uint32_t)) ||
        !view_is_packed("rooms", &rooms, 2 * (size_t)members, sizeof(uint64_t)))
        return NULL;
    vkmoe_description *layers = calloc((size_t)count + 1, sizeof *layers);
    if (!layers) return PyErr_NoMemory();
    vkmoe_error error;
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 0; status == VKMOE_OK && i < count; i++)
        status =
            vkmoe_checkpoint_describe(checkpoint, ((uint32_t *)indices.buf)[i], &layers[i], &error);
    const bool described = status == VKMOE_OK;
    vkmoe_fit fits[VKMOE_MAX_DEVICES];
    if (described)
        status = vkmoe_fit_estimate(layers, count, &budget, rooms.buf, members, fits, &error);
    free(layers);
    const bool refused = described && status == VKMOE_ERROR_MEMORY;
    if (!refused && !succeeded(status, &error)) return NULL;
    PyObject *list = PyList_New(members);
    for (uint32_t i = 0; list && i < members; i++) list_put(&list, i, fit_to_dict(fits[i]));
    return Py_BuildValue("Nz", list, refused ? error.message : NULL);
}
