/* The calls that differ between POSIX and Windows. Paths are UTF-8, and a failure sets errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32
#define VKMOE_SEPARATORS "/\\:"
#else
#define VKMOE_SEPARATORS "/"
#endif

typedef enum vkmoe_path_kind {
    VKMOE_PATH_ABSENT, /* or out of reach: errno says which */
    VKMOE_PATH_FILE,
    VKMOE_PATH_FOLDER,
    VKMOE_PATH_SPECIAL, /* a pipe or a device */
} vkmoe_path_kind;

typedef struct vkmoe_bytes {
    const uint8_t *data;
    size_t size;
} vkmoe_bytes;

/* Follows symbolic links. */
vkmoe_path_kind vkmoe_platform_classify(const char *path);

/* The absolute name of an existing file, to be freed. */
char *vkmoe_platform_resolve(const char *path);

/* A descriptor for reading, or -1. */
int vkmoe_platform_open_to_map(const char *path);

FILE *vkmoe_platform_open(const char *path, const char *mode);

/* Opens a new file for writing, or fails with EEXIST. */
FILE *vkmoe_platform_create(const char *path);

/* Waits until a flushed file is on the disk. */
bool vkmoe_platform_sync(FILE *file);

/* Renames in one step, over any file that is there. */
bool vkmoe_platform_replace(const char *from, const char *to);

/* Removes a file or an empty folder. */
void vkmoe_platform_remove(const char *path);

/* Makes one new folder, or fails with EEXIST. */
bool vkmoe_platform_create_folder(const char *path);

/* Makes a folder and its missing parents. One that is there already counts as made. */
bool vkmoe_platform_make_folder(const char *path);

/* Calls `visit` with each name in a folder but "." and "..", until it returns false. */
bool vkmoe_platform_list(const char *folder, bool (*visit)(void *user, const char *name),
                         void *user);

/* Takes the pages of a mapping out of the process's memory. They come back when they are read. */
void vkmoe_platform_evict(vkmoe_bytes mapping);

enum { VKMOE_VARIABLE_BYTES = 4096 };

/* From the environment. False where it is not set, or is too long. */
bool vkmoe_platform_get_variable(const char *name, char value[VKMOE_VARIABLE_BYTES]);
