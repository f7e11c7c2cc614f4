/* Whole files: mapping them and writing them. */
#ifndef VKMOE_UTIL_FILE_H
#define VKMOE_UTIL_FILE_H

#include "util/platform.h"
#include "util/text.h"

bool vkmoe_bytes_start_with(vkmoe_bytes bytes, const char *prefix);

/* Puts the path before the message of a failed status, and returns the status. */
static inline vkmoe_status vkmoe_file_blame(const char *path, vkmoe_status status,
                                            vkmoe_error *error) {
    if (status != VKMOE_OK) vkmoe_error_prefix(error, "%s", path);
    return status;
}

/* "cannot ACTION it", with the cause that errno gives. */
vkmoe_status vkmoe_file_fail(const char *action, vkmoe_error *error);

/* Maps a regular file that is neither empty nor a Git LFS pointer. Unlike most messages here,
 * this one and the next leave naming the file to the caller. */
vkmoe_status vkmoe_file_map(const char *path, vkmoe_bytes *mapping, vkmoe_error *error);

/* Writes the pieces in order. The file appears whole, or whatever was there stays. It keeps the
 * old file's permissions, and links to it. <vkmoe/tokens.h> says what becomes of signals. */
vkmoe_status vkmoe_file_write(const char *path, const vkmoe_bytes *pieces, size_t count,
                              vkmoe_error *error);

#endif
