/* The output's GGUF: one part for each of the input's, with the keys that segmentation changes. */
#include "checkpoint/gguf.h"
#include "lab/segment/writers.h"
#include "model/numbers.h"

#include <stdlib.h>

enum { VERSION = 3, U32 = 4, I32 = 5, F32 = 6, LENGTH_BYTES = 8, MAX_EDITS = 12 };

/* A key with a value of four bytes. */
typedef struct edit {
    char name[128];
    uint32_t type, bits;
    const vkmoe_gguf_key *replaced; /* NULL for a new key */
} edit;

typedef struct header {
    vkmoe_gguf_keys keys;
    edit edits[MAX_EDITS];
    size_t edit_count;
} header;

static void set(header *head, const char *name, uint32_t type, uint32_t bits) {
    edit *added = &head->edits[head->edit_count++];
    *added = (edit){.type = type, .bits = bits, .replaced = vkmoe_gguf_find(&head->keys, name)};
    snprintf(added->name, sizeof added->name, "%s.%s", head->keys.scope, name);
}

static void update(header *head, const char *name, uint32_t type, uint32_t bits) {
    if (vkmoe_gguf_find(&head->keys, name)) set(head, name, type, bits);
}

static void edit_widths(header *head, const vkmoe_segmenter *job) {
    const vkmoe_description *after = &job->result->after;
    /* Architectures without dense layers keep an expert's width in the dense layers' key. */
    const uint32_t dense_width = vkmoe_gguf_read_count(&head->keys, "feed_forward_length", 0);
    if (vkmoe_gguf_find(&head->keys, "expert_feed_forward_length"))
        set(head, "expert_feed_forward_length", U32, after->routed.width);
    else if (dense_width == job->result->before.routed.width)
        set(head, "feed_forward_length", U32, after->routed.width);
    if (!after->shared.width || after->shared_gated) return;
    set(head, "expert_shared_count", U32, after->shared.width / after->routed.width);
    if (job->params->shared)
        update(head, "expert_shared_feed_forward_length", U32, after->shared.width);
}

static void edit_routing(header *head, const vkmoe_segmenter *job) {
    const vkmoe_outline *outline = &job->checkpoint->outline;
    const vkmoe_description *after = &job->result->after;
    set(head, "expert_count", U32, after->experts);
    set(head, "expert_used_count", U32, after->top_k);
    if (job->result->compensation == VKMOE_COMPENSATION_SCALE)
        set(head, "expert_weights_scale", F32, vkmoe_float_to_bits(after->scale));
    /* Without these keys the reader goes by the model's sizes, which have just changed. */
    if (!after->groups && !outline->params.groups &&
        !(outline->family->traits & VKMOE_FAMILY_LOST_GROUPS))
        return;
    set(head, "expert_group_count", U32, after->groups ? after->groups : 1);
    set(head, "expert_group_used_count", U32, after->groups ? after->groups_kept : 1);
}

static void put_string(vkmoe_stream *stream, const char *text) {
    vkmoe_stream_put_number(stream, strlen(text), LENGTH_BYTES);
    vkmoe_stream_put(stream, text, strlen(text));
}

static void put_keys(vkmoe_stream *stream, const header *head) {
    size_t count = head->keys.count;
    for (size_t i = 0; i < head->edit_count; i++) count += !head->edits[i].replaced;
    vkmoe_stream_put_number(stream, count, 8);
    for (size_t i = 0; i < head->keys.count; i++) {
        const vkmoe_gguf_key *key = &head->keys.items[i];
        const uint8_t *start = key->name.data - LENGTH_BYTES;
        bool kept = true;
        for (size_t j = 0; j < head->edit_count; j++) kept &= head->edits[j].replaced != key;
        if (kept)
            vkmoe_stream_put(stream, start, (size_t)(key->values.data - start) + key->values.size);
    }
    for (size_t i = 0; i < head->edit_count; i++) {
        put_string(stream, head->edits[i].name);
        vkmoe_stream_put_number(stream, head->edits[i].type, 4);
        vkmoe_stream_put_number(stream, head->edits[i].bits, 4);
    }
}

static void put_tensors(vkmoe_stream *stream, vkmoe_recipes recipes, uint32_t alignment) {
    uint64_t offset = 0;
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++) {
        put_string(stream, recipe->name);
        vkmoe_stream_put_number(stream, recipe->shape.rank, 4);
        for (uint32_t i = recipe->shape.rank; i--;)
            vkmoe_stream_put_number(stream, recipe->shape.sizes[i], 8);
        vkmoe_stream_put_number(stream, recipe->converter.type.gguf_id, 4);
        vkmoe_stream_put_number(stream, offset, 8);
        offset += (recipe->bytes + alignment - 1) / alignment * alignment;
    }
    vkmoe_stream_pad(stream, alignment);
    for (const vkmoe_recipe *recipe = recipes.begin; recipe < recipes.end; recipe++) {
        vkmoe_stream_put_tensor(stream, recipe);
        vkmoe_stream_pad(stream, alignment);
    }
}

static vkmoe_status write_part(vkmoe_stream *stream, const vkmoe_tensor_file *input, header *head) {
    const vkmoe_segmenter *job = stream->job;
    const char *name = vkmoe_path_name(input->path);
    if (!vkmoe_text_ends_with(name, ".gguf")) name = "model.gguf";
    head->keys.error = NULL; /* a key that is no count is taken as absent */
    head->keys.scope = "split";
    const uint32_t number = vkmoe_gguf_read_count(&head->keys, "no", 0);
    update(head, "tensors.count", I32, (uint32_t)job->count);
    head->keys.scope = job->checkpoint->outline.family->name;
    if (!number || job->checkpoint->store.file_count == 1) {
        snprintf(job->result->file, sizeof job->result->file, "%s", name);
        edit_widths(head, job);
        edit_routing(head, job);
    }

    const vkmoe_recipes recipes = vkmoe_segmenter_select(job, input);
    vkmoe_stream_open(stream, name);
    vkmoe_stream_put(stream, VKMOE_GGUF_MAGIC, strlen(VKMOE_GGUF_MAGIC));
    vkmoe_stream_put_number(stream, VERSION, 4);
    vkmoe_stream_put_number(stream, (uint64_t)(recipes.end - recipes.begin), 8);
    put_keys(stream, head);
    put_tensors(stream, recipes, head->keys.alignment);
    return vkmoe_stream_close(stream);
}

vkmoe_status vkmoe_write_gguf(vkmoe_stream *stream) {
    const vkmoe_store *store = &stream->job->checkpoint->store;
    vkmoe_status status = VKMOE_OK;
    for (size_t i = 0; i < store->file_count && status == VKMOE_OK; i++) {
        /* The store keeps no keys, so the header is read again from the store's mapping. */
        vkmoe_tensor_file again = {store->files[i].path, .mapping = store->files[i].mapping};
        header head = {0};
        status = vkmoe_gguf_read(&again, &head.keys, stream->error);
        again.mapping = (vkmoe_bytes){0};
        vkmoe_tensor_file_close(&again);
        if (status == VKMOE_OK) status = write_part(stream, &store->files[i], &head);
        free(head.keys.items);
    }
    return status;
}
