/* The GGUF container: typed keys, then tensors. Callers name the file in the messages. */
#pragma once

#include "checkpoint/tensor.h"

#include <vkmoe/checkpoint.h>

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
    const char *scope;  /* the calls below take NAME for the key "SCOPE.NAME" */
    vkmoe_error *error;
    vkmoe_status status; /* the first failure of those calls */
} vkmoe_gguf_keys;

/* Lists the keys and the tensors of a mapped file. */
vkmoe_status vkmoe_gguf_read(vkmoe_tensor_file *file, vkmoe_gguf_keys *keys, vkmoe_error *error);

/* NULL if there is none. */
const vkmoe_gguf_key *vkmoe_gguf_find(const vkmoe_gguf_keys *keys, const char *name);

void vkmoe_gguf_visit(const vkmoe_gguf_key *key, vkmoe_key_visitor *visit, void *user);

/* "key NAME must be EXPECTED" */
vkmoe_status vkmoe_gguf_fail_key(const vkmoe_gguf_key *key, const char *expected,
                                 vkmoe_error *error);

/* Value `index` of `count`, where one value may also stand for all. This and the next give
 * `otherwise` where the key is absent or its value is refused. */
double vkmoe_gguf_read_real(vkmoe_gguf_keys *keys, const vkmoe_gguf_key *key, uint32_t index,
                            uint32_t count, double otherwise);

/* A whole number, or a flag as 0 or 1. */
uint32_t vkmoe_gguf_read_count(vkmoe_gguf_keys *keys, const char *name, uint32_t otherwise);

/* The same for a key that must be there. */
uint32_t vkmoe_gguf_require(vkmoe_gguf_keys *keys, const char *name);

/* As much of a string as fits. Without one, `text` stays as it is. */
void vkmoe_gguf_read_text(vkmoe_gguf_keys *keys, const char *name, char *text, size_t capacity);
