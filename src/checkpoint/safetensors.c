#include "checkpoint/safetensors.h"

#include "util/json.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define METADATA "__metadata__"

enum { LENGTH_BYTES = 8 };

static const vkmoe_tensor_type types[] = {
    {"F32", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_F32},
    {"F16", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_F16},
    {"BF16", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_BF16},
    {"F8_E4M3", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_FP8},
    {"F8_E8M0", VKMOE_ELEMENT_E8M0, .bytes = 1},
    {"U8", VKMOE_ELEMENT_BYTE, .bytes = 1},
    {"I8", VKMOE_ELEMENT_BYTE, .bytes = 1},
    {"I32", VKMOE_ELEMENT_INTEGER, .bytes = 4},
    {"I64", VKMOE_ELEMENT_INTEGER, .bytes = 8},
    {"F64", VKMOE_ELEMENT_F64, .bytes = 8},
};

static bool read_type(json_object *value, vkmoe_tensor_type *type) {
    if (!json_object_is_type(value, json_type_string)) return false;
    snprintf(type->name, sizeof type->name, "%s", json_object_get_string(value));
    for (size_t i = 0; i < VKMOE_COUNT(types); i++)
        if (strcmp(types[i].name, type->name) == 0) *type = types[i];
    return true;
}

static bool read_sizes(const json_object *list, vkmoe_shape *shape) {
    if (!json_object_is_type(list, json_type_array) || vkmoe_json_length(list) > VKMOE_MAX_RANK)
        return false;
    shape->rank = (uint32_t)vkmoe_json_length(list);
    for (uint32_t i = 0; i < shape->rank; i++)
        if (!vkmoe_json_to_count(json_object_array_get_idx(list, i), &shape->sizes[i]))
            return false;
    return true;
}

static vkmoe_status read_record(json_object *record, vkmoe_bytes data, vkmoe_tensor *tensor,
                                vkmoe_error *error) {
    vkmoe_shape offsets = {0};
    if (!read_type(vkmoe_json_member(record, "dtype"), &tensor->type) ||
        !read_sizes(vkmoe_json_member(record, "shape"), &tensor->shape) ||
        !read_sizes(vkmoe_json_member(record, "data_offsets"), &offsets) || offsets.rank != 2 ||
        offsets.sizes[0] > offsets.sizes[1])
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "tensor %.200s is %.200s, but needs a dtype, a shape of at most %d sizes "
                          "and two ascending data_offsets",
                          tensor->name, vkmoe_json_show(record), VKMOE_MAX_RANK);
    const uint64_t bytes = offsets.sizes[1] - offsets.sizes[0];
    if (tensor->type.element != VKMOE_ELEMENT_OTHER && bytes != vkmoe_tensor_bytes(tensor))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the data_offsets of tensor %.200s span %" PRIu64
                          " bytes, but its dtype and shape need %" PRIu64,
                          tensor->name, bytes, vkmoe_tensor_bytes(tensor));
    return vkmoe_tensor_place(tensor, data, offsets.sizes[0], bytes, error);
}

static vkmoe_status read_header(json_object *header, vkmoe_bytes data, vkmoe_tensor_file *file,
                                vkmoe_error *error) {
    VKMOE_TRY(vkmoe_tensor_file_reserve(file, (size_t)json_object_object_length(header), error));
    json_object_iter member;
    json_object_object_foreachC(header, member) {
        if (strcmp(member.key, METADATA) == 0) continue;
        const vkmoe_bytes name = {(const uint8_t *)member.key, strlen(member.key)};
        vkmoe_tensor *tensor;
        VKMOE_TRY(vkmoe_tensor_file_add(file, name, &tensor, error));
        VKMOE_TRY(read_record(member.val, data, tensor, error));
    }
    return vkmoe_tensor_file_finish(file, false, error);
}

