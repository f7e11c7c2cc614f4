/* Tensors in mapped files, whatever the container. */
#pragma once

#include "util/file.h"

#include <vkmoe/model.h>

enum { VKMOE_MAX_RANK = 8, VKMOE_MAX_NAME_BYTES = 1024 };

typedef enum vkmoe_element {
    VKMOE_ELEMENT_OTHER,   /* never read, so its size is not checked */
    VKMOE_ELEMENT_WEIGHTS, /* in the type's format */
    VKMOE_ELEMENT_BYTE,
    VKMOE_ELEMENT_E8M0,
    VKMOE_ELEMENT_INTEGER, /* signed */
    VKMOE_ELEMENT_F64,
} vkmoe_element;

typedef struct vkmoe_tensor_type {
    char name[16]; /* as its container spells it */
    vkmoe_element element;
    vkmoe_format format; /* of weights */
    uint32_t bytes;      /* of any other element */
    uint32_t gguf_id;
} vkmoe_tensor_type;

typedef struct vkmoe_shape {
    uint32_t rank;
    uint64_t sizes[VKMOE_MAX_RANK]; /* outermost first */
} vkmoe_shape;

/* Unless its element is OTHER, all of its data lies inside the file. */
typedef struct vkmoe_tensor {
    char *name;
    const char *path;
    vkmoe_tensor_type type;
    vkmoe_shape shape;
    bool column_major; /* .npy only */
    const uint8_t *data;
    size_t bytes; /* for an unknown type in a GGUF, with the padding after it */
} vkmoe_tensor;

typedef struct vkmoe_tensor_file {
    char *path;
    vkmoe_bytes mapping;
    vkmoe_tensor *tensors; /* sorted by name */
    size_t count;
} vkmoe_tensor_file;

typedef struct vkmoe_shape_text {
    char text[VKMOE_MAX_RANK * 22 + 3];
} vkmoe_shape_text;

/* Stops at UINT64_MAX, which no file holds and no limit allows. */
static inline uint64_t vkmoe_size_multiply(uint64_t a, uint64_t b) {
    return b && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

/* An unaligned little-endian integer of 1 to 8 bytes. */
uint64_t vkmoe_unsigned_read(const uint8_t *data, size_t bytes);
int64_t vkmoe_signed_read(const uint8_t *data, size_t bytes);

/* The product of the first `rank` sizes. */
uint64_t vkmoe_shape_count(const vkmoe_shape *shape, uint32_t rank);

/* The length of a row. A scalar has 1. */
uint64_t vkmoe_shape_columns(const vkmoe_shape *shape);

/* "[2, 3]". */
const char *vkmoe_shape_show(const vkmoe_shape *shape, vkmoe_shape_text *text);

/* F32, F16 or BF16. */
bool vkmoe_tensor_is_float(const vkmoe_tensor *tensor);

/* The bytes of one element, or of one block of weights. */
uint32_t vkmoe_tensor_unit_bytes(const vkmoe_tensor *tensor);

/* The bytes that its type and shape call for; 0 for an unknown type. */
uint64_t vkmoe_tensor_bytes(const vkmoe_tensor *tensor);

/* Points the tensor at `bytes` bytes from `offset` in `data`, if the file has them. */
vkmoe_status vkmoe_tensor_place(vkmoe_tensor *tensor, vkmoe_bytes data, uint64_t offset,
                                uint64_t bytes, vkmoe_error *error);

/* Says what type and shape the tensor has, "but must be" what the format gives. */
void vkmoe_tensor_explain(vkmoe_error *error, const vkmoe_tensor *tensor, const char *format, ...)
    VKMOE_PRINTF(3);
#define VKMOE_FAIL_TENSOR(error, status, ...) (vkmoe_tensor_explain(error, __VA_ARGS__), (status))

/* Copies a tensor of integers, each of which must be from 0 to `most`, into a new array. The caller
 * frees it, after a failure too. */
vkmoe_status vkmoe_tensor_read_counts(const vkmoe_tensor *tensor, uint32_t most, uint32_t **counts,
                                      vkmoe_error *error);

/* A reader of a container makes room, adds each tensor, and finishes. Its caller names the file in
 * the message, and closes the file after a failure too. */
vkmoe_status vkmoe_tensor_file_reserve(vkmoe_tensor_file *file, size_t count, vkmoe_error *error);
vkmoe_status vkmoe_tensor_file_add(vkmoe_tensor_file *file, vkmoe_bytes name, vkmoe_tensor **tensor,
                                   vkmoe_error *error);

/* Refuses overlaps. With `ends_are_guessed`, a tensor of an unknown type ends at the next. */
vkmoe_status vkmoe_tensor_file_finish(vkmoe_tensor_file *file, bool ends_are_guessed,
                                      vkmoe_error *error);

/* NULL if there is none of that name. */
const vkmoe_tensor *vkmoe_tensor_file_find(const vkmoe_tensor_file *file, const char *name);

/* Releases all but the path, so that the file can be opened again. */
void vkmoe_tensor_file_close(vkmoe_tensor_file *file);
