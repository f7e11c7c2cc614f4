/* vkmoe devices */
#include "common/describe.h"
#include "common/device_options.h"

/* Prints, or adds to `list` if there is one. A device that did not open has a `problem` instead. */
static void report_device(const options *given, const vkmoe_device_info *info,
                          const vkmoe_device *device, const char *problem, json_object *list) {
    const vkmoe_kernel_report kernels =
        device ? vkmoe_device_get_kernels(device) : (vkmoe_kernel_report){0};
    const line unhelped = device ? precision_line(device, given->precision, NULL, 0) : (line){""};
    const char *note = unhelped.text[0] ? unhelped.text : NULL;
    if (list) {
        json_object *entry = add_child(list, device_json(info));
        put_text(entry, "problem", problem);
        put_text(entry, "note", note);
        if (device) put_kernels(entry, &kernels);
        else put_child(entry, "kernels", NULL);
        return;
    }
    print_line("%u: %s", info->index, device_line(info).text);
    print_field("driver", info->driver);
    print_field("unusable", problem);
    if (device) print_kernels(&kernels);
    print_field("note", note);
}

static int report_named(const options *given, json_object *list) {
    vkmoe_error error;
    vkmoe_device *device;
    TRY_LIBRARY(open_bare_device(given, given->device.device, &device, &error));
    report_device(given, vkmoe_device_get_info(device), device, NULL, list);
    close_device(device);
    return EXIT_OK;
}

static int report_all(const options *given, json_object *list) {
    vkmoe_error error;
    vkmoe_device_info devices[VKMOE_MAX_DEVICES];
    uint32_t count;
    TRY_LIBRARY(vkmoe_devices_list(devices, &count, &error));
    if (!count) return FAIL("there is no Vulkan device: install your GPU's Vulkan driver");
    for (uint32_t i = 0; i < count; i++) {
        const line index = line_of("%u", devices[i].index);

        vkmoe_device *device = NULL;
        const bool opened = open_bare_device(given, index.text, &device, &error) == VKMOE_OK;
        report_device(given, &devices[i], opened ? device : NULL, opened ? NULL : error.message,
                      list);
        close_device(device);
    }
    return EXIT_OK;
}

static int devices(const options *given) {
    json_object *document = json_object_new_object();
    json_object *list = GIVEN(given, JSON) ? put_list(document, "devices") : NULL;
    const int code = GIVEN(given, DEVICE) ? report_named(given, list) : report_all(given, list);
    if (list && code == EXIT_OK) print_json(document);
    else json_object_put(document);
    return code;
}

const command DEVICES_COMMAND = {
    .name = "devices",
    .summary = "List the Vulkan devices and the kernels that each gets",
    .usage = "[OPTION...]",
    .details =
        "Says why a device does not get faster kernels. With --device, lists that one alone.",
    .example = "--disable matrix",
    .model = MODEL_NONE,
    .accepted = OPTION_BIT(DEVICE) | OPTION_BIT(DISABLE) | OPTION_BIT(PRECISION),
    .run = devices,
};
