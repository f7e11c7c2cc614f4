/* Mapping files, and noticing that one changes while it is open. Messages here name the file. */
#pragma once

#include "util/error.h"
#include "util/platform.h"

/* Maps a whole file for reading. An empty file has no data. A file that is then cut short reads as
 * zeros, which vkmoe_mapping_check tells. */
bool vkmoe_platform_map(const char *path, vkmoe_bytes *mapping);

void vkmoe_platform_unmap(vkmoe_bytes mapping);

/* A file's identity, size and times at some moment. Zeroed if there was no file. */
typedef struct vkmoe_stamp {
    bool present;
    uint64_t volume, number, size;
    uint64_t written, touched; /* mtime and ctime */
    uint64_t links, mode;
} vkmoe_stamp;

vkmoe_stamp vkmoe_stamp_take(const char *path);

bool vkmoe_stamp_is_same_file(vkmoe_stamp a, vkmoe_stamp b);

/* Fails if the path led to a file then and does now, but not to the same unchanged one. */
vkmoe_status vkmoe_stamp_check(const char *path, vkmoe_stamp then, vkmoe_error *error);

/* To be called after reading a mapped file, with any address in it and the status of that reading.
 * Returns the status, unless the file has changed since it was mapped: whatever was read may then
 * be zeros or other data, and this is the error. */
vkmoe_status vkmoe_mapping_check(const void *data, vkmoe_status status, vkmoe_error *error);

/* Fails if any of the addresses is in a mapped file that has changed. */
vkmoe_status vkmoe_mapping_check_all(const void *const *addresses, size_t count,
                                     vkmoe_error *error);
