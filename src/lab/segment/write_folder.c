/* The output's safetensors: one file for each of the input's, and an index if it has one. */
#include "lab/segment/stream.h"

#include <string.h>

enum { LENGTH_BYTES = 8, MAX_FILE_TENSORS = 166000 /* what vkmoe_json_parse takes in a header */ };

static void set_list(vkmoe_stream *stream, json_object *record, const char *key,
                     const uint64_t *numbers, uint32_t count) {
    json_object *list = json_object_new_array_ext((int)count + 1);
    for (uint32_t i = 0; list && i < count; i++) {
        json_object *number = json_object_new_uint64(numbers[i]);
        if (number && json_object_array_add(list, number) == 0) continue;
        json_object_put(number);
        json_object_put(list);
        list = NULL;
    }
    vkmoe_stream_set(stream, record, key, list);
}

static void list_tensors(vkmoe_stream *stream, vkmoe_recipes recipes, json_object *header) {
    uint64_t offset = 0;
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++) {
        json_object *record =
            vkmoe_stream_set(stream, header, recipe->name, json_object_new_object());
        vkmoe_stream_set(stream, record, "dtype",
                         json_object_new_string(recipe->converter.type.name));
        set_list(stream, record, "shape", recipe->shape.sizes, recipe->shape.rank);
        set_list(stream, record, "data_offsets", (uint64_t[]){offset, offset + recipe->bytes}, 2);
        offset += recipe->bytes;
    }
}

/* transformers looks there for the framework that saved the file. */
static vkmoe_status keep_metadata(vkmoe_stream *stream, vkmoe_bytes input, json_object *header) {
    /* The length fitted when the file was opened, but it may have been written over since. */
    const uint64_t length = vkmoe_unsigned_read(input.data, LENGTH_BYTES);
    const vkmoe_bytes text = {input.data + LENGTH_BYTES,
                              length <= input.size - LENGTH_BYTES ? (size_t)length : 0};
    json_object *old;
    VKMOE_TRY(vkmoe_json_parse(text, &old, stream->error));
    json_object *metadata = vkmoe_json_member(old, "__metadata__");
    if (metadata) vkmoe_stream_set(stream, header, "__metadata__", json_object_get(metadata));
    json_object_put(old);
    return VKMOE_OK;
}

static vkmoe_status put_header(vkmoe_stream *stream, const vkmoe_tensor_file *input,
                               vkmoe_recipes recipes, json_object *header) {
    VKMOE_TRY(keep_metadata(stream, input->mapping, header));
    list_tensors(stream, recipes, header);
    const char *text = vkmoe_json_print(header, 0);
    if (!text) return VKMOE_FAIL_MEMORY(stream->error);
    const size_t length = strlen(text), padding = (0 - length) % LENGTH_BYTES;
    vkmoe_stream_put_number(stream, length + padding, LENGTH_BYTES);
    vkmoe_stream_put(stream, text, length);
    vkmoe_stream_pad(stream, LENGTH_BYTES, ' ');
    return stream->status;
}

/* `map` is the index's weight_map, or NULL. */
static vkmoe_status write_file(vkmoe_stream *stream, const vkmoe_tensor_file *input,
                               const char *name, json_object *map) {
    const vkmoe_recipes recipes = vkmoe_plan_select(stream->plan, input);
    json_object *header = json_object_new_object();
    vkmoe_stream_open(stream, name);
    if (stream->status == VKMOE_OK) stream->status = put_header(stream, input, recipes, header);
    json_object_put(header);
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++) {
        vkmoe_stream_put_tensor(stream, recipe);
        if (map) vkmoe_stream_set(stream, map, recipe->name, json_object_new_string(name));
    }
    return vkmoe_stream_close(stream);
}

static vkmoe_status write_shards(vkmoe_stream *stream, json_object *index) {
    const vkmoe_store *store = &stream->plan->checkpoint->store;
    json_object *metadata = vkmoe_stream_set(stream, index, "metadata", json_object_new_object());
    vkmoe_stream_set(stream, metadata, "total_size",
                     json_object_new_uint64(stream->plan->result->tensor_bytes));
    json_object *map = vkmoe_stream_set(stream, index, "weight_map", json_object_new_object());
    for (size_t i = 0; i < store->file_count; i++) {
        char name[80];
        snprintf(name, sizeof name, "model-%05zu-of-%05zu.safetensors", i + 1, store->file_count);
        VKMOE_TRY(write_file(stream, &store->files[i], name, map));
    }
    return vkmoe_stream_write_json(stream, VKMOE_INDEX_FILE, index);
}

vkmoe_status vkmoe_write_safetensors(vkmoe_stream *stream) {
    const vkmoe_store *store = &stream->plan->checkpoint->store;
    for (size_t i = 0; i < store->file_count; i++) {
        const vkmoe_recipes recipes = vkmoe_plan_select(stream->plan, &store->files[i]);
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
