#include "host/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 32 << 20, MOST = 64 };

struct engine engine;
vkmoe_error error;

static vkmoe_vulkan *const vulkan = &engine.params.vulkan;
static VkDebugUtilsMessengerEXT messenger;
static vkmoe_additions *additions;
static uint32_t family, pool_count;
static VkQueue queue;
static VkBuffer buffer;
static VkDeviceMemory memory;
static void *mapped;
static VkCommandPool pools[MOST];
static VkCommandBuffer pool_commands[MOST];

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "the host failed: %s\n", what);
    fflush(NULL);
    _Exit(1);
}

#define MUST(call) require((call) >= VK_SUCCESS, #call)
#define EXTENSION(name) ((PFN_##name)vkGetInstanceProcAddr(vulkan->instance, #name))

void engine_require(vkmoe_status status) { require(status == VKMOE_OK, error.message); }

static VKAPI_ATTR VkBool32 VKAPI_CALL keep_first(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                 VkDebugUtilsMessageTypeFlagsEXT type,
                                                 const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                 void *complaint) {
    (void)severity, (void)type;
    if (!*(char *)complaint) snprintf(complaint, sizeof engine.complaint, "%s", data->pMessage);
    return VK_FALSE;
}

static void create_instance(uint32_t flags) {
    const uint32_t validated = !(flags & ENGINE_UNVALIDATED);
    vulkan->get_instance_proc_addr = vkGetInstanceProcAddr;
    vulkan->api_version = flags & ENGINE_MINIMAL ? VK_API_VERSION_1_2 : VK_API_VERSION_1_3;
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .apiVersion = vulkan->api_version},
        .enabledLayerCount = validated,
        .ppEnabledLayerNames = (const char *[]){"VK_LAYER_KHRONOS_validation"},
        .enabledExtensionCount = validated,
        .ppEnabledExtensionNames = (const char *[]){VK_EXT_DEBUG_UTILS_EXTENSION_NAME}};
    const VkResult result = vkCreateInstance(&info, NULL, &vulkan->instance);
    require(result != VK_ERROR_LAYER_NOT_PRESENT, "the validation layer is not installed");
    require(result == VK_SUCCESS, "vkCreateInstance");
    if (!validated) return;
    const VkDebugUtilsMessengerCreateInfoEXT listener = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = keep_first,
        .pUserData = engine.complaint};
    MUST(EXTENSION(vkCreateDebugUtilsMessengerEXT)(vulkan->instance, &listener, NULL, &messenger));
}

/* The first GPU, else a CPU. VKMOE_TEST_DEVICE, an index or part of a name, narrows the choice. */
static bool pick_device(bool software) {
    const char *wanted = software ? NULL : getenv("VKMOE_TEST_DEVICE");
    VkPhysicalDevice devices[MOST];
    uint32_t count = MOST;
    MUST(vkEnumeratePhysicalDevices(vulkan->instance, &count, devices));
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties found;
        vkGetPhysicalDeviceProperties(devices[i], &found);
        char index[16];
        snprintf(index, sizeof index, "%u", i);
        const bool cpu = found.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
        const bool named = !wanted || (strlen(wanted) > 2 ? strstr(found.deviceName, wanted) != NULL
                                                          : strcmp(index, wanted) == 0);
        if (!named || (software && !cpu) || (cpu && vulkan->physical_device)) continue;
        vulkan->physical_device = devices[i], engine.properties = found;
        if (!cpu) break;
    }
    require(software || vulkan->physical_device, "no device matches");
    return vulkan->physical_device != VK_NULL_HANDLE;
}

static uint32_t pick_family(void) {
    VkQueueFamilyProperties families[MOST];
    uint32_t count = MOST, best = MOST;
    vkGetPhysicalDeviceQueueFamilyProperties(vulkan->physical_device, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        const VkQueueFlags can = families[i].queueFlags;
        if (!(can & VK_QUEUE_COMPUTE_BIT) || !families[i].timestampValidBits) continue;
        if (best == MOST || !(can & VK_QUEUE_GRAPHICS_BIT)) best = i;
    }
    require(best != MOST, "no queue computes and has timestamps");
    return best;
}

static void create_device(uint32_t flags) {
    static const float priority = 1;
    static VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                             .queueCount = 1,
                                             .pQueuePriorities = &priority};
    static VkPhysicalDeviceBufferDeviceAddressFeatures addresses = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
        .bufferDeviceAddress = VK_TRUE};
    static VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                      .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos = &queues};
    queues.queueFamilyIndex = family = pick_family();
    if (flags & ENGINE_MINIMAL) info.pNext = &addresses;
    else engine_require(vkmoe_device_info_extend(vulkan, &info, &additions, &error));
    MUST(vkCreateDevice(vulkan->physical_device, &info, NULL, &engine.device));
    vkGetDeviceQueue(engine.device, family, 0, &queue);
    engine.params.device = engine.device, engine.params.device_info = &info;
}

