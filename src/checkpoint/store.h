/* A model's tensors by name, over all of its files. */
#pragma once

#include "checkpoint/tensor.h"

enum { VKMOE_MAX_FILES = 20000, VKMOE_MAX_TENSORS = 2000000 };

typedef struct vkmoe_entry {
    const char *name;
    vkmoe_tensor_file *file;
    bool taken; /* by vkmoe_store_take, since a reader last cleared it */
} vkmoe_entry;

typedef struct vkmoe_entries {
    vkmoe_entry *begin, *end;
} vkmoe_entries;

typedef struct vkmoe_store {
    vkmoe_tensor_file *files; /* one that is not mapped is a shard, to be opened when needed */
    size_t file_count;
    const char *config;
    vkmoe_stamp *stamps;  /* of each file when the model was opened, and then of its config */
    vkmoe_entry *entries; /* sorted by name */
    size_t entry_count;
    struct json_object *index; /* of a sharded folder, where it owns the entries' names */
} vkmoe_store;

/* Makes room for files, which the caller then names and counts. */
vkmoe_status vkmoe_store_reserve(vkmoe_store *store, size_t files, vkmoe_error *error);

/* Maps a safetensors file and lists its tensors. With `npy_name` it may be a .npy instead, whose
 * array gets that name. A failure names the file, and leaves it closed. */
vkmoe_status vkmoe_store_open_file(vkmoe_tensor_file *file, const char *npy_name,
                                   vkmoe_error *error);

/* Makes the entries from the tensors of the open files. */
vkmoe_status vkmoe_store_gather(vkmoe_store *store, vkmoe_error *error);

/* Sorts the entries, and refuses a name that comes twice. */
vkmoe_status vkmoe_store_sort(vkmoe_store *store, vkmoe_error *error);

/* NULL if there is none of that name. Opens no file. */
vkmoe_entry *vkmoe_store_find(const vkmoe_store *store, const char *name);

/* The entries whose names start with `prefix`. */
vkmoe_entries vkmoe_store_find_all(const vkmoe_store *store, const char *prefix);

/* An entry's tensor. Opens its shard if need be. */
vkmoe_status vkmoe_store_take(vkmoe_entry *entry, const vkmoe_tensor **tensor, vkmoe_error *error);

/* Whether the file is open, or there to be opened. */
bool vkmoe_store_has_file(const vkmoe_tensor_file *file);

/* Takes the stamp of each file, of shards that are not yet open too, and of the model's config.
 * `config` is its path, which must outlive the store, or NULL. */
vkmoe_status vkmoe_store_watch(vkmoe_store *store, const char *config, vkmoe_error *error);

/* Returns the status of work on the files, unless one has changed since: that is then the error. */
vkmoe_status vkmoe_store_check(const vkmoe_store *store, vkmoe_status status, vkmoe_error *error);

void vkmoe_store_close(vkmoe_store *store);
