/* The output's safetensors: one file for each of the input's, and an index if it has one. */
#include "checkpoint/safetensors.h"
#include "lab/segment/writers.h"

#include <stdlib.h>

enum { MAX_FILE_TENSORS = 166000 }; /* what vkmoe_json_parse takes in a header */

/* The input's metadata is kept, since transformers looks there for the framework that saved it. */
static vkmoe_status make_header(const vkmoe_tensor_file *input, vkmoe_recipes recipes,
                                vkmoe_bytes *header, vkmoe_error *error) {
    vkmoe_record *records = calloc((size_t)(recipes.end - recipes.begin) + 1, sizeof *records);
    if (!records) return VKMOE_FAIL_MEMORY(error);
    size_t count = 0;
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++)
        records[count++] = (vkmoe_record){recipe->name, recipe->converter.type.name, recipe->shape,
                                          .bytes = recipe->bytes};
    const vkmoe_status status =
        vkmoe_safetensors_make_header(records, count, &input->mapping, header, error);
    free(records);
    return status;
}

/* `map` is the index's weight_map, or NULL. */
static vkmoe_status write_file(vkmoe_stream *stream, const vkmoe_tensor_file *input,
                               const char *name, json_object *map) {
    const vkmoe_recipes recipes = vkmoe_segmenter_select(stream->job, input);
    vkmoe_bytes header = {0};
    VKMOE_TRY(make_header(input, recipes, &header, stream->error));
    vkmoe_stream_open(stream, name);
    vkmoe_stream_put(stream, header.data, header.size);
    free((void *)header.data);
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++) {
        vkmoe_stream_put_tensor(stream, recipe);
        if (map) vkmoe_stream_set(stream, map, recipe->name, json_object_new_string(name));
    }
    return vkmoe_stream_close(stream);
}

static vkmoe_status write_shards(vkmoe_stream *stream, json_object *index) {
    const vkmoe_store *store = &stream->job->checkpoint->store;
    json_object *metadata = vkmoe_stream_set(stream, index, "metadata", json_object_new_object());
    vkmoe_stream_set(stream, metadata, "total_size",
                     json_object_new_uint64(stream->job->result->tensor_bytes));
    json_object *map = vkmoe_stream_set(stream, index, "weight_map", json_object_new_object());
    for (size_t i = 0; i < store->file_count; i++) {
        char name[80];
        snprintf(name, sizeof name, "model-%05zu-of-%05zu.safetensors", i + 1, store->file_count);
        VKMOE_TRY(write_file(stream, &store->files[i], name, map));
    }
    return vkmoe_stream_write_json(stream, VKMOE_INDEX_FILE, index);
}

vkmoe_status vkmoe_write_weights(vkmoe_stream *stream) {
    const vkmoe_store *store = &stream->job->checkpoint->store;
    for (size_t i = 0; i < store->file_count; i++) {
        const vkmoe_recipes recipes = vkmoe_segmenter_select(stream->job, &store->files[i]);
        if (recipes.end - recipes.begin > MAX_FILE_TENSORS)
            return VKMOE_REFUSE(stream->error,
                                "%s: its counterpart would hold %td tensors, and the limit is %d; "
                                "save the model in smaller shards",
                                store->files[i].path, recipes.end - recipes.begin,
                                MAX_FILE_TENSORS);
    }
    if (!store->index) return write_file(stream, &store->files[0], VKMOE_SINGLE_FILE, NULL);
    json_object *index = json_object_new_object();
    const vkmoe_status status = write_shards(stream, index);
    json_object_put(index);
    return status;
}
