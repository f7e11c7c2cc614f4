/* Writing a batch's results as a tensor file. */
#include "checkpoint/containers.h"

#include <string.h>
#include <vkmoe/tokens.h>

/* Both formats pad their headers with spaces, so that the data is aligned. */
enum { NPY_HEADER_BYTES = 128, NPY_TEXT_AT = 10, HEADER_CAPACITY = 512, JSON_AT = 8 };

static vkmoe_bytes rows_of(const void *values, uint32_t tokens, uint32_t columns) {
    return (vkmoe_bytes){values, (size_t)tokens * columns * sizeof(float)};
}

static vkmoe_status write_npy(const char *path, uint32_t hidden, const vkmoe_batch *batch,
                              vkmoe_error *error) {
    char header[NPY_HEADER_BYTES] = VKMOE_NPY_MAGIC "\x01";
    header[NPY_TEXT_AT - 2] = NPY_HEADER_BYTES - NPY_TEXT_AT;
    const int end = NPY_TEXT_AT + snprintf(header + NPY_TEXT_AT, sizeof header - NPY_TEXT_AT,
                                           "{'descr': '<f4', 'fortran_order': False, "
                                           "'shape': (%u, %u), }",
                                           batch->tokens, hidden);
    memset(header + end, ' ', sizeof header - end);
    header[sizeof header - 1] = '\n';
    const vkmoe_bytes pieces[] = {{(const uint8_t *)header, sizeof header},
                                  rows_of(batch->output, batch->tokens, hidden)};
    return vkmoe_file_write(path, pieces, VKMOE_COUNT(pieces), error);
}

static vkmoe_status write_safetensors(const char *path, const vkmoe_description *description,
                                      const vkmoe_batch *batch, vkmoe_error *error) {
    const struct {
        const char *name, *type;
        const void *values;
        uint32_t columns;
    } tensors[] = {{"output", "F32", batch->output, description->hidden},
                   {"expert_ids", "I32", batch->expert_ids, description->top_k},
                   {"expert_weights", "F32", batch->expert_weights, description->top_k}};
    char header[HEADER_CAPACITY] = "";
    vkmoe_bytes pieces[1 + VKMOE_COUNT(tensors)];
    size_t end = JSON_AT, offset = 0;
    for (size_t i = 0; i < VKMOE_COUNT(tensors); i++) {
        if (batch->tokens && !tensors[i].values)
            return VKMOE_REFUSE(error, "the batch's %s is NULL", tensors[i].name);
        pieces[1 + i] = rows_of(tensors[i].values, batch->tokens, tensors[i].columns);
        end += snprintf(header + end, sizeof header - end,
                        "%c\"%s\":{\"dtype\":\"%s\",\"shape\":[%u,%u],\"data_offsets\":[%zu,%zu]}",
                        i ? ',' : '{', tensors[i].name, tensors[i].type, batch->tokens,
                        tensors[i].columns, offset, offset + pieces[1 + i].size);
        offset += pieces[1 + i].size;
    }
    header[end++] = '}';
    while (end % 8) header[end++] = ' ';
    const uint64_t length = end - JSON_AT;
    memcpy(header, &length, sizeof length);
    pieces[0] = (vkmoe_bytes){(const uint8_t *)header, end};
    return vkmoe_file_write(path, pieces, VKMOE_COUNT(pieces), error);
}

vkmoe_status vkmoe_results_write(const char *path, const vkmoe_description *description,
                                 const vkmoe_batch *batch, vkmoe_error *error) {
    if (!path || !*path || !batch || (batch->tokens && !batch->output))
        return VKMOE_REFUSE(error, "writing results takes a path, and a batch with an output");
    VKMOE_TRY(vkmoe_description_validate(description, error));
    const vkmoe_status status = vkmoe_text_ends_with(path, ".npy")
                                    ? write_npy(path, description->hidden, batch, error)
                                    : write_safetensors(path, description, batch, error);
    return vkmoe_file_blame(path, status, error);
}
