/* Paths, and whole files: mapping them, writing them and keeping them from being replaced. */
#pragma once

#include "util/mapping.h"
#include "util/text.h"

bool vkmoe_bytes_start_with(vkmoe_bytes bytes, const char *prefix);

/* What follows a path's last separator. */
const char *vkmoe_path_name(const char *path);

/* For resolved paths. */
bool vkmoe_path_is_inside(const char *path, const char *folder);

/* The path of `name` in the folder that `path` is, or is in, to be freed. Links are not resolved,
 * since the neighbours of a link's target may have no useful names, as in a download cache. */
char *vkmoe_path_sibling(const char *path, const char *name);

/* The same, but `found` is NULL where nothing has that name. */
vkmoe_status vkmoe_path_find_sibling(const char *path, const char *name, char **found,
                                     vkmoe_error *error);

/* Puts the path before the message of a failed status, and returns the status. */
static inline vkmoe_status vkmoe_file_blame(const char *path, vkmoe_status status,
                                            vkmoe_error *error) {
    if (status != VKMOE_OK) vkmoe_error_prefix(error, "%s", path);
    return status;
}

/* "cannot ACTION it", with the cause that errno gives. */
vkmoe_status vkmoe_file_fail(const char *action, vkmoe_error *error);

/* Maps a regular file that is neither empty nor a Git LFS pointer. This call and the next two
 * leave it to the caller to name the file in the message. */
vkmoe_status vkmoe_file_map(const char *path, vkmoe_bytes *mapping, vkmoe_error *error);

/* Makes the first PATH.N.tmp that is not there, and gives its name, to be freed. `create` must fail
 * with EEXIST for one that is, which keeps two writers of one path apart. */
vkmoe_status vkmoe_temporary_create(const char *path, bool (*create)(const char *name, void *user),
                                    void *user, char **name, vkmoe_error *error);

/* Writes the pieces in order. The file appears whole, or whatever was there stays. It keeps the
 * old file's permissions, and links to it. <vkmoe/tokens.h> says what becomes of signals. */
vkmoe_status vkmoe_file_write(const char *path, const vkmoe_bytes *pieces, size_t count,
                              vkmoe_error *error);

/* The first bytes of a file, followed by zeros. */
typedef struct vkmoe_file_start {
    const char *path;
    size_t size;
    char text[4096 + 1];
} vkmoe_file_start;

/* Returns what the file is if it must be kept, such as "a GGUF file", and otherwise NULL. */
typedef const char *vkmoe_file_judge(const vkmoe_file_start *file, const void *user);

typedef struct vkmoe_file_guard {
    const char *writer;    /* the option or function that would write, for the message */
    const char *inputs[2]; /* files that it reads, or NULL */
    vkmoe_file_judge *judge;
    const void *user;
} vkmoe_file_guard;

/* Passes if nothing is at `path`, or a regular file that is no input and that the judge lets go.
 * Judging by content protects a file under any name and through any link. */
vkmoe_status vkmoe_file_may_replace(const char *path, const vkmoe_file_guard *guard,
                                    vkmoe_error *error);
