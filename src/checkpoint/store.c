#include "checkpoint/store.h"

#include "checkpoint/npy.h"
#include "checkpoint/safetensors.h"
#include "model/validate.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

vkmoe_status vkmoe_store_reserve(vkmoe_store *store, size_t files, vkmoe_error *error) {
    if (files > VKMOE_MAX_FILES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "the model has %zu files; the limit is %d",
                          files, VKMOE_MAX_FILES);
    store->files = calloc(files + 1, sizeof *store->files);
    return store->files ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

static vkmoe_status list_tensors(vkmoe_tensor_file *file, const char *npy_name,
                                 vkmoe_error *error) {
    VKMOE_TRY(vkmoe_file_map(file->path, &file->mapping, error));
    if (npy_name && vkmoe_bytes_start_with(file->mapping, VKMOE_NPY_MAGIC))
        return vkmoe_npy_read(file, npy_name, error);
    if (npy_name && vkmoe_text_ends_with(file->path, ".npy"))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "it is not a .npy file, despite its name; write it with numpy.save");
    return vkmoe_safetensors_read(file, error);
}

vkmoe_status vkmoe_store_open_file(vkmoe_tensor_file *file, const char *npy_name,
                                   vkmoe_error *error) {
    const vkmoe_status status =
        vkmoe_file_blame(file->path, list_tensors(file, npy_name, error), error);
    const vkmoe_status checked = vkmoe_mapping_check(file->mapping.data, status, error);
    if (checked != VKMOE_OK) vkmoe_tensor_file_close(file);
    return checked;
}

vkmoe_status vkmoe_store_gather(vkmoe_store *store, vkmoe_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < store->file_count; i++) count += store->files[i].count;
    store->entries = calloc(count + 1, sizeof *store->entries);
    if (!store->entries) return VKMOE_FAIL_MEMORY(error);
    for (vkmoe_tensor_file *file = store->files; file < store->files + store->file_count; file++)
        for (size_t i = 0; i < file->count; i++)
            store->entries[store->entry_count++] =
                (vkmoe_entry){.name = file->tensors[i].name, .file = file};
    return vkmoe_store_sort(store, error);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const vkmoe_entry *)a)->name, ((const vkmoe_entry *)b)->name);
}

vkmoe_status vkmoe_store_sort(vkmoe_store *store, vkmoe_error *error) {
    vkmoe_entry *entries = store->entries;
    qsort(entries, store->entry_count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < store->entry_count; i++)
        if (compare_entries(&entries[i - 1], &entries[i]) == 0)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s: the model has two tensors named %s",
                              entries[i].file->path, entries[i].name);
    return VKMOE_OK;
}

/* The first entry whose first `length` bytes compare with `text` as `order` or above. */
static vkmoe_entry *bisect(const vkmoe_store *store, const char *text, size_t length, int order) {
    size_t low = 0, high = store->entry_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strncmp(store->entries[middle].name, text, length) < order) low = middle + 1;
        else high = middle;
    }
    return store->entries + low;
}

vkmoe_entry *vkmoe_store_find(const vkmoe_store *store, const char *name) {
    const vkmoe_entry key = {.name = name};
    return bsearch(&key, store->entries, store->entry_count, sizeof key, compare_entries);
}

vkmoe_entries vkmoe_store_find_all(const vkmoe_store *store, const char *prefix) {
    const size_t length = strlen(prefix);
    return (vkmoe_entries){bisect(store, prefix, length, 0), bisect(store, prefix, length, 1)};
}

bool vkmoe_store_has_file(const vkmoe_tensor_file *file) {
    return file->mapping.data || vkmoe_platform_classify(file->path) != VKMOE_PATH_ABSENT;
}

vkmoe_status vkmoe_store_take(vkmoe_entry *entry, const vkmoe_tensor **tensor, vkmoe_error *error) {
    vkmoe_tensor_file *file = entry->file;
    if (!vkmoe_store_has_file(file))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: this shard is missing, and it holds %s; download it into the "
                          "model's folder",
                          file->path, entry->name);
    if (!file->mapping.data) VKMOE_TRY(vkmoe_store_open_file(file, NULL, error));
    *tensor = vkmoe_tensor_file_find(file, entry->name);
    if (!*tensor)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: it lacks tensor %s, which the index puts there; download both from "
                          "the same revision",
                          file->path, entry->name);
    entry->taken = true;
    return VKMOE_OK;
}

vkmoe_status vkmoe_store_watch(vkmoe_store *store, const char *config, vkmoe_error *error) {
    vkmoe_views_watch(vkmoe_mapping_check_all);
    store->stamps = calloc(store->file_count + 1, sizeof *store->stamps);
    if (!store->stamps) return VKMOE_FAIL_MEMORY(error);
    for (size_t i = 0; i < store->file_count; i++)
        store->stamps[i] = vkmoe_stamp_take(store->files[i].path);
    if (config) store->stamps[store->file_count] = vkmoe_stamp_take(config);
    store->config = config;
    return vkmoe_store_check(store, VKMOE_OK, error);
}

vkmoe_status vkmoe_store_check(const vkmoe_store *store, vkmoe_status status, vkmoe_error *error) {
    for (size_t i = 0; i < store->file_count; i++) {
        VKMOE_TRY(vkmoe_mapping_check(store->files[i].mapping.data, VKMOE_OK, error));
        VKMOE_TRY(vkmoe_stamp_check(store->files[i].path, store->stamps[i], error));
        /* The right file is mapped, and what becomes of its path no longer matters. */
        if (store->files[i].mapping.data) store->stamps[i].present = false;
    }
    VKMOE_TRY(vkmoe_stamp_check(store->config, store->stamps[store->file_count], error));
    return status;
}

void vkmoe_store_close(vkmoe_store *store) {
    for (size_t i = 0; i < store->file_count; i++) {
        vkmoe_tensor_file_close(&store->files[i]);
        free(store->files[i].path);
    }
    free(store->files);
    free(store->stamps);
    free(store->entries);
    json_object_put(store->index);
    *store = (vkmoe_store){0};
}
