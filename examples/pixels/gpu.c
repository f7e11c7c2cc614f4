#include "gpu.h"

#include <string.h>

enum { MOST_DEVICES = 32, MOST_FAMILIES = 16 };

/* Compute goes to a family without graphics, else to a second queue, else to the graphics queue. */
static bool choose_queues(gpu *self, VkSurfaceKHR surface) {
    const VkQueueFlags both = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES, graphics = UINT32_MAX, compute = UINT32_MAX;
    vkGetPhysicalDeviceQueueFamilyProperties(self->physical, &count, families);
    for (uint32_t i = count; i--;) {
        VkBool32 presents;
        CHECK_VK(vkGetPhysicalDeviceSurfaceSupportKHR(self->physical, i, surface, &presents));
        if ((families[i].queueFlags & both) == both && presents) graphics = i;
        if ((families[i].queueFlags & both) == VK_QUEUE_COMPUTE_BIT) compute = i;
    }
    if (graphics == UINT32_MAX) return false;
    if (compute == UINT32_MAX) compute = graphics;
    self->graphics = (queue){.family = graphics};
    self->compute = (queue){.family = compute,
                            .index = compute == graphics && families[compute].queueCount > 1,
                            .timestamp_bits = families[compute].timestampValidBits};
    return true;
}

static int merit_of(const gpu *self) {
    switch (self->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 3;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 2;
    default: return self->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    }
}

static gpu choose_device(VkInstance instance, VkSurfaceKHR surface, const char *name) {
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    CHECK_VK(vkEnumeratePhysicalDevices(instance, &count, devices));
    gpu best = {0};
    for (uint32_t i = 0; i < count; i++) {
        gpu found = {.physical = devices[i]};
        vkGetPhysicalDeviceProperties(found.physical, &found.properties);
        if (found.properties.apiVersion < VK_API_VERSION_1_2 ||
            !strstr(found.properties.deviceName, name) || !choose_queues(&found, surface))
            continue;
        if (!best.physical || merit_of(&found) > merit_of(&best)) best = found;
    }
    if (!best.physical)
        FAIL("no Vulkan 1.2 device%s%s can draw to this window", *name ? " named " : "", name);
    return best;
}

static VkDeviceQueueCreateInfo queue_info(const queue *last) {
    static const float priorities[] = {1, 1};
    return (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = last->family,
                                     .queueCount = last->index + 1,
                                     .pQueuePriorities = priorities};
}

static void open_queue(VkDevice device, queue *q) {
    const VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = q->family};
    CHECK_VK(vkCreateCommandPool(device, &info, &HEAP, &q->pool));
    vkGetDeviceQueue(device, q->family, q->index, &q->handle);
}

static void print_log(void *user, const char *message) { fprintf(user, "vkmoe: %s\n", message); }

gpu gpu_create(const instance *instance, VkSurfaceKHR surface, const char *name) {
    gpu self = choose_device(instance->handle, surface, name ? name : "");
    const vkmoe_vulkan vulkan = {.get_instance_proc_addr = vkGetInstanceProcAddr,
                                 .instance = instance->handle,
                                 .api_version = INSTANCE_API_VERSION,
                                 .physical_device = self.physical,
                                 .allocator = &HEAP};
    const VkDeviceQueueCreateInfo queues[] = {queue_info(&self.compute),
                                              queue_info(&self.graphics)};
    const char *extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    /* The sample's own shaders use device addresses. vkmoe adds its features to this struct. */
    VkPhysicalDeviceVulkan12Features features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .bufferDeviceAddress = VK_TRUE};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &features,
                               .queueCreateInfoCount =
                                   self.compute.family == self.graphics.family ? 1 : 2,
                               .pQueueCreateInfos = queues,
                               .enabledExtensionCount = 1,
                               .ppEnabledExtensionNames = &extension};
    vkmoe_additions *additions;
    CHECK_VKMOE(vkmoe_device_info_extend, &vulkan, &info, &additions);
    CHECK_VK(vkCreateDevice(self.physical, &info, &HEAP, &self.device));
    volkLoadDevice(self.device);
    open_queue(self.device, &self.graphics);
    open_queue(self.device, &self.compute);

    const VkPipelineCacheCreateInfo cache = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    CHECK_VK(vkCreatePipelineCache(self.device, &cache, &HEAP, &self.cache));
    const vkmoe_context_params params = {.vulkan = vulkan,
                                         .device = self.device,
                                         .device_info = &info,
                                         .pipeline_cache = self.cache,
                                         .debug_utils = instance->messenger != VK_NULL_HANDLE,
                                         .log = print_log,
                                         .log_user = stdout};
    CHECK_VKMOE(vkmoe_context_create, &params, &self.context);
    vkmoe_additions_destroy(additions);
    return self;
}

void gpu_destroy(const gpu *self) {
    vkmoe_context_destroy(self->context);
    vkDestroyPipelineCache(self->device, self->cache, &HEAP);
    vkDestroyCommandPool(self->device, self->compute.pool, &HEAP);
    vkDestroyCommandPool(self->device, self->graphics.pool, &HEAP);
    vkDestroyDevice(self->device, &HEAP);
}

VkSemaphore gpu_create_semaphore(const gpu *self) {
    const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    VkSemaphore semaphore;
    CHECK_VK(vkCreateSemaphore(self->device, &info, &HEAP, &semaphore));
    return semaphore;
}
