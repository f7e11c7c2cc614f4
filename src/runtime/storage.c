/* The folder in which a device keeps its files, and the tuning file there or elsewhere. */
#include "gpu/tuning.h"
#include "runtime/storage_pipelines.h"
#include "util/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/storage.h>

/* Empty where the user has none. */
static char *user_folder(void) {
    static const char *const PLACES[][2] = {
        {"VKMOE_CACHE", ""},
#ifdef _WIN32
        {"LOCALAPPDATA", "\\vkmoe"},
#else
        {"XDG_CACHE_HOME", "/vkmoe"},
        {"HOME", "/.cache/vkmoe"},
#endif
    };
    for (size_t i = 0; i < VKMOE_COUNT(PLACES); i++) {
        char value[VKMOE_VARIABLE_BYTES];
        if (vkmoe_platform_get_variable(PLACES[i][0], value) && (*value || i == 0))
            return vkmoe_text_print("%s%s", value, PLACES[i][1]);
    }
    return vkmoe_text_print("%s", "");
}

/* The name leaves out the driver's version, so that an update replaces a file, or finds it stale.
 */
static char *path_of(const vkmoe_device *device, const char *kind) {
    const vkmoe_capabilities *ids = &device->context->capabilities;
    return vkmoe_text_print("%s/%04x-%04x-%u.%s", device->storage.folder, ids->vendor_id,
                            ids->device_id, ids->driver_id, kind);
}

static vkmoe_status read_tuning(vkmoe_device *device, bool optional, char *others,
                                vkmoe_error *error) {
    const char *path = device->storage.tuning_path;
    vkmoe_tuned_clear(device->context);
    if (!path || (optional && vkmoe_platform_classify(path) == VKMOE_PATH_ABSENT)) return VKMOE_OK;
    vkmoe_bytes file;
    VKMOE_TRY(vkmoe_file_blame(path, vkmoe_file_map(path, &file, error), error));
    const vkmoe_status status =
        vkmoe_tuning_split(device->context, file.data, file.size, others, error);
    vkmoe_platform_unmap(file);
    return vkmoe_file_blame(path, status, error);
}

/* Makes the file at `path` the device's tuning. It takes over the string, which may be NULL. */
static vkmoe_status load_tuning(vkmoe_device *device, char *path, bool optional,
                                vkmoe_error *error) {
    free(device->storage.tuning_path);
    device->storage.tuning_path = path;
    return read_tuning(device, optional, NULL, error);
}

static vkmoe_status use_folder(vkmoe_device *device, const char *folder, vkmoe_error *error) {
    vkmoe_storage *storage = &device->storage;
    free(storage->folder), free(storage->pipelines_path);
    storage->pipelines_path = NULL;
    storage->folder = folder ? vkmoe_text_print("%s", folder) : user_folder();
    if (!storage->folder) return VKMOE_FAIL_MEMORY(error);
    if (!*storage->folder) return load_tuning(device, NULL, true, error);
    storage->pipelines_path = path_of(device, "pipelines");
    if (!storage->pipelines_path) return VKMOE_FAIL_MEMORY(error);
    vkmoe_pipelines_load(device);
    char *tuning_path = path_of(device, "tuning");
    return tuning_path ? load_tuning(device, tuning_path, true, error) : VKMOE_FAIL_MEMORY(error);
}

vkmoe_status vkmoe_device_use_folder(vkmoe_device *device, const char *folder, vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 0; i < device->member_count; i++) {
        const vkmoe_status used = use_folder(device->members[i], folder, error);
        if (used != VKMOE_OK) status = used;
    }
    return status;
}

vkmoe_status vkmoe_device_load_tuning(vkmoe_device *device, const char *path, vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = device->member_count; i-- > 0;) {
        char *copy = path ? vkmoe_text_print("%s", path) : NULL;
        if (path && !copy) return VKMOE_FAIL_MEMORY(error);
        status = load_tuning(device->members[i], copy, false, i ? NULL : error);
    }
    return status;
}

uint32_t vkmoe_device_count_tuned(const vkmoe_device *device) {
    return device->context->tuned.count;
}

const char *vkmoe_device_get_tuning_path(const vkmoe_device *device) {
    return device->storage.tuning_path;
}

static bool is_in_folder(const vkmoe_storage *storage) {
    const size_t stem =
        storage->pipelines_path ? strlen(storage->pipelines_path) - strlen("pipelines") : 0;
    return stem && !strncmp(storage->tuning_path, storage->pipelines_path, stem) &&
           !strcmp(storage->tuning_path + stem, "tuning");
}

/* Reads the file again, since another run may have added to it. */
static vkmoe_status prepare_to_save(vkmoe_device *device, char *others, vkmoe_error *error) {
    const vkmoe_storage *storage = &device->storage;
    if (!storage->tuning_path)
        return VKMOE_REFUSE(error, "there is neither a folder nor a file to keep the tuning in");
    if (is_in_folder(storage) && !vkmoe_platform_make_folder(storage->folder))
        return errno == ENOMEM ? VKMOE_FAIL_MEMORY(error)
                               : VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s: %s", storage->folder,
                                            strerror(errno));
    vkmoe_error why;
    const vkmoe_status status = read_tuning(device, true, others, &why);
    if (status == VKMOE_OK) return VKMOE_OK;
    *others = '\0';
    if (status == VKMOE_ERROR_FILE && is_in_folder(storage)) return VKMOE_OK;
    return VKMOE_FAIL(error, status, "%s, so it is not written over", why.message);
}

/* `text` is empty, with room for the other devices' parts and then this one's. */
static vkmoe_status save(vkmoe_device *device, const vkmoe_description *description,
                         const vkmoe_tuning *tuning, char *text, vkmoe_error *error) {
    VKMOE_TRY(prepare_to_save(device, text, error));
    if (!description) return VKMOE_OK;
    VKMOE_REQUIRE(tuning, error);
    VKMOE_TRY(vkmoe_description_validate(description, error));
    vkmoe_tuned_layer layer = vkmoe_tuned_layer_of(device->context, description);
    VKMOE_TRY(vkmoe_knobs_find(device->context, description, tuning, layer.knobs, error));
    VKMOE_TRY(vkmoe_tuned_add(device->context, &layer, error));
    const char *path = device->storage.tuning_path;
    size_t bytes = strlen(text);
    bytes += vkmoe_tuned_print(device->context, text + bytes);
    if (bytes > VKMOE_MAX_TUNING_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s: it would have over %u bytes", path,
                          VKMOE_MAX_TUNING_BYTES);
    const vkmoe_bytes whole = {(const uint8_t *)text, bytes};
    return vkmoe_file_blame(path, vkmoe_file_write(path, &whole, 1, error), error);
}

vkmoe_status vkmoe_device_save_tuning(vkmoe_device *device, const vkmoe_description *description,
                                      const vkmoe_tuning *tuning, vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    char *text = calloc(2, VKMOE_MAX_TUNING_BYTES + 1);
    if (!text) return VKMOE_FAIL_MEMORY(error);
    const vkmoe_status status = save(device, description, tuning, text, error);
    free(text);
    return status;
}
