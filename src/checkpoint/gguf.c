#include "checkpoint/gguf.h"

#include "model/formats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEYS = 100000, MAX_TENSORS = 1000000, MAX_RANK = 4, DEFAULT_ALIGNMENT = 32 };
enum { MAX_ALIGNMENT = 2 << 20 }; /* a huge page. Segmenting writes that much padding */
enum { SMALLEST_KEY_BYTES = 13, SMALLEST_TENSOR_BYTES = 24 };

enum { U8, I8, U16, I16, U32, I32, F32, BOOLEAN, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };

/* For a string, the bytes of its length. */
static const uint8_t value_bytes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};

/* The integers by ggml's type id, and the other types that vkmoe names but may not decode. */
static const vkmoe_tensor_type tensor_types[] = {
    [16] = {.name = "IQ2_XXS"},
    [17] = {.name = "IQ2_XS"},
    [18] = {.name = "IQ3_XXS"},
    [19] = {.name = "IQ1_S"},
    [21] = {.name = "IQ3_S"},
    [22] = {.name = "IQ2_S"},
    [26] = {"I32", VKMOE_ELEMENT_INTEGER, .bytes = 4},
    [27] = {"I64", VKMOE_ELEMENT_INTEGER, .bytes = 8},
    [29] = {.name = "IQ1_M"},
    [34] = {.name = "TQ1_0"},
    [35] = {.name = "TQ2_0"},
    [40] = {.name = "NVFP4"},
};

/* After the first failure, such as reading past the end, it yields nothing. */
typedef struct cursor {
    vkmoe_bytes rest;
    vkmoe_error *error;
    vkmoe_status status;
} cursor;

static void require_bytes(cursor *at, uint64_t bytes) {
    if (bytes > at->rest.size)
        VKMOE_KEEP_FAIL(at, VKMOE_ERROR_FILE,
                        "the file is truncated or damaged: its GGUF header runs past its end; "
                        "download it again");
}

static vkmoe_bytes take(cursor *at, uint64_t bytes) {
    require_bytes(at, bytes);
    const vkmoe_bytes taken = {at->rest.data, at->status == VKMOE_OK ? (size_t)bytes : 0};
    at->rest = (vkmoe_bytes){taken.data + taken.size, at->rest.size - taken.size};
    return taken;
}

static uint64_t take_number(cursor *at, size_t bytes) {
    const vkmoe_bytes taken = take(at, bytes);
    return vkmoe_unsigned_read(taken.data, taken.size);
}

static vkmoe_bytes take_string(cursor *at) { return take(at, take_number(at, 8)); }

static vkmoe_status check_count(cursor *at, uint64_t count, uint64_t bytes_each, int limit,
                                const char *what) {
    if (count > (uint64_t)limit)
        VKMOE_KEEP_FAIL(at, VKMOE_ERROR_FILE, "the header claims %" PRIu64 " %s; the limit is %d",
                        count, what, limit);
    require_bytes(at, count * bytes_each);
    return at->status;
}

vkmoe_status vkmoe_gguf_fail_key(const vkmoe_gguf_key *key, const char *expected,
                                 vkmoe_error *error) {
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "key %.*s must be %s",
                      (int)(key->name.size < 200 ? key->name.size : 200),
                      (const char *)key->name.data, expected);
}

static vkmoe_status read_key(cursor *at, vkmoe_gguf_key *key) {
    key->name = take_string(at);
    key->type = (uint32_t)take_number(at, 4);
    key->count = 1;
    if (key->type == ARRAY) {
        key->type = (uint32_t)take_number(at, 4);
        key->count = take_number(at, 8);
    }
    if (key->type >= VALUE_TYPES || key->type == ARRAY)
        return vkmoe_gguf_fail_key(key, "a number, a string or a flat array of them", at->error);
    const uint8_t *start = at->rest.data;
    const uint64_t least_bytes = vkmoe_size_multiply(key->count, value_bytes[key->type]);
    require_bytes(at, least_bytes);
    if (key->type != STRING) take(at, least_bytes);
    for (uint64_t i = 0; key->type == STRING && i < key->count && at->status == VKMOE_OK; i++)
        take_string(at);
    key->values = (vkmoe_bytes){start, (size_t)(at->rest.data - start)};
    return at->status;
}

