#include "lab/segment/new_folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PATH_BYTES = 16384 };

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

static vkmoe_status check_outside(const char *target, const char *config, vkmoe_error *error) {
    char *folder = vkmoe_path_sibling(config, ".");
    if (!folder) return VKMOE_FAIL_MEMORY(error);
    char *input = vkmoe_platform_resolve(folder);
    free(folder);
    if (!input) return vkmoe_file_fail("find the model's folder to compare with", error);
    const bool inside = vkmoe_path_is_inside(target, input);
    free(input);
    return inside
               ? VKMOE_REFUSE(error, "the output is inside the model's folder; give one elsewhere")
               : VKMOE_OK;
}

vkmoe_status vkmoe_new_folder_choose(vkmoe_new_folder *made, const char *output, const char *config,
                                     vkmoe_error *error) {
    size_t length = strlen(output);
    if (!length) return VKMOE_REFUSE(error, "the output's name is empty");
    while (length > 1 && strchr(VKMOE_SEPARATORS, output[length - 1])) length--;
    char *trimmed = vkmoe_text_print("%.*s", (int)length, output);
    if (!trimmed) return VKMOE_FAIL_MEMORY(error);
    made->borrowed = vkmoe_platform_classify(trimmed) != VKMOE_PATH_ABSENT;
    vkmoe_status status =
        (made->borrowed ? resolve_existing : resolve_new)(trimmed, &made->target, error);
    free(trimmed);
    if (made->target && config) status = check_outside(made->target, config, error);
    return vkmoe_file_blame(output, status, error);
}

/* Moving the user's folder keeps its owner and permissions, and fails now for one that cannot be
 * renamed, such as a mount point. */
static vkmoe_status borrow(vkmoe_new_folder *made, vkmoe_error *error) {
    vkmoe_platform_remove(made->path);
    if (vkmoe_platform_replace(made->target, made->path)) return VKMOE_OK;
    vkmoe_error_write(error, "%s: cannot rename it: %s; give a new folder inside it", made->target,
                      strerror(errno));
    free(made->path);
    made->path = NULL;
    return VKMOE_ERROR_FILE;
}

static bool create_folder(const char *name, void *user) {
    (void)user;
    return vkmoe_platform_create_folder(name);
}

vkmoe_status vkmoe_new_folder_open(vkmoe_new_folder *made, vkmoe_error *error) {
    const vkmoe_status status =
        vkmoe_temporary_create(made->target, create_folder, NULL, &made->path, error);
    VKMOE_TRY(vkmoe_file_blame(made->target, status, error));
    return made->borrowed ? borrow(made, error) : VKMOE_OK;
}

static bool remove_file(void *folder, const char *name) {
    char path[MAX_PATH_BYTES]; /* memory may be what ran out */
    if (snprintf(path, sizeof path, "%s/%s", (const char *)folder, name) < MAX_PATH_BYTES)
        vkmoe_platform_remove(path);
    return true;
}

vkmoe_status vkmoe_new_folder_close(vkmoe_new_folder *made, vkmoe_status status,
                                    vkmoe_error *error) {
    if (status == VKMOE_OK && !vkmoe_platform_replace(made->path, made->target))
        status = vkmoe_file_blame(made->target, vkmoe_file_fail("create", error), error);
    if (status != VKMOE_OK && made->path) {
        vkmoe_platform_list(made->path, remove_file, made->path);
        if (!made->borrowed || !vkmoe_platform_replace(made->path, made->target))
            vkmoe_platform_remove(made->path);
    }
    free(made->path);
    free(made->target);
    return status;
}
