/* The GGUF container: typed keys, then tensors. Callers name the file in the messages. */
#pragma once

#include "checkpoint/tensor.h"

#define VKMOE_GGUF_MAGIC "GGUF"

/* A view into the mapped file. A lone value counts as an array of one. */
typedef struct vkmoe_gguf_key {
    vkmoe_bytes name;
    uint32_t type; /* of each value */
    uint64_t count;
    vkmoe_bytes values;
} vkmoe_gguf_key;

typedef struct vkmoe_gguf_keys {
    vkmoe_gguf_key *items; /* to be freed, after a failure too */
    size_t count;
    uint32_t alignment; /* of the tensors' data */
} vkmoe_gguf_keys;

/* Lists the keys and the tensors of a mapped file. */
vkmoe_status vkmoe_gguf_read(vkmoe_tensor_file *file, vkmoe_gguf_keys *keys, vkmoe_error *error);

/* The key "SCOPE.NAME", or NULL. */
const vkmoe_gguf_key *vkmoe_gguf_find(const vkmoe_gguf_keys *keys, const char *scope,
                                      const char *name);

/* "key NAME must be EXPECTED" */
vkmoe_status vkmoe_gguf_fail_key(const vkmoe_gguf_key *key, const char *expected,
                                 vkmoe_error *error);

/* Each of these leaves its result as it is where the key is NULL. */

/* Value `index` of `count`, where one value may also stand for all. */
vkmoe_status vkmoe_gguf_read_real(const vkmoe_gguf_key *key, uint32_t index, uint32_t count,
                                  double *real, vkmoe_error *error);

/* A whole number, or a flag as 0 or 1. */
vkmoe_status vkmoe_gguf_read_count(const vkmoe_gguf_key *key, uint32_t *count, vkmoe_error *error);

/* As much of a string as fits. */
vkmoe_status vkmoe_gguf_read_text(const vkmoe_gguf_key *key, char *text, size_t capacity,
                                  vkmoe_error *error);