static vkmoe_tensor_type tensor_type(uint32_t id) {
    vkmoe_tensor_type type = {.element = VKMOE_ELEMENT_OTHER};
    if (id < VKMOE_COUNT(tensor_types) && tensor_types[id].name[0]) type = tensor_types[id];
    else snprintf(type.name, sizeof type.name, "type %" PRIu32, id);
    for (vkmoe_format format = 0; format < VKMOE_FORMAT_COUNT; format++) {
        const vkmoe_format_row *row = vkmoe_format_row_of(format);
        if ((int64_t)row->gguf_type != (int64_t)id) continue;
        type = (vkmoe_tensor_type){.element = VKMOE_ELEMENT_WEIGHTS, .format = format};
        snprintf(type.name, sizeof type.name, "%s", row->upper_name);
    }
    type.gguf_id = id;
    return type;
}

static vkmoe_status read_record(cursor *at, vkmoe_tensor_file *file, uint64_t *offset,
                                vkmoe_error *error) {
    vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_tensor_file_add(file, take_string(at), &tensor, error));
    const uint32_t rank = (uint32_t)take_number(at, 4);
    if (rank > MAX_RANK)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "tensor %.200s has %u dimensions; the limit is %d", tensor->name, rank,
                          MAX_RANK);
    tensor->shape.rank = rank;
    for (uint32_t i = rank; i--;) tensor->shape.sizes[i] = take_number(at, 8);
    tensor->type = tensor_type((uint32_t)take_number(at, 4));
    *offset = take_number(at, 8);
    VKMOE_TRY(at->status);

    const uint64_t columns = vkmoe_shape_columns(&tensor->shape);
    const uint32_t block = vkmoe_format_describe(tensor->type.format)->block_weights;
    if (columns % block)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "tensor %.200s has rows of %" PRIu64 ", but %s needs a multiple of %u",
                          tensor->name, columns, tensor->type.name, block);
    return VKMOE_OK;
}

/* A tensor of an unknown type may take all the rest. */
static uint64_t stored_bytes(const vkmoe_tensor *tensor, uint64_t offset, uint64_t data_bytes) {
    if (tensor->type.element != VKMOE_ELEMENT_OTHER || offset > data_bytes ||
        !vkmoe_shape_count(&tensor->shape, tensor->shape.rank))
        return vkmoe_tensor_bytes(tensor);
    return data_bytes - offset;
}

static vkmoe_status read_tensors(cursor *at, size_t count, uint32_t alignment, uint64_t *offsets,
                                 vkmoe_tensor_file *file, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_tensor_file_reserve(file, count, error));
    for (size_t i = 0; i < count; i++) VKMOE_TRY(read_record(at, file, &offsets[i], error));
    const size_t header_bytes = file->mapping.size - at->rest.size;
    /* A part without tensors need not be padded. */
    if (count) take(at, (alignment - header_bytes % alignment) % alignment);
    VKMOE_TRY(at->status);
    for (size_t i = 0; i < count; i++) {
        vkmoe_tensor *tensor = &file->tensors[i];
        if (offsets[i] % alignment)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "tensor %.200s starts at %" PRIu64 ", off the alignment of %u",
                              tensor->name, offsets[i], alignment);
        const uint64_t bytes = stored_bytes(tensor, offsets[i], at->rest.size);
        VKMOE_TRY(vkmoe_tensor_place(tensor, at->rest, offsets[i], bytes, error));
    }
    return vkmoe_tensor_file_finish(file, true, error);
}

vkmoe_status vkmoe_gguf_read(vkmoe_tensor_file *file, vkmoe_gguf_keys *keys, vkmoe_error *error) {
    if (!vkmoe_bytes_start_with(file->mapping, VKMOE_GGUF_MAGIC))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "it is not a GGUF file: it does not start with \"GGUF\"");
    cursor at = {file->mapping, error, VKMOE_OK};
    take(&at, strlen(VKMOE_GGUF_MAGIC));
    const uint32_t version = (uint32_t)take_number(&at, 4);
    if (version != 2 && version != 3)
        VKMOE_KEEP_FAIL(&at, VKMOE_ERROR_UNSUPPORTED,
                        "its GGUF version is %u; vkmoe reads little-endian versions 2 and 3",
                        version);
    const uint64_t count = take_number(&at, 8), key_count = take_number(&at, 8);
    VKMOE_TRY(check_count(&at, key_count, SMALLEST_KEY_BYTES, MAX_KEYS, "keys"));
    keys->items = calloc((size_t)key_count + 1, sizeof *keys->items);
    if (!keys->items) return VKMOE_FAIL_MEMORY(error);
    while (keys->count < key_count) VKMOE_TRY(read_key(&at, &keys->items[keys->count++]));

    keys->scope = "general", keys->error = error;
    const uint32_t alignment = vkmoe_gguf_read_count(keys, "alignment", DEFAULT_ALIGNMENT);
    VKMOE_TRY(keys->status);
    if (!alignment || alignment > MAX_ALIGNMENT)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "general.alignment is %u, but must be from 1 to %d", alignment,
                          MAX_ALIGNMENT);
    keys->alignment = alignment;

    VKMOE_TRY(check_count(&at, count, SMALLEST_TENSOR_BYTES, MAX_TENSORS, "tensors"));
    uint64_t *offsets = calloc((size_t)count + 1, sizeof *offsets);
    if (!offsets) return VKMOE_FAIL_MEMORY(error);
    const vkmoe_status status = read_tensors(&at, (size_t)count, alignment, offsets, file, error);
    free(offsets);
    return status;
}

