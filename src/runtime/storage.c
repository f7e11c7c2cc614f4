/* The folder in which a device keeps its files. */
#include "gpu/context.h"
#include "runtime/storage_pipelines.h"
#include "runtime/storage_tuning.h"
#include "util/file.h"

#include <stdlib.h>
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

static vkmoe_status use_folder(vkmoe_device *device, const char *folder, vkmoe_error *error) {
    vkmoe_storage *storage = &device->storage;
    free(storage->folder), free(storage->pipelines_path);
    storage->pipelines_path = NULL;
    storage->folder = folder ? vkmoe_text_print("%s", folder) : user_folder();
    if (!storage->folder) return VKMOE_FAIL_MEMORY(error);
    if (!*storage->folder) return vkmoe_tuning_load(device, NULL, true, error);
    storage->pipelines_path = path_of(device, "pipelines");
    if (!storage->pipelines_path) return VKMOE_FAIL_MEMORY(error);
    vkmoe_pipelines_load(device);
    char *tuning_path = path_of(device, "tuning");
    return tuning_path ? vkmoe_tuning_load(device, tuning_path, true, error)
                       : VKMOE_FAIL_MEMORY(error);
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
