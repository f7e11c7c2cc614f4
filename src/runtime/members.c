/* Opens one device, or several that stand as one. */
#include "runtime/device.h"

#include "model/validate.h"
#include <stdlib.h>
#include <string.h>

/* Makes `*device`, or adds to it. */
static vkmoe_status open_member(vkmoe_vulkan vulkan, const vkmoe_device_params *params,
                                vkmoe_device **device, vkmoe_error *error) {
    vkmoe_device_info info;
    vkmoe_device *member;
    VKMOE_TRY(vkmoe_instance_pick(&vulkan, params->device, &info, error));
    vkmoe_status status = vkmoe_device_attach(&vulkan, &info, NULL, params, &member, error);
    if (member && *device) vkmoe_device_join(*device, member);
    else if (member) *device = member;
    if (status == VKMOE_OK && !params->unprobed) status = vkmoe_device_probe(member, error);
    if (status != VKMOE_OK) vkmoe_error_prefix(error, "%s", info.name);
    return status;
}

static vkmoe_status open_each(vkmoe_vulkan vulkan, const vkmoe_device_params *members,
                              uint32_t count, vkmoe_device **device, vkmoe_error *error) {
    for (uint32_t i = 0; i < count; i++) VKMOE_TRY(open_member(vulkan, &members[i], device, error));
    return VKMOE_OK;
}

/* Cuts `list` at its commas, in place. */
static vkmoe_status split(char *list, const vkmoe_device_params *params,
                          vkmoe_device_params *members, uint32_t *count, vkmoe_error *error) {
    for (char *name = list, *next; name; name = next) {
        char *end = name + strcspn(name, ",");
        next = *end ? end + 1 : NULL;
        name += strspn(name, " ");
        while (end > name && end[-1] == ' ') end--;
        *end = '\0';
        if (!*name || *count == VKMOE_MAX_DEVICES)
            return VKMOE_REFUSE(error,
                                "the list \"%.200s\" must name 1 to %u devices, with none empty",
                                params->device, VKMOE_MAX_DEVICES);
        members[*count] = *params;
        members[(*count)++].device = name;
    }
    return VKMOE_OK;
}

/* A name with commas is a list, unless a device has that name. */
static vkmoe_status open_named(vkmoe_vulkan vulkan, const vkmoe_device_params *params,
                               vkmoe_device **device, vkmoe_error *error) {
    vkmoe_device_info info;
    vkmoe_error why;
    const vkmoe_status named = params->device && strchr(params->device, ',')
                                   ? vkmoe_instance_pick(&vulkan, params->device, &info, &why)
                                   : VKMOE_OK;
    if (named == VKMOE_OK) return open_member(vulkan, params, device, error);
    if (named != VKMOE_ERROR_ARGUMENT) return VKMOE_FAIL(error, named, "%s", why.message);
    const size_t bytes = strlen(params->device) + 1;
    char *list = malloc(bytes);
    if (!list) return VKMOE_FAIL_MEMORY(error);
    vkmoe_device_params members[VKMOE_MAX_DEVICES];
    uint32_t listed = 0;
    vkmoe_status status =
        split(memcpy(list, params->device, bytes), params, members, &listed, error);
    if (status == VKMOE_OK) status = open_each(vulkan, members, listed, device, error);
    free(list);
    return status;
}

static vkmoe_status open_on_instance(const vkmoe_device_params *params, uint32_t count,
                                     bool may_list, vkmoe_device **device, vkmoe_error *error) {
    for (uint32_t i = 0; i < count; i++)
        VKMOE_TRY(vkmoe_extensions_allow("params", params[i].next,
                                         VKMOE_TAKES(PRECISION) | VKMOE_TAKES(MEMORY), error));
    vkmoe_vulkan vulkan;
    VKMOE_TRY(vkmoe_instance_create(NULL, &vulkan, error));
    const vkmoe_status status = may_list ? open_named(vulkan, params, device, error)
                                         : open_each(vulkan, params, count, device, error);
    if (status == VKMOE_OK) return VKMOE_OK;
    vkmoe_device_detach(*device);
    *device = NULL;
    vkmoe_instance_destroy(&vulkan);
    return status;
}

vkmoe_status vkmoe_device_open(const vkmoe_device_params *params, vkmoe_device **device,
                               vkmoe_error *error) {
    const vkmoe_device_params given = params ? *params : (vkmoe_device_params){0};
    *device = NULL;
    return open_on_instance(&given, 1, true, device, error);
}

vkmoe_status vkmoe_device_open_members(const vkmoe_device_params *members, uint32_t count,
                                       vkmoe_device **device, vkmoe_error *error) {
    *device = NULL;
    VKMOE_REQUIRE(members, error);
    VKMOE_TRY(vkmoe_count_validate("count", count, 1, VKMOE_MAX_DEVICES, error));
    return open_on_instance(members, count, false, device, error);
}

void vkmoe_device_close(vkmoe_device *device) {
    if (!device) return;
    const vkmoe_vulkan vulkan = device->vulkan;
    vkmoe_device_detach(device);
    vkmoe_instance_destroy(&vulkan);
}

uint32_t vkmoe_device_count_members(const vkmoe_device *device) { return device->member_count; }

vkmoe_device *vkmoe_device_get_member(vkmoe_device *device, uint32_t index) {
    return index < device->member_count ? device->members[index] : NULL;
}

vkmoe_counters vkmoe_device_get_counters(const vkmoe_device *member) { return member->counters; }

void vkmoe_device_reset_counters(vkmoe_device *device) {
    for (uint32_t i = 0; i < device->member_count; i++)
        device->members[i]->counters = (vkmoe_counters){0};
}
