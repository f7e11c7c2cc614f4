#include "runtime/device.h"

#include "model/validate.h"
#include "runtime/placement/budget.h"
#include "runtime/placement/spread.h"
#include "shared.h"
#include <math.h>
#include <stdlib.h>

#define GIB (1ULL << 30)

/* A family without graphics is the better one: with AMD's Windows driver, ggml ran far slower on
 * the graphics queue. Timestamps count for more, since passes cannot be timed without them. */
static vkmoe_status find_family(vkmoe_device *device, vkmoe_error *error) {
    const vkmoe_vulkan *vulkan = &device->vulkan;
    VkQueueFamilyProperties families[32];
    uint32_t count = VKMOE_COUNT(families);
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceQueueFamilyProperties)
    (vulkan->physical_device, &count, families);
    uint32_t best = 0;
    for (uint32_t i = 0; i < count; i++) {
        const VkQueueFlags flags = families[i].queueFlags;
        const uint32_t bits = families[i].timestampValidBits,
                       merit = 1 + (bits ? 2 : 0) + !(flags & VK_QUEUE_GRAPHICS_BIT);
        if (!(flags & VK_QUEUE_COMPUTE_BIT) || merit <= best) continue;
        best = merit, device->family = i, device->timestamp_bits = bits;
    }
    if (best) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the device has no compute queue");
}

static void read_limits(vkmoe_device *device) {
    const vkmoe_vulkan *vulkan = &device->vulkan;
    VkPhysicalDeviceMaintenance3Properties limits = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &limits};
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties2)(vulkan->physical_device, &all);
    /* This is a quarter of what drivers allow a GPU. Nothing watches a software device. */
    device->submission_seconds = device->info.kind == VKMOE_DEVICE_SOFTWARE ? INFINITY : 0.5;
    device->tick_seconds = 1e-9 * all.properties.limits.timestampPeriod;
    device->largest_buffer_bytes = limits.maxMemoryAllocationSize;
    device->slab_bytes = GIB; /* the least that a device may limit an allocation to */
    device->slice_bytes = GIB / 8;
    device->scratch_bytes =
        VKMOE_MIN(VKMOE_MIN(device->info.memory_bytes / 16, 2 * GIB), device->largest_buffer_bytes);
}

static vkmoe_status create_context(vkmoe_device *device, const VkDeviceCreateInfo *info,
                                   const vkmoe_device_params *params, vkmoe_error *error) {
    const vkmoe_vulkan *vulkan = &device->vulkan;
    VkDevice handle;
    VKMOE_TRY(vkmoe_vulkan_status(
        VKMOE_INSTANCE_FUNCTION(vulkan, CreateDevice)(vulkan->physical_device, info, NULL, &handle),
        "vkCreateDevice", error));
    device->handle = handle;
    const PFN_vkGetDeviceProcAddr get = VKMOE_INSTANCE_FUNCTION(vulkan, GetDeviceProcAddr);
    vkmoe_runtime_functions *vk = &device->vk;
    VKMOE_RUNTIME_FUNCTIONS(VKMOE_LOAD_FUNCTION)
    const VkPipelineCacheCreateInfo cache = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    VkPipelineCache pipelines;
    VKMOE_DEVICE_TRY(CreatePipelineCache, &cache, NULL, &pipelines);
    device->storage.pipelines = pipelines;
    const vkmoe_precision_params *asked =
        vkmoe_extension_find(params->next, VKMOE_EXTENSION_PRECISION);
    const vkmoe_precision_params precision = {{VKMOE_EXTENSION_PRECISION, NULL},
                                              asked ? asked->precision : VKMOE_PRECISION_DEFAULT};
    const vkmoe_context_params borrowed = {.vulkan = *vulkan,
                                           .device = handle,
                                           .device_info = info,
                                           .pipeline_cache = pipelines,
                                           .disabled = params->disabled,
                                           .next = &precision.head};
    return vkmoe_context_create(&borrowed, &device->context, error);
}

enum { MOST_EXTRA_EXTENSIONS = 14 };