const vkmoe_gguf_key *vkmoe_gguf_find(const vkmoe_gguf_keys *keys, const char *name) {
    char wanted[128];
    const size_t length = (size_t)snprintf(wanted, sizeof wanted, "%s.%s", keys->scope, name);
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i].name.size == length &&
            vkmoe_bytes_start_with(keys->items[i].name, wanted))
            return &keys->items[i];
    return NULL;
}

static double number_at(uint32_t type, const uint8_t *data) {
    float narrow;
    double wide;
    switch (type) {
    case F32: memcpy(&narrow, data, sizeof narrow); return narrow;
    case F64: memcpy(&wide, data, sizeof wide); return wide;
    case I8:
    case I16:
    case I32:
    case I64: return (double)vkmoe_signed_read(data, value_bytes[type]);
    default: return (double)vkmoe_unsigned_read(data, value_bytes[type]);
    }
}

void vkmoe_gguf_visit(const vkmoe_gguf_key *key, vkmoe_key_visitor *visit, void *user) {
    cursor at = {.rest = key->values};
    vkmoe_key_value value = {(const char *)key->name.data, key->name.size, .count = key->count};
    for (; value.index < key->count; value.index++) {
        if (key->type == STRING) {
            const vkmoe_bytes text = take_string(&at);
            value.text = (const char *)text.data, value.text_bytes = text.size;
        } else {
            value.number = number_at(key->type, take(&at, value_bytes[key->type]).data);
        }
        if (!visit(user, &value)) return;
    }
}

double vkmoe_gguf_read_real(vkmoe_gguf_keys *keys, const vkmoe_gguf_key *key, uint32_t index,
                            uint32_t count, double otherwise) {
    if (!key) return otherwise;
    const size_t offset = key->count == 1 ? 0 : (size_t)index * value_bytes[key->type];
    if (key->type != STRING && (key->count == 1 || (count != 1 && key->count >= count)))
        return number_at(key->type, key->values.data + offset);
    const char *expected = count == 1 ? "one number" : "one number, or one for each layer";
    VKMOE_KEEP(keys, vkmoe_gguf_fail_key(key, expected, keys->error));
    return otherwise;
}

uint32_t vkmoe_gguf_read_count(vkmoe_gguf_keys *keys, const char *name, uint32_t otherwise) {
    const vkmoe_gguf_key *key = vkmoe_gguf_find(keys, name);
    const double real = vkmoe_gguf_read_real(keys, key, 0, 1, otherwise);
    if (!key || (real >= 0 && real <= UINT32_MAX && real == floor(real))) return (uint32_t)real;
    VKMOE_KEEP(keys, vkmoe_gguf_fail_key(key, "a whole number from 0 to 4294967295", keys->error));
    return otherwise;
}

uint32_t vkmoe_gguf_require(vkmoe_gguf_keys *keys, const char *name) {
    if (!vkmoe_gguf_find(keys, name))
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "key %s.%s is missing", keys->scope, name);
    return vkmoe_gguf_read_count(keys, name, 0);
}

void vkmoe_gguf_read_text(vkmoe_gguf_keys *keys, const char *name, char *text, size_t capacity) {
    const vkmoe_gguf_key *key = vkmoe_gguf_find(keys, name);
    if (key && key->type == STRING && key->count == 1) {
        const vkmoe_bytes string = take_string(&(cursor){.rest = key->values});
        const size_t length = string.size < capacity ? string.size : capacity - 1;
        memcpy(text, string.data, length);
        text[length] = 0;
    } else if (key) {
        VKMOE_KEEP(keys, vkmoe_gguf_fail_key(key, "a string", keys->error));
    }
}
