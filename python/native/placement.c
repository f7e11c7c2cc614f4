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
    if (!PyArg_ParseTuple(args, "O&", to_layer, &handle) || !device_enter(handle->device))
        return NULL;
    PyObject *list = PyList_New(handle->description.experts);
    for (uint32_t i = 0; list && i < handle->description.experts; i++) {
        const vkmoe_seat seat = vkmoe_layer_get_seat(handle->layer, i);
        list_put(&list, i, Py_BuildValue("Ii", seat.member, (int)seat.resident));
    }
    device_leave(handle->device);
    return list;
}

static bool describe_layers(vkmoe_checkpoint *checkpoint, PyObject *indices,
                            vkmoe_description *layers, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index;
        vkmoe_error error;
        if (!to_count(PyTuple_GetItem(indices, i), &index) ||
            !succeeded(vkmoe_checkpoint_describe(checkpoint, index, &layers[i], &error), &error))
            return false;
    }
    return true;
}

static PyObject *estimate(const vkmoe_description *layers, uint32_t count,
                          const vkmoe_memory_params *budget, PyObject *tuple) {
    const Py_ssize_t members = PyTuple_Size(tuple);
    if (members > (Py_ssize_t)VKMOE_MAX_DEVICES)
        return raise_argument("there are %zd devices, but the limit is %u", members,
                              VKMOE_MAX_DEVICES);
    vkmoe_room rooms[VKMOE_MAX_DEVICES];
    for (Py_ssize_t i = 0; i < members; i++) {
        unsigned long long device_bytes, host_bytes;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "KK", &device_bytes, &host_bytes))
            return NULL;
        rooms[i] = (vkmoe_room){device_bytes, host_bytes};
    }
    vkmoe_fit fits[VKMOE_MAX_DEVICES];
    vkmoe_error error;
    const vkmoe_status status =
        vkmoe_fit_estimate(layers, count, budget, rooms, (uint32_t)members, fits, &error);
    if (status != VKMOE_ERROR_MEMORY && !succeeded(status, &error)) return NULL;
    PyObject *list = PyList_New(members);
    for (Py_ssize_t i = 0; list && i < members; i++) list_put(&list, i, fit_to_dict(fits[i]));
    return Py_BuildValue("Nz", list, status == VKMOE_OK ? NULL : error.message);
}

PyObject *native_estimate(PyObject *Py_UNUSED(module), PyObject *args) {
    vkmoe_checkpoint *checkpoint;
    PyObject *indices, *rooms;
    vkmoe_memory_params budget;
    if (!PyArg_ParseTuple(args, "O&O!O&O!", to_checkpoint, &checkpoint, &PyTuple_Type, &indices,
                          to_budget, &budget, &PyTuple_Type, &rooms))
        return NULL;
    const uint32_t count = (uint32_t)PyTuple_Size(indices);
    vkmoe_description *layers = calloc((size_t)count + 1, sizeof *layers);
    if (!layers) return PyErr_NoMemory();
    PyObject *result = describe_layers(checkpoint, indices, layers, count)
                           ? estimate(layers, count, &budget, rooms)
                           : NULL;
    free(layers);
    return result;
}
