#include "runtime/instance.h"

#include "runtime/loader.h"
#include "shared.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

vkmoe_status vkmoe_instance_create(const VkInstanceCreateInfo *extras, vkmoe_vulkan *vulkan,
                                   vkmoe_error *error) {
    *vulkan = (vkmoe_vulkan){.get_instance_proc_addr = vkmoe_loader_open(),
                             .api_version = VK_API_VERSION_1_3};
    if (!vulkan->get_instance_proc_addr)
        return VKMOE_FAIL(
            error, VKMOE_ERROR_UNSUPPORTED,
            "the Vulkan loader is not installed (libvulkan1 on Debian); most GPU drivers bring it");
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "vkmoe",
                                           .apiVersion = vulkan->api_version};
    VkInstanceCreateInfo info = extras ? *extras : (VkInstanceCreateInfo){0};
    info.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
    info.pApplicationInfo = &application;
    VkInstance instance;
    VKMOE_TRY(
        vkmoe_vulkan_status(VKMOE_INSTANCE_FUNCTION(vulkan, CreateInstance)(&info, NULL, &instance),
                            "vkCreateInstance", error));
    vulkan->instance = instance;
    return VKMOE_OK;
}

void vkmoe_instance_destroy(const vkmoe_vulkan *vulkan) {
    if (vulkan->instance) VKMOE_INSTANCE_FUNCTION(vulkan, DestroyInstance)(vulkan->instance, NULL);
}

static vkmoe_device_kind kind_of(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return VKMOE_DEVICE_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return VKMOE_DEVICE_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return VKMOE_DEVICE_SOFTWARE;
    default: return VKMOE_DEVICE_OTHER;
    }
}

/* Fills `info`, and returns how good a default the device is. */
static uint64_t describe(const vkmoe_vulkan *vulkan, VkPhysicalDevice device, uint32_t index,
                         vkmoe_device_info *info) {
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties)(device, &all.properties);
    const bool new_enough = all.properties.apiVersion >= VK_API_VERSION_1_2;
    if (new_enough) VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties2)(device, &all);
    *info = (vkmoe_device_info){.index = index, .kind = kind_of(all.properties.deviceType)};
    snprintf(info->name, sizeof info->name, "%s", all.properties.deviceName);
    snprintf(info->driver, sizeof info->driver, "%s %s", driver.driverName, driver.driverInfo);

    VkPhysicalDeviceMemoryProperties memory;
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceMemoryProperties)(device, &memory);
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            info->memory_bytes = VKMOE_MAX(info->memory_bytes, memory.memoryHeaps[i].size);
    /* Dozen shows a GPU a second time, through Direct3D. */
    const uint64_t native = driver.driverID != VK_DRIVER_ID_MESA_DOZEN;
    return (uint64_t)new_enough << 63 | (uint64_t)info->kind << 60 | native << 59 |
           info->memory_bytes >> 8;
}

static vkmoe_status enumerate(const vkmoe_vulkan *vulkan, VkPhysicalDevice *devices,
                              uint32_t *count, vkmoe_error *error) {
    *count = VKMOE_MAX_DEVICES;
    const VkResult result =
        VKMOE_INSTANCE_FUNCTION(vulkan, EnumeratePhysicalDevices)(vulkan->instance, count, devices);
    /* The loader's way to say that drivers are installed and none found a device. */
    if (result == VK_ERROR_INITIALIZATION_FAILED) *count = 0;
    else VKMOE_TRY(vkmoe_vulkan_status(result, "vkEnumeratePhysicalDevices", error));
    if (*count) return VKMOE_OK;
    return VKMOE_FAIL(
        error, VKMOE_ERROR_UNSUPPORTED,
        "Vulkan found no device. Install your GPU's driver, or Mesa's lavapipe to run on the CPU");
}

vkmoe_status vkmoe_devices_list(vkmoe_device_info *devices, uint32_t *count, vkmoe_error *error) {
    vkmoe_vulkan vulkan;
    VkPhysicalDevice handles[VKMOE_MAX_DEVICES];
    *count = 0;
    VKMOE_TRY(vkmoe_instance_create(NULL, &vulkan, error));
    const vkmoe_status status = enumerate(&vulkan, handles, count, error);
    if (status != VKMOE_OK) *count = 0;
    for (uint32_t i = 0; i < *count; i++) describe(&vulkan, handles[i], i, &devices[i]);
    vkmoe_instance_destroy(&vulkan);
    return status;
}

static bool contains(const char *name, const char *part) {
    for (; *name; name++) {
        size_t same = 0;
        while (part[same] &&
               tolower((unsigned char)name[same]) == tolower((unsigned char)part[same]))
            same++;
        if (!part[same]) return true;
    }
    return false;
}

/* Up to two digits are an index. More, as in "4090", are part of a name. */
static bool is_named(const vkmoe_device_info *info, const char *wanted) {
    if (!wanted || !*wanted) return true;
    const size_t digits = strspn(wanted, "0123456789");
    if (digits <= 2 && !wanted[digits]) return strtoul(wanted, NULL, 10) == info->index;
    return contains(info->name, wanted);
}

vkmoe_status vkmoe_instance_pick(vkmoe_vulkan *vulkan, const char *wanted, vkmoe_device_info *info,
                                 vkmoe_error *error) {
    VkPhysicalDevice handles[VKMOE_MAX_DEVICES];
    uint32_t count;
    VKMOE_TRY(enumerate(vulkan, handles, &count, error));
    char names[sizeof error->message] = "";
    uint64_t best = 0;
    vulkan->physical_device = VK_NULL_HANDLE;
    for (uint32_t i = 0; i < count; i++) {
        vkmoe_device_info found;
        const uint64_t merit = describe(vulkan, handles[i], i, &found);
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%u: %s", i ? "; " : "", i, found.name);
        if (!is_named(&found, wanted) || (vulkan->physical_device && merit <= best)) continue;
        best = merit, *info = found, vulkan->physical_device = handles[i];
    }
    if (vulkan->physical_device) return VKMOE_OK;
    return VKMOE_REFUSE(error, "no device matches \"%s\". There is %s", wanted, names);
}