static vkmoe_status parse(vkmoe_bytes all, json_object **header, vkmoe_bytes *data,
                          vkmoe_error *error) {
    const bool has_json = all.size > LENGTH_BYTES && all.data[LENGTH_BYTES] == '{';
    if (!has_json && vkmoe_bytes_start_with(all, "PK\x03\x04"))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "it is a zip archive, as PyTorch's files and .npz are; save it again as "
                          "safetensors");
    if (!has_json)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "it is not a safetensors file: no JSON header starts at byte 8");
    const uint64_t length = vkmoe_unsigned_read(all.data, LENGTH_BYTES);
    const size_t rest = all.size - LENGTH_BYTES;
    if (length > rest)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the file is truncated: its header needs %" PRIu64
                          " bytes, and it has %zu; download or write it again",
                          length, rest);
    const vkmoe_bytes text = {all.data + LENGTH_BYTES, (size_t)length};
    *data = (vkmoe_bytes){text.data + text.size, rest - text.size};
    return vkmoe_json_parse(text, header, error);
}

vkmoe_status vkmoe_safetensors_read(vkmoe_tensor_file *file, vkmoe_error *error) {
    json_object *header;
    vkmoe_bytes data;
    VKMOE_TRY(parse(file->mapping, &header, &data, error));
    const vkmoe_status status = read_header(header, data, file, error);
    json_object_put(header);
    return status;
}

static bool set_sizes(json_object *member, const char *key, vkmoe_shape sizes) {
    json_object *list = vkmoe_json_set(member, key, json_object_new_array_ext((int)sizes.rank + 1));
    for (uint32_t i = 0; list && i < sizes.rank; i++) {
        json_object *number = json_object_new_uint64(sizes.sizes[i]);
        if (number && json_object_array_add(list, number) == 0) continue;
        json_object_put(number);
        return false;
    }
    return list;
}

/* Returns the JSON, which `header` owns, or NULL if memory ran out. */
static const char *print_header(json_object *header, json_object *metadata,
                                const vkmoe_record *records, size_t count) {
    if (!header || (metadata && !vkmoe_json_set(header, METADATA, json_object_get(metadata))))
        return NULL;
    uint64_t offset = 0;
    for (const vkmoe_record *record = records; record < records + count; record++) {
        json_object *member = vkmoe_json_set(header, record->name, json_object_new_object());
        if (!vkmoe_json_set(member, "dtype", json_object_new_string(record->type)) ||
            !set_sizes(member, "shape", record->shape) ||
            !set_sizes(member, "data_offsets", (vkmoe_shape){2, {offset, offset + record->bytes}}))
            return NULL;
        offset += record->bytes;
    }
    return vkmoe_json_print(header, 0);
}

vkmoe_status vkmoe_safetensors_make_header(const vkmoe_record *records, size_t count,
                                           const vkmoe_bytes *original, vkmoe_bytes *header,
                                           vkmoe_error *error) {
    json_object *old = NULL;
    if (original) VKMOE_TRY(parse(*original, &old, &(vkmoe_bytes){0}, error));
    json_object *object = json_object_new_object();
    const char *text = print_header(object, vkmoe_json_member(old, METADATA), records, count);
    /* Spaces after the JSON align the data. Those before it make room for its length. */
    const uint64_t length = text ? (strlen(text) + 7) / 8 * 8 : 0;
    char *whole = text ? vkmoe_text_print("%*s%-*s", LENGTH_BYTES, "", (int)length, text) : NULL;
    json_object_put(object);
    json_object_put(old);
    if (!whole) return VKMOE_FAIL_MEMORY(error);
    memcpy(whole, &length, LENGTH_BYTES);
    *header = (vkmoe_bytes){(const uint8_t *)whole, LENGTH_BYTES + (size_t)length};
    return VKMOE_OK;
}

vkmoe_status vkmoe_safetensors_write(const char *path, const vkmoe_record *records, size_t count,
                                     vkmoe_error *error) {
    vkmoe_bytes pieces[4];
    assert(count < VKMOE_COUNT(pieces));
    VKMOE_TRY(vkmoe_safetensors_make_header(records, count, NULL, &pieces[0], error));
    for (size_t i = 0; i < count; i++)
        pieces[1 + i] = (vkmoe_bytes){records[i].data, (size_t)records[i].bytes};
    const vkmoe_status status = vkmoe_file_write(path, pieces, 1 + count, error);
    free((void *)pieces[0].data);
    return status;
}
