#include "lab/segment/staging.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TEMPORARY_NAMES = 1000, MAX_PATH_BYTES = 16384 };

static bool is_separator(char letter) { return letter && strchr(VKMOE_SEPARATORS, letter); }

const char *vkmoe_path_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !is_separator(name[-1])) name--;
    return name;
}

static bool spot_name(void *found, const char *name) {
    (void)name;
    *(bool *)found = true;
    return false;
}

static vkmoe_status resolve_existing(const char *output, char **target, vkmoe_error *error) {
    bool has_files = false;
    if (vkmoe_platform_classify(output) != VKMOE_PATH_FOLDER)
        return VKMOE_REFUSE(error, "the output is a file; give a new or empty folder");
    if (!vkmoe_platform_list(output, spot_name, &has_files)) return vkmoe_file_fail("read", error);
    if (has_files)
        return VKMOE_REFUSE(error, "the output is not empty; give a new or empty folder");
    *target = vkmoe_platform_resolve(output);
    return *target ? VKMOE_OK : vkmoe_file_fail("open", error);
}

static vkmoe_status resolve_new(const char *output, char **target, vkmoe_error *error) {
    const char *name = vkmoe_path_name(output);
    char *parent = vkmoe_text_print("%.*s.", (int)(name - output), output);
    if (!parent) return VKMOE_FAIL_MEMORY(error);
    char *resolved = vkmoe_platform_resolve(parent);
    const vkmoe_status status =
        resolved ? VKMOE_OK : vkmoe_file_fail("find the folder that would hold", error);
    if (resolved) *target = vkmoe_text_print("%s/%s", resolved, name);
    free(parent);
    free(resolved);
    return status == VKMOE_OK && !*target ? VKMOE_FAIL_MEMORY(error) : status;
}

bool vkmoe_path_is_inside(const char *path, const char *folder) {
    return strncmp(path, folder, strlen(folder)) == 0 && is_separator(path[strlen(folder)]);
}

static vkmoe_status check_outside(const char *target, const char *input_folder,
                                  vkmoe_error *error) {
    char *input = vkmoe_platform_resolve(input_folder);
    if (!input) return vkmoe_file_fail("find the model's folder to compare with", error);
    const bool inside = vkmoe_path_is_inside(target, input);
    free(input);
    return inside
               ? VKMOE_REFUSE(error, "the output is inside the model's folder; give one elsewhere")
               : VKMOE_OK;
}

vkmoe_status vkmoe_staging_choose(vkmoe_staging *staging, const char *output,
                                  const char *input_folder, vkmoe_error *error) {
    size_t length = strlen(output);
    if (!length) return VKMOE_REFUSE(error, "the output's name is empty");
    while (length > 1 && is_separator(output[length - 1])) length--;
    char *trimmed = vkmoe_text_print("%.*s", (int)length, output);
    if (!trimmed) return VKMOE_FAIL_MEMORY(error);
    staging->borrowed = vkmoe_platform_classify(trimmed) != VKMOE_PATH_ABSENT;
    vkmoe_status status =
        (staging->borrowed ? resolve_existing : resolve_new)(trimmed, &staging->target, error);
    free(trimmed);
    if (staging->target && input_folder)
        status = check_outside(staging->target, input_folder, error);
    return vkmoe_file_blame(output, status, error);
}

/* Moving the user's folder keeps its owner and permissions, and fails now for one that cannot be
 * renamed, such as a mount point. */
static vkmoe_status borrow(vkmoe_staging *staging, vkmoe_error *error) {
    vkmoe_platform_remove(staging->path);
    if (vkmoe_platform_replace(staging->target, staging->path)) return VKMOE_OK;
    vkmoe_error_write(error, "%s: cannot rename it: %s; give a new folder inside it",
                      staging->target, strerror(errno));
    free(staging->path);
    staging->path = NULL;
    return VKMOE_ERROR_FILE;
}

vkmoe_status vkmoe_staging_open(vkmoe_staging *staging, vkmoe_error *error) {
    for (unsigned attempt = 0; !staging->path; attempt++) {
        char *path = vkmoe_text_print("%s.%u.tmp", staging->target, attempt);
        if (!path) return VKMOE_FAIL_MEMORY(error);
        vkmoe_status status = VKMOE_OK;
        if (vkmoe_platform_create_folder(path)) staging->path = path;
        else if (errno != EEXIST || attempt == TEMPORARY_NAMES)
            status = vkmoe_file_blame(path, vkmoe_file_fail("create", error), error);
        if (!staging->path) free(path);
        VKMOE_TRY(status);
    }
    return staging->borrowed ? borrow(staging, error) : VKMOE_OK;
}

static bool remove_file(void *folder, const char *name) {
    char path[MAX_PATH_BYTES]; /* memory may be what ran out */
    if (snprintf(path, sizeof path, "%s/%s", (const char *)folder, name) < MAX_PATH_BYTES)
        vkmoe_platform_remove(path);
    return true;
}

vkmoe_status vkmoe_staging_close(vkmoe_staging *staging, vkmoe_status status, vkmoe_error *error) {
    if (status == VKMOE_OK && !vkmoe_platform_replace(staging->path, staging->target))
        status = vkmoe_file_blame(staging->target, vkmoe_file_fail("create", error), error);
    if (status != VKMOE_OK && staging->path) {
        vkmoe_platform_list(staging->path, remove_file, staging->path);
        if (!staging->borrowed || !vkmoe_platform_replace(staging->path, staging->target))
            vkmoe_platform_remove(staging->path);
    }
    free(staging->path);
    free(staging->target);
    return status;
}
