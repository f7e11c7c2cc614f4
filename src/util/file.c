#include "util/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TEMPORARY_NAMES = 1000 };

bool vkmoe_bytes_start_with(vkmoe_bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

const char *vkmoe_path_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(VKMOE_SEPARATORS, name[-1])) name--;
    return name;
}

bool vkmoe_path_is_inside(const char *path, const char *folder) {
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && strspn(path + length, VKMOE_SEPARATORS);
}

char *vkmoe_path_sibling(const char *path, const char *name) {
    const char *last = vkmoe_path_name(path);
    if (*last && vkmoe_platform_classify(path) == VKMOE_PATH_FOLDER)
        return vkmoe_text_print("%s/%s", path, name);
    return vkmoe_text_print("%.*s%s", (int)(last - path), path, name);
}

vkmoe_status vkmoe_path_find_sibling(const char *path, const char *name, char **found,
                                     vkmoe_error *error) {
    *found = vkmoe_path_sibling(path, name);
    if (!*found) return VKMOE_FAIL_MEMORY(error);
    if (vkmoe_platform_classify(*found) != VKMOE_PATH_ABSENT) return VKMOE_OK;
    free(*found);
    *found = NULL;
    return VKMOE_OK;
}

vkmoe_status vkmoe_file_fail(const char *action, vkmoe_error *error) {
    const int cause = errno;
    vkmoe_error_write(error, "cannot %s it: %s", action, strerror(cause));
    return cause == ENOMEM ? VKMOE_ERROR_MEMORY : VKMOE_ERROR_FILE;
}

vkmoe_status vkmoe_file_map(const char *path, vkmoe_bytes *mapping, vkmoe_error *error) {
    const vkmoe_path_kind kind = vkmoe_platform_classify(path);
    if (kind == VKMOE_PATH_ABSENT) return vkmoe_file_fail("open", error);
    /* Opening a pipe could wait for ever. */
    if (kind != VKMOE_PATH_FILE)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it is a %s, where a regular file is needed",
                          kind == VKMOE_PATH_FOLDER ? "folder" : "pipe or device");
    vkmoe_bytes bytes;
    if (!vkmoe_platform_map(path, &bytes)) return vkmoe_file_fail("read", error);
    if (!bytes.size) return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "the file is empty");
    if (vkmoe_bytes_start_with(bytes, "version https://git-lfs")) {
        vkmoe_platform_unmap(bytes);
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "it is a Git LFS pointer, not the file itself; run `git lfs pull` in "
                          "its folder, or download the model with `hf download`");
    }
    *mapping = bytes;
    return VKMOE_OK;
}

vkmoe_status vkmoe_temporary_create(const char *path, bool (*create)(const char *name, void *user),
                                    void *user, char **name, vkmoe_error *error) {
    vkmoe_status status = VKMOE_OK;
    for (unsigned attempt = 0; status == VKMOE_OK; attempt++) {
        *name = vkmoe_text_print("%s.%u.tmp", path, attempt);
        if (!*name) return VKMOE_FAIL_MEMORY(error);
        if (create(*name, user)) return VKMOE_OK;
        if (errno != EEXIST || attempt == TEMPORARY_NAMES)
            status = vkmoe_file_fail("create", error);
        free(*name);
    }
    *name = NULL;
    return status;
}

static const char *reason_to_keep(const char *path, const vkmoe_file_guard *guard) {
    const vkmoe_path_kind kind = vkmoe_platform_classify(path);
    if (kind == VKMOE_PATH_ABSENT) return NULL;
    if (kind != VKMOE_PATH_FILE) return "not a regular file";
    for (size_t i = 0; i < VKMOE_COUNT(guard->inputs); i++)
        if (guard->inputs[i] &&
            vkmoe_stamp_is_same_file(vkmoe_stamp_take(guard->inputs[i]), vkmoe_stamp_take(path)))
            return "the input";
    FILE *file = vkmoe_platform_open(path, "rb");
    if (!file) return "a file that cannot be read";
    vkmoe_file_start start = {.path = path};
    start.size = fread(start.text, 1, sizeof start.text - 1, file);
    fclose(file);
    return guard->judge(&start, guard->user);
}

vkmoe_status vkmoe_file_may_replace(const char *path, const vkmoe_file_guard *guard,
                                    vkmoe_error *error) {
    const char *reason = reason_to_keep(path, guard);
    if (!reason) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s will not replace %s, which is %s", guard->writer,
                      path, reason);
}
