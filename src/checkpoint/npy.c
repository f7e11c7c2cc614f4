#include "checkpoint/npy.h"

#include <stdlib.h>
#include <string.h>

enum { VERSION_AT = 6, LENGTH_AT = 8, MAX_HEADER_BYTES = 4096 };

static const vkmoe_tensor_type types[] = {
    {"<f2", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_F16},
    {"<f4", VKMOE_ELEMENT_WEIGHTS, .format = VKMOE_FORMAT_F32},
    {"<f8", VKMOE_ELEMENT_F64, .bytes = 8},
    {"<i4", VKMOE_ELEMENT_INTEGER, .bytes = 4},
    {"<i8", VKMOE_ELEMENT_INTEGER, .bytes = 8},
};

/* Copies the header without its padding and spaces, and with one kind of quote. */
static bool compact(vkmoe_bytes header, char text[MAX_HEADER_BYTES]) {
    size_t length = 0;
    for (size_t i = 0; i < header.size; i++) {
        if (header.data[i] <= ' ') continue;
        if (length == MAX_HEADER_BYTES - 1) return false;
        text[length++] = (char)(header.data[i] == '"' ? '\'' : header.data[i]);
    }
    text[length] = 0;
    return true;
}

static const char *after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : NULL;
}

static bool read_shape(const char *at, vkmoe_shape *shape) {
    while (at && *at >= '0' && *at <= '9' && shape->rank < VKMOE_MAX_RANK) {
        char *end;
        shape->sizes[shape->rank++] = strtoull(at, &end, 10);
        at = end + (*end == 'L'); /* Python 2 marked long integers */
        at += *at == ',';
    }
    return at && *at == ')';
}

static vkmoe_status read_header(vkmoe_bytes header, vkmoe_tensor *tensor, vkmoe_error *error) {
    char text[MAX_HEADER_BYTES];
    if (!compact(header, text) || !read_shape(after(text, "'shape':("), &tensor->shape))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "the .npy header needs a shape of at most %d sizes, within %d bytes",
                          VKMOE_MAX_RANK, MAX_HEADER_BYTES);
    tensor->column_major = after(text, "'fortran_order':True") != NULL;
    const char *type = after(text, "'descr':");
    if (!type || !(tensor->column_major || after(text, "'fortran_order':False")))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "the .npy header lacks descr or fortran_order");
    const size_t length = strcspn(type, ",}");
    const bool integers = !strcmp(tensor->name, VKMOE_TOKEN_IDS);
    for (size_t i = 0; i < VKMOE_COUNT(types); i++) {
        if (length != 5 || strncmp(type + 1, types[i].name, 3) != 0 ||
            integers != (types[i].element == VKMOE_ELEMENT_INTEGER))
            continue;
        tensor->type = types[i];
        return VKMOE_OK;
    }
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "the array's type is %.*s, but must be little-endian %s; convert it with "
                      "astype(\"<%c4\")",
                      (int)(length < 40 ? length : 40), type,
                      integers ? "int32 or int64" : "float16, float32 or float64",
                      integers ? 'i' : 'f');
}

vkmoe_status vkmoe_npy_read(vkmoe_tensor_file *file, const char *name, vkmoe_error *error) {
    const vkmoe_bytes all = file->mapping;
    const unsigned version = all.size > VERSION_AT ? all.data[VERSION_AT] : 1;
    if (version < 1 || version > 3)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "the .npy version is %u; vkmoe reads 1 to 3", version);
    const size_t start = LENGTH_AT + (version == 1 ? 2 : 4);
    const uint64_t length =
        all.size < start ? 0 : vkmoe_unsigned_read(all.data + LENGTH_AT, start - LENGTH_AT);
    if (start + length > all.size)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "the file is truncated inside its .npy header");
    const vkmoe_bytes header = {all.data + start, (size_t)length};
    const vkmoe_bytes data = {header.data + header.size, all.size - start - header.size};

    vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_tensor_file_reserve(file, 1, error));
    VKMOE_TRY(vkmoe_tensor_file_add(file, (vkmoe_bytes){(const uint8_t *)name, strlen(name)},
                                    &tensor, error));
    VKMOE_TRY(read_header(header, tensor, error));
    const uint64_t bytes = vkmoe_tensor_bytes(tensor);
    if (bytes < data.size)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%zu bytes follow the array; a .npy file must hold just one",
                          data.size - (size_t)bytes);
    return vkmoe_tensor_place(tensor, data, 0, bytes, error);
}

vkmoe_status vkmoe_npy_write(const char *path, const float *values, uint32_t rows, uint32_t columns,
                             vkmoe_error *error) {
    enum { TEXT_AT = LENGTH_AT + 2, DATA_AT = 128 }; /* spaces after the text align the data */
    char header[DATA_AT] = VKMOE_NPY_MAGIC "\x01";
    header[LENGTH_AT] = DATA_AT - TEXT_AT;
    const int end =
        TEXT_AT + snprintf(header + TEXT_AT, DATA_AT - TEXT_AT,
                           "{'descr': '<f4', 'fortran_order': False, 'shape': (%u, %u), }", rows,
                           columns);
    memset(header + end, ' ', DATA_AT - end);
    header[DATA_AT - 1] = '\n';
    const vkmoe_bytes pieces[] = {{(const uint8_t *)header, DATA_AT},
                                  {(const uint8_t *)values, sizeof *values * rows * columns}};
    return vkmoe_file_write(path, pieces, VKMOE_COUNT(pieces), error);
}
