#include "device_options.h"

#include <string.h>

void warn_of_software(const vkmoe_device_info *device) {
    if (device->kind == VKMOE_DEVICE_SOFTWARE)
        complain("no usable GPU was found, so this runs on the CPU, in %s; see 'vkmoe devices', or "
                 "name it with --device",
                 device->name);
}

vkmoe_status open_bare_device(const options *given, const char *name, vkmoe_device **device,
                              vkmoe_error *error) {
    const vkmoe_precision_params precision = {
        {VKMOE_EXTENSION_PRECISION, GIVEN(given, MEMORY) ? &given->memory.head : NULL},
        given->precision};
    vkmoe_device_params params = given->device;
    params.device = name, params.next = &precision.head;
    const vkmoe_status status = vkmoe_device_open(&params, device, error);
    if (status == VKMOE_OK && !name) warn_of_software(vkmoe_device_get_info(*device));
    return status;
}

int open_device(const options *given, const char *name, vkmoe_device **device) {
    vkmoe_error error;
    progress_show("opening the device");
    TRY_LIBRARY(open_bare_device(given, name, device, &error));
    vkmoe_status status = vkmoe_device_use_folder(*device, NULL, &error);
    if (given->tuning)
        status = vkmoe_device_load_tuning(
            *device, strcmp(given->tuning, "none") ? given->tuning : NULL, &error);
    if (status != VKMOE_OK) complain("ignoring %s; 'vkmoe tune' makes a new one", error.message);
    return EXIT_OK;
}

void close_device(vkmoe_device *device) {
    const char *warning = device ? vkmoe_device_get_warning(device) : NULL;
    if (warning) complain("%s", warning);
    vkmoe_device_close(device);
}
