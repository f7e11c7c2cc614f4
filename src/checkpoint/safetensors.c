/* A safetensors file is the u64 length of a JSON header, the header, and the data. */
#include "checkpoint/containers.h"
#include "util/json.h"

#include <inttypes.h>
#include <string.h>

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
        if (strcmp(member.key, "__metadata__") == 0) continue;
        const vkmoe_bytes name = {(const uint8_t *)member.key, strlen(member.key)};
        vkmoe_tensor *tensor;
        VKMOE_TRY(vkmoe_tensor_file_add(file, name, &tensor, error));
        VKMOE_TRY(read_record(member.val, data, tensor, error));
    }
    return vkmoe_tensor_file_finish(file, false, error);
}

vkmoe_status vkmoe_safetensors_read(vkmoe_tensor_file *file, vkmoe_error *error) {
    const vkmoe_bytes all = file->mapping;
    if (vkmoe_bytes_start_with(all, "PK\x03\x04") && (all.size <= 8 || all.data[8] != '{'))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "it is a zip archive, as PyTorch's files and .npz are; save it again as "
                          "safetensors");
    if (all.size <= 8 || all.data[8] != '{')
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "it is not a safetensors file: no JSON header starts at byte 8");
    const uint64_t length = vkmoe_unsigned_read(all.data, 8);
    if (length > all.size - 8)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the file is truncated: its header needs %" PRIu64
                          " bytes, and it has %zu; download or write it again",
                          length, all.size - 8);
    const vkmoe_bytes text = {all.data + 8, (size_t)length};
    const vkmoe_bytes data = {text.data + text.size, all.size - 8 - text.size};
    json_object *header;
    VKMOE_TRY(vkmoe_json_parse(text, &header, error));
    const vkmoe_status status = read_header(header, data, file, error);
    json_object_put(header);
    return status;
}
