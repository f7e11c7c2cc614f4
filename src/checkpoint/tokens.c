/* Reading a batch of tokens from a tensor file, and writing results to one. */
#include "checkpoint/npy.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/store.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/architecture.h>
#include <vkmoe/tokens.h>

#define INPUT "input"

/* Where a token starts, in elements. Column-major order reverses the leading dimensions too. */
static size_t first_element(const vkmoe_tensor *tensor, uint64_t token) {
    const vkmoe_shape *shape = &tensor->shape;
    if (!tensor->column_major) return (size_t)(token * vkmoe_shape_columns(shape));
    uint64_t element = 0;
    for (uint32_t i = shape->rank - 1; i--; token /= shape->sizes[i])
        element = element * shape->sizes[i] + token % shape->sizes[i];
    return (size_t)element;
}

static vkmoe_status narrow_row(const vkmoe_matrix *row, uint32_t token, float *values,
                               vkmoe_error *error) {
    for (uint32_t i = 0; i < row->columns; i++) {
        double value;
        memcpy(&value, (const uint8_t *)row->data + i * row->column_stride_bytes, sizeof value);
        if (isfinite(value) && fabs(value) > FLT_MAX)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "token %u holds %g, which is beyond float32's limit of %g", token,
                              value, FLT_MAX);
        values[i] = (float)value;
    }
    return VKMOE_OK;
}

static vkmoe_status convert_input(const vkmoe_tensor *tensor, uint32_t tokens, uint32_t hidden,
                                  float *values, vkmoe_error *error) {
    const size_t unit = vkmoe_tensor_unit_bytes(tensor);
    for (uint32_t token = 0; token < tokens; token++, values += hidden) {
        const vkmoe_matrix row = {.data = tensor->data + first_element(tensor, token) * unit,
                                  .format = tensor->type.format,
                                  .rows = 1,
                                  .columns = hidden,
                                  .column_stride_bytes =
                                      unit * (tensor->column_major ? tokens : 1)};
        if (vkmoe_tensor_is_float(tensor)) vkmoe_matrix_decode_row(&row, 0, values);
        else VKMOE_TRY(narrow_row(&row, token, values, error));
    }
    return VKMOE_OK;
}

static vkmoe_status fail_no_input(const vkmoe_tensor_file *file, vkmoe_error *error) {
    char names[256] = "";
    for (size_t i = 0; i < file->count; i++)
        vkmoe_list_append(names, sizeof names, file->tensors[i].name);
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                      "%s: the tokens must be in a tensor named " INPUT "; the file has %s",
                      file->path, file->count ? names : "no tensors");
}

static vkmoe_status read_input(const vkmoe_tensor_file *file, uint32_t hidden, vkmoe_batch *batch,
                               vkmoe_error *error) {
    const vkmoe_tensor *tensor = vkmoe_tensor_file_find(file, INPUT);
    if (!tensor) return fail_no_input(file, error);
    if (!vkmoe_tensor_is_float(tensor) && tensor->type.element != VKMOE_ELEMENT_F64)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "F32, F16, BF16 or F64");
    const vkmoe_shape *shape = &tensor->shape;
    if (!shape->rank || vkmoe_shape_columns(shape) != hidden)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor,
                                 "[tokens, %u], the layer's hidden size", hidden);
    const uint64_t tokens = vkmoe_shape_count(shape, shape->rank - 1);
    if (tokens > UINT32_MAX)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "at most 4294967295 tokens");
    batch->tokens = (uint32_t)tokens;
    float *values = calloc(tokens ? (size_t)tokens : 1, hidden * sizeof *values);
    if (!values) return VKMOE_FAIL_MEMORY(error);
    batch->input = values;
    return vkmoe_file_blame(file->path, convert_input(tensor, batch->tokens, hidden, values, error),
                            error);
}

