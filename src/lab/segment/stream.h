/* Writing the output's files, one at a time. The first failure is kept, and ends all writing. */
#pragma once

#include "lab/segment/segmenter.h"
#include "util/json.h"

typedef struct vkmoe_stream {
    const vkmoe_segmenter *job;
    const char *folder;
    vkmoe_error *error;
    vkmoe_status status;
    const char *name; /* of the open file */
    FILE *file;
    uint8_t *buffer;
    size_t filled;
    uint64_t position;   /* in the open file, with what is in the buffer */
    uint64_t done_bytes; /* of tensors, in all files */
    size_t unevicted_bytes;
} vkmoe_stream;

/* `name` must live until the file is closed. */
void vkmoe_stream_open(vkmoe_stream *stream, const char *name);

void vkmoe_stream_put(vkmoe_stream *stream, const void *data, size_t bytes);

/* Little-endian, in up to 8 bytes. */
void vkmoe_stream_put_number(vkmoe_stream *stream, uint64_t number, size_t bytes);

/* With zeros. */
void vkmoe_stream_pad(vkmoe_stream *stream, uint32_t alignment);

void vkmoe_stream_put_tensor(vkmoe_stream *stream, const vkmoe_recipe *recipe);

/* Waits until the file is on the disk. Returns the stream's status. */
vkmoe_status vkmoe_stream_close(vkmoe_stream *stream);

/* A whole file of indented JSON. */
vkmoe_status vkmoe_stream_write_json(vkmoe_stream *stream, const char *name, json_object *object);

/* As vkmoe_json_set, with a failure kept in the stream. */
json_object *vkmoe_stream_set(vkmoe_stream *stream, json_object *object, const char *key,
                              json_object *value);
