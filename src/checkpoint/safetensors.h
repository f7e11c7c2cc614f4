/* A safetensors file is the u64 length of a JSON header, the header, and the data. */
#pragma once

#include "checkpoint/tensor.h"

/* Lists the tensors of a mapped file. */
vkmoe_status vkmoe_safetensors_read(vkmoe_tensor_file *file, vkmoe_error *error);

/* A tensor to write. Those of a file follow each other without gaps. */
typedef struct vkmoe_record {
    const char *name, *type;
    vkmoe_shape shape;
    uint64_t bytes;
    const void *data; /* for vkmoe_safetensors_write */
} vkmoe_record;

/* Makes all that precedes the data, to be freed. `original` is a mapped file whose metadata is
 * kept, or NULL. */
vkmoe_status vkmoe_safetensors_make_header(const vkmoe_record *records, size_t count,
                                           const vkmoe_bytes *original, vkmoe_bytes *header,
                                           vkmoe_error *error);

/* Writes a whole file of up to three tensors, as vkmoe_file_write does. */
vkmoe_status vkmoe_safetensors_write(const char *path, const vkmoe_record *records, size_t count,
                                     vkmoe_error *error);
