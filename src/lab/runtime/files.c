/* Selection biases and sequence lengths in tensor files. */
#include "checkpoint/containers.h"
#include "lab/reference/rules.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/layer_balance.h>

#define BIAS "selection_bias"
#define INPUT "input"
#define LENGTHS "sequence_lengths"

static vkmoe_status check_bias_arguments(const char *path, uint32_t experts, const float *bias,
                                         vkmoe_error *error) {
    if (path && *path && bias && experts && experts <= VKMOE_MAX_EXPERTS) return VKMOE_OK;
    return VKMOE_REFUSE(error, "a bias file takes a path, an array, and from 1 to %u experts",
                        VKMOE_MAX_EXPERTS);
}

vkmoe_status vkmoe_bias_write(const char *path, uint32_t experts, const float *bias,
                              vkmoe_error *error) {
    VKMOE_TRY(check_bias_arguments(path, experts, bias, error));
    VKMOE_TRY(vkmoe_bias_validate(experts, bias, error));
    if (vkmoe_text_ends_with(path, ".npy"))
        return VKMOE_REFUSE(error, "%s: a bias is saved as safetensors, not as .npy", path);
    enum { TEXT_BYTES = 120 }; /* padded with spaces, so that the data is aligned */
    const uint64_t length = TEXT_BYTES;
    char tensor[TEXT_BYTES], text[TEXT_BYTES + 1];
    snprintf(tensor, sizeof tensor,
             "{\"" BIAS "\":{\"dtype\":\"F32\",\"shape\":[%u],\"data_offsets\":[0,%u]}}", experts,
             4 * experts);
    snprintf(text, sizeof text, "%-*s", TEXT_BYTES, tensor);
    const vkmoe_bytes pieces[] = {{(const uint8_t *)&length, sizeof length},
                                  {(const uint8_t *)text, TEXT_BYTES},
                                  {(const uint8_t *)bias, experts * sizeof *bias}};
    return vkmoe_file_blame(path, vkmoe_file_write(path, pieces, VKMOE_COUNT(pieces), error),
                            error);
}

/* The one array of a .npy gets `name`. */
static vkmoe_status open_file(vkmoe_tensor_file *file, const char *name, vkmoe_error *error) {
    vkmoe_status status = vkmoe_file_map(file->path, &file->mapping, error);
    if (status == VKMOE_OK)
        status = vkmoe_bytes_start_with(file->mapping, VKMOE_NPY_MAGIC)
                     ? vkmoe_npy_read(file, name, error)
                     : vkmoe_safetensors_read(file, error);
    return vkmoe_file_blame(file->path, status, error);
}

static vkmoe_status read_bias(const vkmoe_tensor_file *file, uint32_t experts, float *bias,
                              vkmoe_error *error) {
    const vkmoe_tensor *tensor = vkmoe_tensor_file_find(file, BIAS);
    if (!tensor || file->count != 1)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s: a bias file has one tensor, named " BIAS,
                          file->path);
    const bool wide = tensor->type.element == VKMOE_ELEMENT_F64;
    if (!(wide || vkmoe_tensor_is_float(tensor)) ||
        vkmoe_shape_count(&tensor->shape, tensor->shape.rank) != experts ||
        vkmoe_shape_columns(&tensor->shape) != experts) {
        char expected[64];
        snprintf(expected, sizeof expected, "F32, F16, BF16 or F64 [%u], the layer's experts",
                 experts);
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, expected);
    }
    const vkmoe_matrix row = {
        .data = tensor->data, .format = tensor->type.format, .rows = 1, .columns = experts};
    float values[VKMOE_MAX_EXPERTS];
    if (!wide) vkmoe_matrix_decode_row(&row, 0, values);
    for (size_t i = 0; wide && i < experts; i++) {
        double value;
        memcpy(&value, tensor->data + i * sizeof value, sizeof value);
        values[i] = (float)value;
    }
    if (vkmoe_bias_validate(experts, values, error) != VKMOE_OK)
        return vkmoe_file_blame(file->path, VKMOE_ERROR_FILE, error);
    memcpy(bias, values, experts * sizeof *bias);
    return VKMOE_OK;
}