static vkmoe_status read_token_ids(const vkmoe_tensor_file *file, uint32_t hash_rows,
                                   vkmoe_batch *batch, vkmoe_error *error) {
    const vkmoe_tensor *tensor = vkmoe_tensor_file_find(file, VKMOE_TOKEN_IDS);
    if (!tensor)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: this layer routes by token id, so it needs a safetensors file with "
                          "a tensor " VKMOE_TOKEN_IDS " beside " INPUT,
                          file->path);
    if (tensor->type.element != VKMOE_ELEMENT_INTEGER ||
        vkmoe_shape_count(&tensor->shape, tensor->shape.rank) != batch->tokens)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "I32 or I64 [%u], one id a token",
                                 batch->tokens);
    uint32_t *ids;
    const vkmoe_status status = vkmoe_tensor_read_counts(tensor, hash_rows - 1, &ids, error);
    batch->token_ids = (const int32_t *)ids;
    return status;
}

vkmoe_status vkmoe_tokens_read(const char *path, const vkmoe_description *description,
                               vkmoe_batch *batch, vkmoe_error *error) {
    VKMOE_REQUIRE(path, error);
    VKMOE_REQUIRE(batch, error);
    VKMOE_TRY(vkmoe_description_validate(description, error));
    vkmoe_tensor_file file = {.path = (char *)path};
    vkmoe_status status = vkmoe_store_open_file(&file, INPUT, error);
    if (status == VKMOE_OK) status = read_input(&file, description->hidden, batch, error);
    if (status == VKMOE_OK && description->hash_rows)
        status = read_token_ids(&file, description->hash_rows, batch, error);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    vkmoe_tensor_file_close(&file);
    if (status != VKMOE_OK) vkmoe_tokens_free(batch);
    return status;
}

void vkmoe_tokens_free(vkmoe_batch *batch) {
    if (!batch) return;
    free((void *)batch->input);
    free((void *)batch->token_ids);
    batch->input = NULL;
    batch->token_ids = NULL;
    batch->tokens = 0;
}

static vkmoe_status write_safetensors(const char *path, const vkmoe_description *description,
                                      const vkmoe_batch *batch, vkmoe_error *error) {
    const uint64_t tokens = batch->tokens, hidden = description->hidden, top_k = description->top_k;
    const vkmoe_record records[] = {
        {"output", "F32", {2, {tokens, hidden}}, 4 * tokens * hidden, batch->output},
        {"expert_ids", "I32", {2, {tokens, top_k}}, 4 * tokens * top_k, batch->expert_ids},
        {"expert_weights", "F32", {2, {tokens, top_k}}, 4 * tokens * top_k, batch->expert_weights}};
    for (size_t i = 0; i < VKMOE_COUNT(records); i++)
        if (tokens && !records[i].data)
            return VKMOE_REFUSE(error, "the batch's %s is NULL", records[i].name);
    return vkmoe_safetensors_write(path, records, VKMOE_COUNT(records), error);
}

vkmoe_status vkmoe_results_write(const char *path, const vkmoe_description *description,
                                 const vkmoe_batch *batch, vkmoe_error *error) {
    if (!path || !*path || !batch || (batch->tokens && !batch->output))
        return VKMOE_REFUSE(error, "writing results takes a path, and a batch with an output");
    VKMOE_TRY(vkmoe_description_validate(description, error));
    const vkmoe_status status =
        vkmoe_text_ends_with(path, ".npy")
            ? vkmoe_npy_write(path, batch->output, batch->tokens, description->hidden, error)
            : write_safetensors(path, description, batch, error);
    return vkmoe_file_blame(path, status, error);
}

vkmoe_status vkmoe_logits_write(const char *path, const int32_t *ids, uint32_t count,
                                const float *logits, uint32_t vocabulary, vkmoe_error *error) {
    if (!path || !*path || !ids || !count || (count > 1 && !logits))
        return VKMOE_REFUSE(error, "writing logits takes a path, at least one id, and the logits");
    VKMOE_TRY(vkmoe_count_validate("vocabulary", vocabulary, 1, VKMOE_MAX_VOCABULARY, error));
    const uint64_t rows = count - 1;
    const vkmoe_record records[] = {
        {VKMOE_TOKEN_IDS, "I32", {1, {count}}, 4 * (uint64_t)count, ids},
        {"logits", "F32", {2, {rows, vocabulary}}, 4 * rows * vocabulary, logits}};
    return vkmoe_file_blame(
        path, vkmoe_safetensors_write(path, records, VKMOE_COUNT(records), error), error);
}
