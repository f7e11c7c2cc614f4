/* Opening all parts of a GGUF: NAME-00001-of-0000N.gguf and so on, or a single file. */
#include "checkpoint/gguf_outline.h"
#include "checkpoint/sources.h"

#include <stdlib.h>
#include <string.h>

#define SUFFIX "-%05u-of-%05u.gguf"

typedef struct split {
    uint32_t number; /* from 0 */
    uint32_t count;
    uint32_t tensors; /* in all parts; 0 if not stated */
} split;

static vkmoe_status read_split(vkmoe_gguf_keys *keys, split *place) {
    keys->scope = "split";
    *place = (split){.count = vkmoe_gguf_read_count(keys, "count", 1)};
    if (!place->count) place->count = 1; /* Merging parts leaves a count of 0. */
    if (place->count == 1) return keys->status;
    place->number = vkmoe_gguf_read_count(keys, "no", 0);
    place->tensors = vkmoe_gguf_read_count(keys, "tensors.count", 0);
    return keys->status;
}

static int compare_keys(const void *left, const void *right) {
    const vkmoe_bytes a = ((const vkmoe_gguf_key *)left)->name,
                      b = ((const vkmoe_gguf_key *)right)->name;
    return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

/* Readers could differ on which of two values counts. Sorts the keys. */
static vkmoe_status check_unique(vkmoe_gguf_keys *keys, vkmoe_error *error) {
    qsort(keys->items, keys->count, sizeof *keys->items, compare_keys);
    for (const vkmoe_gguf_key *key = keys->items + 1; key < keys->items + keys->count; key++)
        if (compare_keys(key - 1, key) == 0)
            return vkmoe_gguf_fail_key(key, "given only once", error);
    return VKMOE_OK;
}

static vkmoe_status read_header(vkmoe_tensor_file *file, vkmoe_gguf_keys *keys,
                                vkmoe_error *error) {
    VKMOE_TRY(vkmoe_file_map(file->path, &file->mapping, error));
    VKMOE_TRY(vkmoe_gguf_read(file, keys, error));
    return check_unique(keys, error);
}

vkmoe_status vkmoe_gguf_visit_keys(const char *path, vkmoe_key_visitor *visit, void *user,
                                   vkmoe_error *error) {
    VKMOE_REQUIRE(path, error);
    VKMOE_REQUIRE(visit, error);
    vkmoe_tensor_file file = {.path = vkmoe_text_print("%s", path)};
    if (!file.path) return VKMOE_FAIL_MEMORY(error);
    vkmoe_gguf_keys keys = {0};
    vkmoe_status status = vkmoe_file_blame(path, read_header(&file, &keys, error), error);
    for (size_t i = 0; status == VKMOE_OK && i < keys.count; i++)
        vkmoe_gguf_visit(&keys.items[i], visit, user);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    free(keys.items);
    vkmoe_tensor_file_close(&file);
    free(file.path);
    return status;
}

/* Takes an outline to fill if the file turns out to be a first part. */
static vkmoe_status open_part(vkmoe_tensor_file *file, split *place, vkmoe_outline *outline,
                              vkmoe_error *error) {
    vkmoe_gguf_keys keys = {0};
    vkmoe_status status = read_header(file, &keys, error);
    if (status == VKMOE_OK) status = read_split(&keys, place);
    if (status == VKMOE_OK && place->number == 0 && !outline->layers)
        status = vkmoe_gguf_outline(keys, outline);
    free(keys.items);
    return vkmoe_file_blame(file->path, status, error);
}

static vkmoe_status open_other_part(const char *path, split wanted, vkmoe_tensor_file *file,
                                    vkmoe_outline *outline, vkmoe_error *error) {
    const int stem = (int)strlen(path) - snprintf(NULL, 0, SUFFIX, 1U, wanted.count);
    file->path = vkmoe_text_print("%.*s" SUFFIX, stem, path, wanted.number + 1, wanted.count);
    if (!file->path) return VKMOE_FAIL_MEMORY(error);
    if (!vkmoe_store_has_file(file))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: part %u of %u is missing; download it beside the others", file->path,
                          wanted.number + 1, wanted.count);
    split found = {0};
    VKMOE_TRY(open_part(file, &found, outline, error));
    if (found.number != wanted.number || found.count != wanted.count)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: its split keys make it part %u of %u, unlike its name", file->path,
                          found.number + 1, found.count);
    return VKMOE_OK;
}

/* The store has the file at `path`, which is at `place` among the parts. */
static vkmoe_status open_other_parts(const char *path, split place, vkmoe_store *store,
                                     vkmoe_outline *outline, vkmoe_error *error) {
    char suffix[40];
    snprintf(suffix, sizeof suffix, SUFFIX, place.number + 1, place.count);
    if (place.number >= place.count || !vkmoe_text_ends_with(path, suffix))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: it is part %u of %u, so its name must end in %s for the other parts "
                          "to be found",
                          path, place.number + 1, place.count, suffix);
    size_t tensors = store->files[0].count;
    for (split other = {.count = place.count}; other.number < place.count; other.number++) {
        if (other.number == place.number) continue;
        vkmoe_tensor_file *file = &store->files[store->file_count++];
        VKMOE_TRY(open_other_part(path, other, file, outline, error));
        tensors += file->count;
        if (tensors > VKMOE_MAX_TENSORS)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s: the parts hold more than %d tensors",
                              path, VKMOE_MAX_TENSORS);
    }
    if (place.tensors && tensors != place.tensors)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: split.tensors.count is %u, but the parts hold %zu; download all "
                          "from the same upload",
                          path, place.tensors, tensors);
    return VKMOE_OK;
}

vkmoe_status vkmoe_gguf_open(const char *path, vkmoe_store *store, vkmoe_outline *outline,
                             vkmoe_error *error) {
    vkmoe_tensor_file given = {.path = vkmoe_text_print("%s", path)};
    if (!given.path) return VKMOE_FAIL_MEMORY(error);
    split place = {0};
    vkmoe_status status = open_part(&given, &place, outline, error);
    if (status == VKMOE_OK)
        status = vkmoe_file_blame(path, vkmoe_store_reserve(store, place.count, error), error);
    if (status != VKMOE_OK) {
        vkmoe_tensor_file_close(&given);
        free(given.path);
        return status;
    }
    store->files[store->file_count++] = given;
    if (place.count > 1) VKMOE_TRY(open_other_parts(path, place, store, outline, error));
    return vkmoe_store_gather(store, error);
}
