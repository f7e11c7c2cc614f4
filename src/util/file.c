#include "util/file.h"

#include <errno.h>
#include <string.h>

bool vkmoe_bytes_start_with(vkmoe_bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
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
