/* Runs a layer through vkmoe's runtime and on a Vulkan device of its own, and verifies both. Its
 * own Vulkan calls would crash or fail to link if vkmoe defined the loader's symbols, or volk's. */
#ifdef VOLK_SOURCE
#include VOLK_SOURCE
#else
#include <vulkan/vulkan.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/core.h>
#include <vkmoe/generate.h>
#include <vkmoe/reference.h>
#ifndef CORE_ONLY
#include <vkmoe/vkmoe.h>
#endif

enum { HIDDEN = 32, EXPERTS = 4, TOP_K = 2, TOKENS = 3, ALIGNMENT = 256 };
#define MEMORY_BYTES ((VkDeviceSize)4 * VKMOE_STAGING_BYTES)

static vkmoe_error error;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "host: failed: %s\n%s\n", what, error.message);
    exit(EXIT_FAILURE);
}

/* Success is 0 in Vulkan and in vkmoe. */
#define MUST(call) require((call) == 0, #call)

typedef struct host {
    vkmoe_vulkan vulkan;
    VkDevice device;
    uint32_t family;
    vkmoe_context *context;
    VkBuffer buffer; /* the only one */
    VkDeviceMemory memory;
    void *mapped;
    VkDeviceSize used_bytes;
    VkCommandPool pool;
    VkCommandBuffer commands;
} host;

static void open_instance(host *h) {
#ifdef VOLK_SOURCE
    MUST(volkInitialize());
#endif
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
    MUST(vkCreateInstance(&info, NULL, &h->vulkan.instance));
#ifdef VOLK_SOURCE
    volkLoadInstance(h->vulkan.instance);
#endif
    h->vulkan.get_instance_proc_addr = vkGetInstanceProcAddr;
    h->vulkan.api_version = application.apiVersion;
    uint32_t count = 1;
    vkEnumeratePhysicalDevices(h->vulkan.instance, &count, &h->vulkan.physical_device);
    require(h->vulkan.physical_device, "finding a device");
}