static uint32_t coherent_type(uint32_t allowed) {
    const VkMemoryPropertyFlags wanted =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(vulkan->physical_device, &all);
    uint32_t type = 0;
    while (!(allowed >> type & 1) || (all.memoryTypes[type].propertyFlags & wanted) != wanted)
        type++;
    return type;
}

static void create_buffer(void) {
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = BUFFER_BYTES,
                                     .usage = VKMOE_BUFFER_USAGE};
    MUST(vkCreateBuffer(engine.device, &info, NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(engine.device, buffer, &needs);
    const VkMemoryAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .pNext = &(VkMemoryAllocateFlagsInfo){.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                              .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT},
        .allocationSize = needs.size,
        .memoryTypeIndex = coherent_type(needs.memoryTypeBits)};
    MUST(vkAllocateMemory(engine.device, &allocation, NULL, &memory));
    MUST(vkBindBufferMemory(engine.device, buffer, memory, 0));
    MUST(vkMapMemory(engine.device, memory, 0, VK_WHOLE_SIZE, 0, &mapped));
}

/* The validation layer reports here whatever was left undestroyed. */
static void close_engine(void) {
    for (uint32_t i = 0; i < pool_count; i++) vkDestroyCommandPool(engine.device, pools[i], NULL);
    vkDestroyQueryPool(engine.device, engine.timestamps, NULL);
    vkDestroyBuffer(engine.device, buffer, NULL);
    vkFreeMemory(engine.device, memory, NULL);
    vkDestroyDevice(engine.device, NULL);
    vkmoe_additions_destroy(additions);
    if (messenger) EXTENSION(vkDestroyDebugUtilsMessengerEXT)(vulkan->instance, messenger, NULL);
    vkDestroyInstance(vulkan->instance, NULL);
    require(!*engine.complaint, engine.complaint);
}

bool engine_open(uint32_t flags) {
    create_instance(flags);
    if (!pick_device(flags & ENGINE_SOFTWARE)) return false;
    create_device(flags);
    create_buffer();
    const VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = ENGINE_QUERIES};
    MUST(vkCreateQueryPool(engine.device, &queries, NULL, &engine.timestamps));
    engine_pool();
    atexit(close_engine);
    return true;
}

vkmoe_context *engine_context(const vkmoe_context_params *params) {
    vkmoe_context *context;
    engine_require(vkmoe_context_create(params, &context, &error));
    const vkmoe_range answer = engine_take(VKMOE_PROBE_BYTES);
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    engine_require(vkmoe_probe_record(context, commands, answer, &error));
    engine_finish(commands);
    vkmoe_probe_accept(context, engine_bytes(answer));
    return context;
}

vkmoe_range engine_take(VkDeviceSize bytes) {
    const vkmoe_range range = {buffer, (engine.used_bytes + 31) / 32 * 32 + 16, bytes};
    engine.used_bytes = range.offset + bytes;
    require(engine.used_bytes <= BUFFER_BYTES, "its buffer is full");
    return range;
}

void *engine_bytes(vkmoe_range range) { return (uint8_t *)mapped + range.offset; }

VkCommandPool engine_pool(void) {
    require(pool_count < MOST, "it has too many pools");
    const VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = family};
    MUST(vkCreateCommandPool(engine.device, &info, NULL, &pools[pool_count]));
    const VkCommandBufferAllocateInfo one = {.sType =
                                                 VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = pools[pool_count],
                                             .commandBufferCount = 1};
    MUST(vkAllocateCommandBuffers(engine.device, &one, &pool_commands[pool_count]));
    return pools[pool_count++];
}

VkCommandBuffer engine_begin(VkCommandPool pool) {
    uint32_t i = 0;
    while (pool && pools[i] != pool) i++;
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    MUST(vkResetCommandPool(engine.device, pools[i], 0));
    MUST(vkBeginCommandBuffer(pool_commands[i], &info));
    return pool_commands[i];
}

void engine_end(VkCommandBuffer commands) {
    const VkMemoryBarrier all = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                 .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                 .dstAccessMask =
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &all, 0, NULL, 0, NULL);
    MUST(vkEndCommandBuffer(commands));
}

void engine_submit(VkCommandBuffer commands) {
    const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers = &commands};
    MUST(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE));
    MUST(vkQueueWaitIdle(queue));
}

void engine_finish(VkCommandBuffer commands) {
    engine_end(commands);
    engine_submit(commands);
}
