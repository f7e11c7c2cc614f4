/* Selection biases and sequence lengths in tensor files. */
#include "checkpoint/safetensors.h"
#include "checkpoint/store.h"
#include "lab/reference/rules.h"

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
    const vkmoe_record record = {BIAS, "F32", {1, {experts}}, experts * sizeof *bias, bias};
    return vkmoe_file_blame(path, vkmoe_safetensors_write(path, &record, 1, error), error);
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
        vkmoe_shape_columns(&tensor->shape) != experts)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor,
                                 "F32, F16, BF16 or F64 [%u], the layer's experts", experts);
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
    vkmoe_status status = vkmoe_store_open_file(&file, BIAS, error);
    if (status == VKMOE_OK) status = read_bias(&file, experts, bias, error);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    vkmoe_tensor_file_close(&file);
    return status;
}

static vkmoe_status count_sequences(const vkmoe_tensor *tensor, uint32_t rank,
                                    vkmoe_sequences *sequences, vkmoe_error *error) {
    const uint64_t count = vkmoe_shape_count(&tensor->shape, rank);
    sequences->count = (uint32_t)count;
    if (count <= UINT32_MAX) return VKMOE_OK;
    return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "at most 4294967295 sequences");
}

static vkmoe_status read_lengths(const vkmoe_tensor_file *file, uint32_t tokens,
                                 vkmoe_sequences *sequences, uint32_t **lengths,
                                 vkmoe_error *error) {
    const vkmoe_tensor *listed = vkmoe_tensor_file_find(file, LENGTHS),
                       *input = vkmoe_tensor_file_find(file, INPUT);
    if (listed) {
        if (listed->type.element != VKMOE_ELEMENT_INTEGER || listed->shape.rank != 1)
            return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, listed, "I32 or I64 [sequences]");
        VKMOE_TRY(count_sequences(listed, 1, sequences, error));
        return vkmoe_tensor_read_counts(listed, tokens, lengths, error);
    }
    if (!input || input->shape.rank < 3 || !tokens) return VKMOE_OK;
    if (vkmoe_shape_count(&input->shape, input->shape.rank - 1) != tokens)
        return VKMOE_REFUSE(error, "%s: " INPUT " does not hold %u tokens", file->path, tokens);
    VKMOE_TRY(count_sequences(input, input->shape.rank - 2, sequences, error));
    *lengths = calloc(sequences->count, sizeof **lengths);
    if (!*lengths) return VKMOE_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < sequences->count; i++) (*lengths)[i] = tokens / sequences->count;
    return VKMOE_OK;
}

vkmoe_status vkmoe_sequences_read(const char *path, uint32_t tokens, vkmoe_sequences *sequences,
                                  vkmoe_error *error) {
    VKMOE_REQUIRE(path, error);
    VKMOE_REQUIRE(sequences, error);
    *sequences = (vkmoe_sequences){0};
    vkmoe_tensor_file file = {.path = (char *)path};
    vkmoe_status status = vkmoe_store_open_file(&file, INPUT, error);
    uint32_t *lengths = NULL;
    if (status == VKMOE_OK) status = read_lengths(&file, tokens, sequences, &lengths, error);
    sequences->lengths = lengths;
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