vkmoe_status vkmoe_bias_read(const char *path, uint32_t experts, float *bias, vkmoe_error *error) {
    VKMOE_TRY(check_bias_arguments(path, experts, bias, error));
    vkmoe_tensor_file file = {.path = (char *)path};
    vkmoe_status status = open_file(&file, BIAS, error);
    if (status == VKMOE_OK) status = read_bias(&file, experts, bias, error);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    vkmoe_tensor_file_close(&file);
    return status;
}

static vkmoe_status make_lengths(const vkmoe_tensor *tensor, uint64_t count,
                                 vkmoe_sequences *sequences, uint32_t **lengths,
                                 vkmoe_error *error) {
    if (count > UINT32_MAX)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "at most 4294967295 sequences");
    sequences->lengths = *lengths = calloc((size_t)count + 1, sizeof **lengths);
    sequences->count = (uint32_t)count;
    return *lengths ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

static vkmoe_status read_lengths(const vkmoe_tensor *tensor, uint32_t tokens,
                                 vkmoe_sequences *sequences, vkmoe_error *error) {
    if (tensor->type.element != VKMOE_ELEMENT_INTEGER || tensor->shape.rank != 1)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "I32 or I64 [sequences]");
    uint32_t *lengths;
    VKMOE_TRY(make_lengths(tensor, tensor->shape.sizes[0], sequences, &lengths, error));
    for (size_t i = 0; i < sequences->count; i++) {
        const int64_t length =
            vkmoe_signed_read(tensor->data + i * tensor->type.bytes, tensor->type.bytes);
        if (length < 0 || length > tokens)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "%s: " LENGTHS "[%zu] is %" PRId64 ", but must be from 0 to %u",
                              tensor->path, i, length, tokens);
        lengths[i] = (uint32_t)length;
    }
    return VKMOE_OK;
}

static vkmoe_status read_sequences(const vkmoe_tensor_file *file, uint32_t tokens,
                                   vkmoe_sequences *sequences, vkmoe_error *error) {
    const vkmoe_tensor *listed = vkmoe_tensor_file_find(file, LENGTHS),
                       *input = vkmoe_tensor_file_find(file, INPUT);
    if (listed) return read_lengths(listed, tokens, sequences, error);
    if (!input || input->shape.rank < 3 || !tokens) return VKMOE_OK;
    const uint32_t along = input->shape.rank - 2;
    if (vkmoe_shape_count(&input->shape, along + 1) != tokens)
        return VKMOE_REFUSE(error, "%s: " INPUT " does not hold %u tokens", file->path, tokens);
    uint32_t *lengths;
    VKMOE_TRY(
        make_lengths(input, vkmoe_shape_count(&input->shape, along), sequences, &lengths, error));
    for (uint32_t i = 0; i < sequences->count; i++) lengths[i] = tokens / sequences->count;
    return VKMOE_OK;
}

vkmoe_status vkmoe_sequences_read(const char *path, uint32_t tokens, vkmoe_sequences *sequences,
                                  vkmoe_error *error) {
    VKMOE_REQUIRE(path, error);
    VKMOE_REQUIRE(sequences, error);
    *sequences = (vkmoe_sequences){0};
    vkmoe_tensor_file file = {.path = (char *)path};
    vkmoe_status status = open_file(&file, INPUT, error);
    if (status == VKMOE_OK) status = read_sequences(&file, tokens, sequences, error);
    if (status == VKMOE_OK && vkmoe_sequences_validate(*sequences, tokens, error) != VKMOE_OK)
        status = vkmoe_file_blame(path, VKMOE_ERROR_FILE, error);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    vkmoe_tensor_file_close(&file);
    if (status != VKMOE_OK) vkmoe_sequences_free(sequences);
    return status;
}

void vkmoe_sequences_free(vkmoe_sequences *sequences) {
    if (!sequences) return;
    free((void *)sequences->lengths);
    *sequences = (vkmoe_sequences){0};
}
