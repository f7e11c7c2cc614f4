#include "lab/segment/plan.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_ELEMENT_BYTES = 8 };

vkmoe_status vkmoe_plan_check_input(const vkmoe_plan *plan, vkmoe_status status,
                                    vkmoe_error *error) {
    const vkmoe_checkpoint *input = plan->checkpoint;
    VKMOE_TRY(vkmoe_store_check(&input->store, input->outline.config_path, error));
    return status;
}

static vkmoe_status grow(vkmoe_plan *plan, vkmoe_error *error) {
    if (plan->count == VKMOE_MAX_TENSORS)
        return VKMOE_REFUSE(error, "the result would have more than %d tensors, which is the limit",
                            VKMOE_MAX_TENSORS);
    if (plan->count < plan->capacity) return VKMOE_OK;
    const size_t capacity = 2 * plan->capacity + 64;
    vkmoe_recipe *recipes = realloc(plan->recipes, capacity * sizeof *recipes);
    if (!recipes) return VKMOE_FAIL_MEMORY(error);
    plan->recipes = recipes;
    plan->capacity = capacity;
    return VKMOE_OK;
}

void vkmoe_plan_replace(vkmoe_plan *plan, const vkmoe_tensor *tensor) {
    const vkmoe_store *store = &plan->checkpoint->store;
    plan->replaced[vkmoe_store_find(store, tensor->name) - store->entries] = true;
}

vkmoe_status vkmoe_plan_add(vkmoe_plan *plan, char *name, vkmoe_converter converter,
                            uint32_t strips, vkmoe_recipe **recipe, vkmoe_error *error) {
    const vkmoe_status status = grow(plan, error);
    if (status != VKMOE_OK) {
        free(name);
        return status;
    }
    const vkmoe_entry *entry = vkmoe_store_find(&plan->checkpoint->store, converter.source->name);
    if (entry) vkmoe_plan_replace(plan, converter.source);
    *recipe = &plan->recipes[plan->count++];
    **recipe = (vkmoe_recipe){.name = name,
                              .shape = converter.source->shape,
                              .converter = converter,
                              .file = entry ? entry->file : NULL,
                              .strips = calloc(strips, sizeof(vkmoe_strip)),
                              .strip_count = strips,
                              .lines = 1};
    return name && (*recipe)->strips ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

/* A shard's tensor that the index omits is kept, and one that it puts elsewhere is stale. */
static vkmoe_status copy_rest(vkmoe_plan *plan, const vkmoe_tensor_file *file, vkmoe_error *error) {
    const vkmoe_store *store = &plan->checkpoint->store;
    for (const vkmoe_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        const vkmoe_entry *entry = vkmoe_store_find(store, tensor->name);
        if (entry && (entry->file != file || plan->replaced[entry - store->entries])) continue;
        vkmoe_recipe *copy;
        VKMOE_TRY(vkmoe_plan_add(plan, vkmoe_text_print("%s", tensor->name),
                                 vkmoe_converter_make(VKMOE_CONVERT_NOTHING, 1, tensor), 1, &copy,
                                 error));
        copy->file = file;
        copy->strips[0] = (vkmoe_strip){tensor->data, tensor->bytes, 0};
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

vkmoe_status vkmoe_plan_finish(vkmoe_plan *plan, vkmoe_error *error) {
    const vkmoe_store *store = &plan->checkpoint->store;
    const vkmoe_tensor *tensor;
    for (size_t i = 0; i < store->entry_count; i++)
        VKMOE_TRY(vkmoe_store_take(&store->entries[i], &tensor, error));
    for (size_t i = 0; i < store->file_count; i++)
        VKMOE_TRY(copy_rest(plan, &store->files[i], error));
    for (vkmoe_recipe *recipe = plan->recipes; recipe < plan->recipes + plan->count; recipe++) {
        for (uint32_t i = 0; i < recipe->strip_count; i++)
            recipe->bytes += recipe->strips[i].bytes / recipe->converter.in_bytes;
        recipe->bytes *= recipe->lines * recipe->converter.out_bytes;
        plan->result->tensor_bytes += recipe->bytes;
    }
    qsort(plan->recipes, plan->count, sizeof *plan->recipes, compare_recipes);
    return VKMOE_OK;
}

static const vkmoe_recipe *first_from(const vkmoe_plan *plan, const vkmoe_tensor_file *file) {
    size_t low = 0, high = plan->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (plan->recipes[middle].file < file) low = middle + 1;
        else high = middle;
    }
    return plan->recipes + low;
}

vkmoe_recipes vkmoe_plan_select(const vkmoe_plan *plan, const vkmoe_tensor_file *file) {
    return (vkmoe_recipes){first_from(plan, file), first_from(plan, file + 1)};
}

void vkmoe_plan_release(vkmoe_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->recipes[i].name);
        free(plan->recipes[i].strips);
    }
    free(plan->recipes);
    free(plan->replaced);
}

void vkmoe_plan_note(const vkmoe_plan *plan, const char *format, ...) {
    vkmoe_segment_result *result = plan->result;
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
