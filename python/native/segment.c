/* Segmentation. It runs without the GIL, and so on a checkpoint that no other call can reach. */
#include "description.h"

/* Taking the GIL from a busy thread costs milliseconds, which is longer than a MiB takes. */
enum { BYTES_BETWEEN_CALLS = 16 << 20 };

typedef struct pacer {
    listener to;
    uint64_t due_bytes;
} pacer;

static bool go_on(void *user, uint64_t done_bytes, uint64_t total_bytes) {
    pacer *pace = user;
    if (done_bytes >= pace->due_bytes || done_bytes == total_bytes) {
        pace->due_bytes = done_bytes + BYTES_BETWEEN_CALLS;
        listener_tell(&pace->to, done_bytes, total_bytes);
    }
    return !pace->to.raised;
}

static PyObject *result_to_dict(const vkmoe_segment_result *r) {
    static const char *const compensations[] = {[VKMOE_COMPENSATION_NONE] = "none",
                                                [VKMOE_COMPENSATION_SCALE] = "scale",
                                                [VKMOE_COMPENSATION_DOWN_WEIGHTS] = "down_weights"};
    PyObject *notes = PyList_New(r->note_count);
    for (uint32_t i = 0; notes && i < r->note_count; i++)
        list_put(&notes, i, PyUnicode_FromFormat("%s", r->notes[i]));
    // clang-format off
    return Py_BuildValue(
        "{sy sN sN sI sK ss sN sN sN}",
        "file", r->file, "before", description_to_dict(&r->before),
        "after", description_to_dict(&r->after), "blocks", r->blocks,
        "tensor_bytes", (unsigned long long)r->tensor_bytes,
        "compensation", compensations[r->compensation],
        "changes_function", PyBool_FromLong(r->changes_function),
        "needs_vkmoe", PyBool_FromLong(r->needs_vkmoe), "notes", notes);
    // clang-format on
}

PyObject *native_segment(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    PyObject *progress;
    pacer pace = {0};
    vkmoe_checkpoint_params opening = {0};
    vkmoe_segment_params params = {.progress = go_on, .user = &pace};
    if (!PyArg_ParseTuple(args, "y(II)yIIO", &path, &opening.groups, &opening.groups_kept,
                          &params.output, &params.factor, &params.shared, &progress))
        return NULL;
    vkmoe_checkpoint *checkpoint = NULL;
    vkmoe_segment_result result = {0};
    vkmoe_error error;
    pace.to = listener_start(progress);
    vkmoe_status status = vkmoe_checkpoint_open(path, &opening, &checkpoint, &error);
    if (status == VKMOE_OK) status = vkmoe_checkpoint_segment(checkpoint, &params, &result, &error);
    vkmoe_checkpoint_close(checkpoint);
    return listener_finish(&pace.to, status, &error) ? result_to_dict(&result) : NULL;
}