static void open_device(host *h) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(h->vulkan.physical_device, &count, families);
    while (h->family < count && !(families[h->family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        h->family++;
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = h->family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    vkmoe_additions *additions;
    MUST(vkmoe_device_info_extend(&h->vulkan, &info, &additions, &error));
    MUST(vkCreateDevice(h->vulkan.physical_device, &info, NULL, &h->device));
#ifdef VOLK_SOURCE
    volkLoadDevice(h->device);
#endif
    const vkmoe_context_params params = {
        .vulkan = h->vulkan, .device = h->device, .device_info = &info};
    MUST(vkmoe_context_create(&params, &h->context, &error));
    vkmoe_additions_destroy(additions);
}

static uint32_t coherent_type(const host *h, uint32_t allowed) {
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(h->vulkan.physical_device, &all);
    uint32_t type = 0; /* Vulkan promises every buffer such a type */
    while (!(allowed >> type & 1) ||
           !(all.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        type++;
    return type;
}

static void map_buffer(host *h) {
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = MEMORY_BYTES,
                                     .usage = VKMOE_BUFFER_USAGE};
    MUST(vkCreateBuffer(h->device, &info, NULL, &h->buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(h->device, h->buffer, &needs);
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                         coherent_type(h, needs.memoryTypeBits)};
    MUST(vkAllocateMemory(h->device, &memory, NULL, &h->memory));
    MUST(vkBindBufferMemory(h->device, h->buffer, h->memory, 0));
    MUST(vkMapMemory(h->device, h->memory, 0, VK_WHOLE_SIZE, 0, &h->mapped));
}

static vkmoe_range take(host *h, VkDeviceSize bytes) {
    const vkmoe_range range = {h->buffer, h->used_bytes, bytes};
    h->used_bytes += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    require(h->used_bytes <= MEMORY_BYTES, "fitting into the buffer");
    return range;
}

static void *at(const host *h, vkmoe_range range) { return (char *)h->mapped + range.offset; }

static void begin_commands(host *h) {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = h->family};
    MUST(vkCreateCommandPool(h->device, &pool, NULL, &h->pool));
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             h->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    MUST(vkAllocateCommandBuffers(h->device, &one, &h->commands));
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    MUST(vkBeginCommandBuffer(h->commands, &begin));
}

static void show_writes_to(const host *h, VkPipelineStageFlags stage) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_MEMORY_READ_BIT};
    vkCmdPipelineBarrier(h->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, stage, 0, 1, &barrier, 0,
                         NULL, 0, NULL);
}

static void run_commands(const host *h) {
    show_writes_to(h, VK_PIPELINE_STAGE_HOST_BIT);
    MUST(vkEndCommandBuffer(h->commands));
    VkQueue queue;
    vkGetDeviceQueue(h->device, h->family, 0, &queue);
    const VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .commandBufferCount = 1,
                                 .pCommandBuffers = &h->commands};
    MUST(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    MUST(vkQueueWaitIdle(queue));
}

static void record_weights(host *h, const vkmoe_plan *plan, const vkmoe_weights *weights,
                           vkmoe_forward *forward) {
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&weights->description);
    const vkmoe_range none = {VK_NULL_HANDLE, 0, 0}, staged = take(h, VKMOE_STAGING_BYTES);
    vkmoe_staging staging = {.range = staged, .mapped = at(h, staged)};
    vkmoe_range parts[EXPERTS + 1];
    for (uint32_t i = 0; i <= EXPERTS; i++) {
        const bool router = i == EXPERTS;
        parts[i] = take(h, router ? sizes.router_bytes : sizes.expert_bytes);
        vkmoe_upload upload = {
            .weights = weights, .part = router ? VKMOE_PART_ROUTER : i, .destination = parts[i]};
        MUST(vkmoe_upload_record(plan, h->commands, &upload, &staging, &error));
        require(upload.done, "fitting into the staging");
    }
    forward->router = parts[EXPERTS];
    forward->table = take(h, sizes.table_bytes);
    MUST(vkmoe_table_record(plan, h->commands, parts, none, forward->table, &error));
    show_writes_to(h, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
}

/* Gives a forward new input and cleared results, and returns them as the CPU sees them. */
static vkmoe_batch take_batch(host *h, vkmoe_forward *forward) {
    const size_t values = (size_t)TOKENS * HIDDEN, choices = (size_t)TOKENS * TOP_K;
    forward->input = take(h, values * sizeof(float));
    forward->output = take(h, values * sizeof(float));
    forward->expert_ids = take(h, choices * sizeof(int32_t));
    forward->expert_weights = take(h, choices * sizeof(float));
    memset(at(h, forward->input), 0, h->used_bytes - forward->input.offset);
    vkmoe_values_generate(h->used_bytes, (float *)at(h, forward->input), values);
    const vkmoe_batch batch = {.tokens = TOKENS,
                               .input = (float *)at(h, forward->input),
                               .output = (float *)at(h, forward->output),
                               .expert_ids = (int32_t *)at(h, forward->expert_ids),
                               .expert_weights = (float *)at(h, forward->expert_weights)};
    return batch;
}

static void verify(const char *way, const vkmoe_weights *weights, const vkmoe_batch *batch) {
    vkmoe_verdict verdict;
    MUST(vkmoe_reference_verify(weights, batch, &verdict, &error));
    require(verdict.passed, way);
    printf("%s: verified\n", way);
}

static void run_on_core(host *h, const vkmoe_weights *weights) {
    vkmoe_plan *plan;
    MUST(vkmoe_plan_create(h->context, &weights->description, NULL, &plan, &error));
    vkmoe_forward forward = {.tokens = TOKENS,
                             .scratch = take(h, vkmoe_plan_get_scratch_bytes(plan, TOKENS))};
    const vkmoe_batch batch = take_batch(h, &forward);
    begin_commands(h);
    record_weights(h, plan, weights, &forward);
    MUST(vkmoe_forward_record(plan, h->commands, &forward, &error));
    run_commands(h);
    verify("core", weights, &batch);
    vkmoe_plan_destroy(plan);
}

#ifndef CORE_ONLY
static void run_on_runtime(host *h, const vkmoe_weights *weights) {
    vkmoe_forward unused;
    const vkmoe_batch batch = take_batch(h, &unused);
    vkmoe_device *device;
    vkmoe_layer *layer;
    MUST(vkmoe_device_open(NULL, &device, &error));
    MUST(vkmoe_layer_load(device, weights, NULL, &layer, &error));
    MUST(vkmoe_layer_run(layer, &batch, &error));
    verify("runtime", weights, &batch);
    vkmoe_layer_destroy(layer);
    vkmoe_device_close(device);

    /* The readers are what needs json-c, and a static link takes only what is called. */
    vkmoe_batch tokens = {0};
    require(vkmoe_tokens_read("", &weights->description, &tokens, NULL) != VKMOE_OK,
            "refusing an empty path");
}
#endif

static void close_host(const host *h) {
    vkmoe_context_destroy(h->context);
    vkDestroyCommandPool(h->device, h->pool, NULL);
    vkDestroyBuffer(h->device, h->buffer, NULL);
    vkFreeMemory(h->device, h->memory, NULL);
    vkDestroyDevice(h->device, NULL);
    vkDestroyInstance(h->vulkan.instance, NULL);
}

int main(void) {
    const vkmoe_description description = {
        .hidden = HIDDEN, .experts = EXPERTS, .top_k = TOP_K, .routed = {.width = HIDDEN}};
    vkmoe_weights *weights;
    MUST(vkmoe_weights_generate(&description, NULL, &weights, &error));
    host h = {0};
    open_instance(&h);
    open_device(&h);
    map_buffer(&h);
#ifndef CORE_ONLY
    /* First, so that the host goes on calling Vulkan after vkmoe's volk has loaded it. */
    run_on_runtime(&h, weights);
#endif
    run_on_core(&h, weights);
    close_host(&h);
    vkmoe_weights_destroy(weights);
    return EXIT_SUCCESS;
}
