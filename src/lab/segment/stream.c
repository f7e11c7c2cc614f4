#include "lab/segment/stream.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, EVICTION_BYTES = 16 << 20 };

static void fail_file(vkmoe_stream *stream, const char *action) {
    if (stream->status != VKMOE_OK) return;
    stream->status = vkmoe_file_fail(action, stream->error);
    vkmoe_error_prefix(stream->error, "%s/%s", stream->job->params->output, stream->name);
}

static void fail_memory(vkmoe_stream *stream) {
    if (stream->status == VKMOE_OK) stream->status = VKMOE_FAIL_MEMORY(stream->error);
}

void vkmoe_stream_open(vkmoe_stream *stream, const char *name) {
    char *path = vkmoe_text_print("%s/%s", stream->folder, name);
    stream->name = name;
    stream->position = stream->filled = 0;
    stream->buffer = malloc(BUFFER_BYTES);
    if (!path || !stream->buffer) fail_memory(stream);
    stream->file = stream->status == VKMOE_OK ? vkmoe_platform_create(path) : NULL;
    if (!stream->file) fail_file(stream, "create");
    free(path);
}

/* Pages that were read would otherwise count as the process's memory, up to the model's size. */
static void evict_input(vkmoe_stream *stream) {
    const vkmoe_store *store = &stream->job->checkpoint->store;
    stream->unevicted_bytes = 0;
    for (size_t i = 0; i < store->file_count; i++) vkmoe_platform_evict(store->files[i].mapping);
}

static void flush(vkmoe_stream *stream) {
    const vkmoe_segmenter *job = stream->job;
    if (stream->status != VKMOE_OK) return;
    if (fwrite(stream->buffer, 1, stream->filled, stream->file) != stream->filled) {
        fail_file(stream, "write");
        return;
    }
    stream->unevicted_bytes += stream->filled;
    stream->filled = 0;
    if (stream->unevicted_bytes >= EVICTION_BYTES) {
        evict_input(stream);
        stream->status = vkmoe_store_check(&job->checkpoint->store, VKMOE_OK, stream->error);
    }
    if (stream->status == VKMOE_OK && job->params->progress &&
        !job->params->progress(job->params->user, stream->done_bytes, job->result->tensor_bytes))
        stream->status = VKMOE_REFUSE(stream->error, "cancelled; nothing was written");
}

/* `counted` gains the bytes as they are written. */
static void convert(vkmoe_stream *stream, const vkmoe_converter *converter, const uint8_t *data,
                    size_t bytes, uint64_t *counted) {
    for (size_t units = bytes / converter->in_bytes; units && stream->status == VKMOE_OK;) {
        const size_t room = (BUFFER_BYTES - stream->filled) / converter->out_bytes;
        const size_t count = units < room ? units : room, made = count * converter->out_bytes;
        if (!vkmoe_converter_run(converter, data, count, stream->buffer + stream->filled))
            stream->status = VKMOE_REFUSE(stream->error,
                                          "%s: tensor %s has a value that overflows %s when it is "
                                          "multiplied by %u, which the shrinking gates call for; "
                                          "choose a smaller factor, or a BF16 copy of the model",
                                          converter->source->path, converter->source->name,
                                          converter->type.name, converter->factor);
        stream->filled += made, stream->position += made, *counted += made;
        data += count * converter->in_bytes, units -= count;
        if (units) flush(stream);
    }
}

void vkmoe_stream_put(vkmoe_stream *stream, const void *data, size_t bytes) {
    static const vkmoe_tensor no_tensor = {0};
    const vkmoe_converter copy = vkmoe_converter_make(VKMOE_CONVERT_NOTHING, 1, &no_tensor);
    uint64_t uncounted = 0;
    convert(stream, &copy, data, bytes, &uncounted);
}

void vkmoe_stream_put_number(vkmoe_stream *stream, uint64_t number, size_t bytes) {
    vkmoe_stream_put(stream, &number, bytes);
}

void vkmoe_stream_pad(vkmoe_stream *stream, uint32_t alignment) {
    while (stream->position % alignment && stream->status == VKMOE_OK)
        vkmoe_stream_put(stream, "", 1);
}

void vkmoe_stream_put_tensor(vkmoe_stream *stream, const vkmoe_recipe *recipe) {
    const bool across = recipe->side_by_side;
    const uint32_t outer = across ? recipe->lines : recipe->span_count;
    const uint32_t inner = across ? recipe->span_count : recipe->lines;
    for (uint32_t i = 0; i < outer && stream->status == VKMOE_OK; i++)
        for (uint32_t j = 0; j < inner; j++) {
            const vkmoe_span *span = &recipe->spans[across ? j : i];
            convert(stream, &recipe->converter, span->data + (across ? i : j) * span->stride_bytes,
                    span->bytes, &stream->done_bytes);
        }
}

vkmoe_status vkmoe_stream_close(vkmoe_stream *stream) {
    flush(stream);
    if (stream->status == VKMOE_OK && (fflush(stream->file) || !vkmoe_platform_sync(stream->file)))
        fail_file(stream, "write");
    if (stream->file && fclose(stream->file)) fail_file(stream, "write");
    free(stream->buffer);
    return stream->status;
}

vkmoe_status vkmoe_stream_write_json(vkmoe_stream *stream, const char *name, json_object *object) {
    const char *text = vkmoe_json_print(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
    vkmoe_stream_open(stream, name);
    if (text) vkmoe_stream_put(stream, text, strlen(text));
    else fail_memory(stream);
    vkmoe_stream_put(stream, "\n", 1);
    return vkmoe_stream_close(stream);
}

json_object *vkmoe_stream_set(vkmoe_stream *stream, json_object *object, const char *key,
                              json_object *value) {
    json_object *added = vkmoe_json_set(object, key, value);
    if (!added) fail_memory(stream);
    return added;
}