static vkmoe_status set_up(vkmoe_device *device, const VkDeviceCreateInfo *extras,
                           const vkmoe_device_params *params, vkmoe_error *error) {
    const float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VKMOE_TRY(find_family(device, error));
    const vkmoe_memory_params *asked = vkmoe_extension_find(params->next, VKMOE_EXTENSION_MEMORY);
    if (asked) device->budget = *asked;
    VKMOE_TRY(vkmoe_budget_validate(&device->budget, error));
    VKMOE_TRY(vkmoe_heaps_read(device, error));
    queue.queueFamilyIndex = device->family;
    VkDeviceCreateInfo info = extras ? *extras : (VkDeviceCreateInfo){0};
    info.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO;
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queue;

    const char *names[MOST_EXTRA_EXTENSIONS + 2];
    uint32_t count = 0;
    for (; count < info.enabledExtensionCount; count++)
        names[count] = info.ppEnabledExtensionNames[count];
    const VkPhysicalDeviceMemoryPriorityFeaturesEXT urgency = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PRIORITY_FEATURES_EXT, (void *)info.pNext,
        VK_TRUE};
    if (device->heaps.has_budget) names[count++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (device->heaps.has_priority) {
        names[count++] = VK_EXT_MEMORY_PRIORITY_EXTENSION_NAME;
        info.pNext = &urgency;
    }
    info.enabledExtensionCount = count, info.ppEnabledExtensionNames = names;

    vkmoe_additions *additions;
    VKMOE_TRY(vkmoe_device_info_extend(&device->vulkan, &info, &additions, error));
    const vkmoe_status status = create_context(device, &info, params, error);
    vkmoe_additions_destroy(additions);
    VKMOE_TRY(status);
    read_limits(device);

    device->vk.GetDeviceQueue(device->handle, device->family, 0, &device->queue);
    return VKMOE_OK;
}

void vkmoe_device_join(vkmoe_device *device, vkmoe_device *member) {
    member->first = device, member->member_index = device->member_count++;
    device->members[member->member_index] = member;
}

static void detach_member(vkmoe_device *device) {
    if (device->handle) {
        vkmoe_queue_destroy(device);
        vkmoe_buffer_release(device, &device->staging);
        vkmoe_buffer_release(device, &device->tokens);
        vkmoe_buffer_release(device, &device->scratch);
        vkmoe_buffer_release(device, &device->window);
        vkmoe_pools_destroy(device->pools);
        vkmoe_plans_destroy(device);
        vkmoe_context_destroy(device->context);
        device->vk.DestroyPipelineCache(device->handle, device->storage.pipelines, NULL);
        device->vk.DestroyDevice(device->handle, NULL);
    }
    free(device->storage.folder);
    free(device->storage.pipelines_path);
    free(device->storage.tuning_path);
    vkmoe_spread_destroy(device->spread);
    free(device);
}

vkmoe_status vkmoe_device_attach(const vkmoe_vulkan *vulkan, const vkmoe_device_info *info,
                                 const VkDeviceCreateInfo *extras,
                                 const vkmoe_device_params *params, vkmoe_device **device,
                                 vkmoe_error *error) {
    *device = NULL;
    vkmoe_device *made = calloc(1, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->vulkan = *vulkan;
    made->info = *info;
    vkmoe_device_join(made, made);
    const vkmoe_status status = set_up(made, extras, params, error);
    if (status == VKMOE_OK) *device = made;
    else detach_member(made);
    return status;
}

void vkmoe_device_detach(vkmoe_device *device) {
    if (!device) return;
    while (device->member_count > 1) detach_member(device->members[--device->member_count]);
    detach_member(device);
}

vkmoe_status vkmoe_device_probe(vkmoe_device *device, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, VKMOE_PROBE_BYTES, VKMOE_FOR_STAGING,
                                   error));
    VKMOE_TRY(vkmoe_queue_begin(device, error));
    VKMOE_TRY(
        vkmoe_probe_record(device->context, device->open->commands, device->staging.range, error));
    vkmoe_queue_share(device, &device->staging, 0, VKMOE_PROBE_BYTES, true);
    VKMOE_TRY(vkmoe_queue_finish(device, error));
    vkmoe_probe_accept(device->context, device->staging.mapped);
    return VKMOE_OK;
}

const vkmoe_device_info *vkmoe_device_get_info(const vkmoe_device *device) { return &device->info; }

vkmoe_kernel_report vkmoe_device_get_kernels(const vkmoe_device *device) {
    return vkmoe_context_get_kernels(device->context);
}
