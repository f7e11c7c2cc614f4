#include "lab/segment/segmenter.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_ELEMENT_BYTES = 8 };

static vkmoe_status grow(vkmoe_segmenter *job, vkmoe_error *error) {
    if (job->count == VKMOE_MAX_TENSORS)
        return VKMOE_REFUSE(error, "the result would have more than %d tensors, which is the limit",
                            VKMOE_MAX_TENSORS);
    if (job->count < job->capacity) return VKMOE_OK;
    const size_t capacity = 2 * job->capacity + 64;
    vkmoe_recipe *recipes = realloc(job->recipes, capacity * sizeof *recipes);
    if (!recipes) return VKMOE_FAIL_MEMORY(error);
    job->recipes = recipes;
    job->capacity = capacity;
    return VKMOE_OK;
}

void vkmoe_segmenter_replace(vkmoe_segmenter *job, const vkmoe_tensor *tensor) {
    const vkmoe_store *store = &job->checkpoint->store;
    job->replaced[vkmoe_store_find(store, tensor->name) - store->entries] = true;
}

vkmoe_status vkmoe_segmenter_add(vkmoe_segmenter *job, char *name, vkmoe_converter converter,
                                 uint32_t spans, vkmoe_recipe **recipe, vkmoe_error *error) {
    const vkmoe_status status = grow(job, error);
    if (status != VKMOE_OK) {
        free(name);
        return status;
    }
    const vkmoe_entry *entry = vkmoe_store_find(&job->checkpoint->store, converter.source->name);
    if (entry) vkmoe_segmenter_replace(job, converter.source);
    *recipe = &job->recipes[job->count++];
    **recipe = (vkmoe_recipe){.name = name,
                              .shape = converter.source->shape,
                              .converter = converter,
                              .file = entry ? entry->file : NULL,
                              .spans = calloc(spans, sizeof(vkmoe_span)),
                              .span_count = spans,
                              .lines = 1};
    return name && (*recipe)->spans ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

/* A shard's tensor that the index omits is kept, and one that it puts elsewhere is stale. */
static vkmoe_status copy_rest(vkmoe_segmenter *job, const vkmoe_tensor_file *file,
                              vkmoe_error *error) {
    const vkmoe_store *store = &job->checkpoint->store;
    for (const vkmoe_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        const vkmoe_entry *entry = vkmoe_store_find(store, tensor->name);
        if (entry && (entry->file != file || job->replaced[entry - store->entries])) continue;
        vkmoe_recipe *copy;
        VKMOE_TRY(vkmoe_segmenter_add(job, vkmoe_text_print("%s", tensor->name),
                                      vkmoe_converter_make(VKMOE_CONVERT_NOTHING, 1, tensor), 1,
                                      &copy, error));
        copy->file = file;
        copy->spans[0] = (vkmoe_span){tensor->data, tensor->bytes, 0};
    }
    return VKMOE_OK;
}

static uint64_t alignment_of(const vkmoe_recipe *recipe) {
    const uint64_t bits = recipe->bytes | WIDEST_ELEMENT_BYTES;
    return bits & (0 - bits);
}

/* Odd sizes go last, which aligns every tensor without padding. The rest is the input's order. */
static int compare_recipes(const void *left, const void *right) {
    const vkmoe_recipe *a = left, *b = right;
    if (a->file != b->file) return a->file < b->file ? -1 : 1;
    if (alignment_of(a) != alignment_of(b)) return alignment_of(a) > alignment_of(b) ? -1 : 1;
    const vkmoe_tensor *from_a = a->converter.source, *from_b = b->converter.source;
    if (from_a->data != from_b->data) return from_a->data < from_b->data ? -1 : 1;
    return strcmp(a->name, b->name);
}

vkmoe_status vkmoe_segmenter_finish(vkmoe_segmenter *job, vkmoe_error *error) {
    const vkmoe_store *store = &job->checkpoint->store;
    const vkmoe_tensor *tensor;
    for (size_t i = 0; i < store->entry_count; i++)
        VKMOE_TRY(vkmoe_store_take(&store->entries[i], &tensor, error));
    for (size_t i = 0; i < store->file_count; i++)
        VKMOE_TRY(copy_rest(job, &store->files[i], error));
    for (vkmoe_recipe *recipe = job->recipes; recipe < job->recipes + job->count; recipe++) {
        for (uint32_t i = 0; i < recipe->span_count; i++)
            recipe->bytes += recipe->spans[i].bytes / recipe->converter.in_bytes;
        recipe->bytes *= recipe->lines * recipe->converter.out_bytes;
        job->result->tensor_bytes += recipe->bytes;
    }
    qsort(job->recipes, job->count, sizeof *job->recipes, compare_recipes);
    return VKMOE_OK;
}

static const vkmoe_recipe *first_from(const vkmoe_segmenter *job, const vkmoe_tensor_file *file) {
    size_t low = 0, high = job->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (job->recipes[middle].file < file) low = middle + 1;
        else high = middle;
    }
    return job->recipes + low;
}

vkmoe_recipes vkmoe_segmenter_select(const vkmoe_segmenter *job, const vkmoe_tensor_file *file) {
    return (vkmoe_recipes){first_from(job, file), first_from(job, file + 1)};
}

void vkmoe_segmenter_release(vkmoe_segmenter *job) {
    for (size_t i = 0; i < job->count; i++) {
        free(job->recipes[i].name);
        free(job->recipes[i].spans);
    }
    free(job->recipes);
    free(job->replaced);
}

void vkmoe_segmenter_note(const vkmoe_segmenter *job, const char *format, ...) {
    vkmoe_segment_result *result = job->result;
    assert(result->note_count < VKMOE_SEGMENT_MAX_NOTES);
    char *note = result->notes[result->note_count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof result->notes[0], format, arguments);
    va_end(arguments);
    vkmoe_error printable;
    vkmoe_error_write(&printable, "%s", note);
    snprintf(note, sizeof result->notes[0], "%s", printable.message);
}
