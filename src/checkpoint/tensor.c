#include "checkpoint/tensor.h"

#include "model/formats.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

uint64_t vkmoe_unsigned_read(const uint8_t *data, size_t bytes) {
    uint64_t value = 0;
    while (bytes--) value = value << 8 | data[bytes];
    return value;
}

int64_t vkmoe_signed_read(const uint8_t *data, size_t bytes) {
    const uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    return (int64_t)((vkmoe_unsigned_read(data, bytes) ^ sign) - sign);
}

uint64_t vkmoe_shape_count(const vkmoe_shape *shape, uint32_t rank) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < rank; i++) count = vkmoe_size_multiply(count, shape->sizes[i]);
    return count;
}

uint64_t vkmoe_shape_columns(const vkmoe_shape *shape) {
    return shape->rank ? shape->sizes[shape->rank - 1] : 1;
}

const char *vkmoe_shape_show(const vkmoe_shape *shape, vkmoe_shape_text *text) {
    char sizes[sizeof text->text - 2] = "";
    for (uint32_t i = 0; i < shape->rank; i++) {
        char size[21];
        snprintf(size, sizeof size, "%" PRIu64, shape->sizes[i]);
        vkmoe_list_append(sizes, sizeof sizes, size);
    }
    snprintf(text->text, sizeof text->text, "[%s]", sizes);
    return text->text;
}

bool vkmoe_tensor_is_float(const vkmoe_tensor *tensor) {
    return tensor->type.element == VKMOE_ELEMENT_WEIGHTS &&
           vkmoe_format_is_plain(tensor->type.format);
}

uint32_t vkmoe_tensor_unit_bytes(const vkmoe_tensor *tensor) {
    if (tensor->type.element != VKMOE_ELEMENT_WEIGHTS) return tensor->type.bytes;
    return vkmoe_format_describe(tensor->type.format)->block_bytes;
}

uint64_t vkmoe_tensor_bytes(const vkmoe_tensor *tensor) {
    uint64_t units = vkmoe_shape_count(&tensor->shape, tensor->shape.rank);
    if (tensor->type.element == VKMOE_ELEMENT_WEIGHTS && units != UINT64_MAX)
        units /= vkmoe_format_describe(tensor->type.format)->block_weights;
    return vkmoe_size_multiply(units, vkmoe_tensor_unit_bytes(tensor));
}

vkmoe_status vkmoe_tensor_place(vkmoe_tensor *tensor, vkmoe_bytes data, uint64_t offset,
                                uint64_t bytes, vkmoe_error *error) {
    if (offset > data.size || bytes > data.size - offset)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the file is truncated: tensor %.200s needs %" PRIu64
                          " bytes from byte %" PRIu64
                          " of the data, which has %zu; download or write it again",
                          tensor->name, bytes, offset, data.size);
    tensor->data = data.data + offset;
    tensor->bytes = (size_t)bytes;
    return VKMOE_OK;
}

void vkmoe_tensor_explain(vkmoe_error *error, const vkmoe_tensor *tensor, const char *format, ...) {
    char expected[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expected, sizeof expected, format, arguments);
    va_end(arguments);
    vkmoe_error_write(error, "%s: tensor %s is %s %s, but must be %s", tensor->path, tensor->name,
                      tensor->type.name, vkmoe_shape_show(&tensor->shape, &(vkmoe_shape_text){""}),
                      expected);
}

vkmoe_status vkmoe_tensor_read_counts(const vkmoe_tensor *tensor, uint32_t most, uint32_t **counts,
                                      vkmoe_error *error) {
    const size_t unit = tensor->type.bytes, length = tensor->bytes / unit;
    *counts = calloc(length + 1, sizeof **counts);
    if (!*counts) return VKMOE_FAIL_MEMORY(error);
    for (size_t i = 0; i < length; i++) {
        const int64_t count = vkmoe_signed_read(tensor->data + i * unit, unit);
        if (count < 0 || count > most)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "%s: %s[%zu] is %" PRId64 ", but must be from 0 to %u", tensor->path,
                              tensor->name, i, count, most);
        (*counts)[i] = (uint32_t)count;
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_tensor_file_reserve(vkmoe_tensor_file *file, size_t count, vkmoe_error *error) {
    file->tensors = calloc(count + 1, sizeof *file->tensors);
    return file->tensors ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

vkmoe_status vkmoe_tensor_file_add(vkmoe_tensor_file *file, vkmoe_bytes name, vkmoe_tensor **tensor,
                                   vkmoe_error *error) {
    if (name.size > VKMOE_MAX_NAME_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "a tensor's name has %zu bytes; the limit is %d",
                          name.size, VKMOE_MAX_NAME_BYTES);
    char *copy = calloc(name.size + 1, 1);
    if (!copy) return VKMOE_FAIL_MEMORY(error);
    memcpy(copy, name.data, name.size);
    *tensor = &file->tensors[file->count++];
    **tensor = (vkmoe_tensor){.name = copy, .path = file->path};
    return VKMOE_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const vkmoe_tensor *)a)->name, ((const vkmoe_tensor *)b)->name);
}

static int compare_places(const void *left, const void *right) {
    const vkmoe_tensor *a = left, *b = right;
    return a->data == b->data ? compare_names(a, b) : a->data < b->data ? -1 : 1;
}

/* Tensors that shared their bytes would let a small file stand for a model of any size. */
vkmoe_status vkmoe_tensor_file_finish(vkmoe_tensor_file *file, bool ends_are_guessed,
                                      vkmoe_error *error) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
    vkmoe_tensor *before = NULL;
    for (vkmoe_tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        if (!tensor->bytes) continue;
        const size_t room = before ? (size_t)(tensor->data - before->data) : 0;
        if (room && ends_are_guessed && before->type.element == VKMOE_ELEMENT_OTHER)
            before->bytes = room;
        if (before && before->bytes > room)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "the file is damaged: tensors %.200s and %.200s overlap",
                              before->name, tensor->name);
        before = tensor;
    }
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_names);
    return VKMOE_OK;
}

const vkmoe_tensor *vkmoe_tensor_file_find(const vkmoe_tensor_file *file, const char *name) {
    const vkmoe_tensor key = {.name = (char *)name};
    return bsearch(&key, file->tensors, file->count, sizeof key, compare_names);
}

void vkmoe_tensor_file_close(vkmoe_tensor_file *file) {
    for (size_t i = 0; i < file->count; i++) free(file->tensors[i].name);
    free(file->tensors);
    vkmoe_platform_unmap(file->mapping);
    *file = (vkmoe_tensor_file){.path = file->path};
}
