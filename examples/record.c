/* The smallest host of the core: its own device, one buffer, and weights from plain arrays. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/core.h>

enum { HIDDEN = 2, WIDTH = 3, EXPERTS = 2, TOKENS = 3, BUFFER_BYTES = 16 << 20 };

static const float router[EXPERTS][HIDDEN] = {{1, 0}, {0, 1}};
static const float gate[EXPERTS][WIDTH][HIDDEN] = {{{1, 0}, {0, 1}, {1, 1}},
                                                   {{2, 1}, {1, 0}, {0, 2}}};
static const float up[EXPERTS][WIDTH][HIDDEN] = {{{0, 1}, {1, 2}, {1, 0}},
                                                 {{1, 1}, {0, 1}, {2, 0}}};
static const float down[EXPERTS][HIDDEN][WIDTH] = {{{1, 0, 1}, {0, 2, 1}}, {{1, 2, 0}, {1, 0, 3}}};
static const float input[TOKENS][HIDDEN] = {{1, 0.5F}, {-0.25F, 1}, {2, -1}};

#define MATRIX(a)                                                                                  \
    { .data = (a), .rows = sizeof(a) / sizeof *(a), .columns = sizeof *(a) / sizeof **(a) }
static const vkmoe_expert experts[EXPERTS] = {
    {.gate = MATRIX(gate[0]), .up = MATRIX(up[0]), .down = MATRIX(down[0])},
    {.gate = MATRIX(gate[1]), .up = MATRIX(up[1]), .down = MATRIX(down[1])}};
static const vkmoe_weights weights = {
    .description = {.hidden = HIDDEN, .experts = EXPERTS, .top_k = 1, .routed.width = WIDTH},
    .router = MATRIX(router),
    .experts = experts};

static vkmoe_error error;

/* VK_SUCCESS and VKMOE_OK are both 0. */
#define CHECK(call) check(call, #call)
static void check(int status, const char *call) {
    if (!status) return;
    fprintf(stderr, "%s gave %d. %s\n", call, status, error.message);
    exit(1);
}

/* What an engine has already. */
typedef struct {
    vkmoe_vulkan vulkan;
    VkDevice device;
    uint32_t family;
    VkBuffer buffer;
    VkDeviceMemory memory;
    char *mapped;
    VkDeviceSize used_bytes;
    VkCommandPool pool;
    VkCommandBuffer commands;
} engine;

static void create_instance(engine *e) {
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
    e->vulkan = (vkmoe_vulkan){.get_instance_proc_addr = vkGetInstanceProcAddr,
                               .api_version = application.apiVersion};
    CHECK(vkCreateInstance(&info, NULL, &e->vulkan.instance));
    uint32_t count = 1;
    CHECK(vkEnumeratePhysicalDevices(e->vulkan.instance, &count, &e->vulkan.physical_device) < 0 ||
          !count);
    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(e->vulkan.physical_device, &count, families);
    while (e->family < count && !(families[e->family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        e->family++;
    CHECK(e->family == count);
}

/* vkmoe adds what it can use to the device's create info, and later reads what was enabled. */
static vkmoe_context *create_device(engine *e) {
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = e->family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    vkmoe_additions *additions;
    vkmoe_context *context;
    CHECK(vkmoe_device_info_extend(&e->vulkan, &info, &additions, &error));
    CHECK(vkCreateDevice(e->vulkan.physical_device, &info, NULL, &e->device));
    const vkmoe_context_params params = {
        .vulkan = e->vulkan, .device = e->device, .device_info = &info};
    CHECK(vkmoe_context_create(&params, &context, &error));
    vkmoe_additions_destroy(additions);
    return context;
}

/* Host-visible for brevity. An engine keeps all but the staging in device-local memory. */
static void create_buffer(engine *e) {
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = BUFFER_BYTES,
                                     .usage = VKMOE_BUFFER_USAGE};
    CHECK(vkCreateBuffer(e->device, &info, NULL, &e->buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetBufferMemoryRequirements(e->device, e->buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(e->vulkan.physical_device, &memory);
    uint32_t type = 0; /* Vulkan promises such a type for every buffer */
    while (!(needs.memoryTypeBits >> type & 1) ||
           !(memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        type++;
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                             needs.size, type};
    CHECK(vkAllocateMemory(e->device, &allocation, NULL, &e->memory));
    CHECK(vkBindBufferMemory(e->device, e->buffer, e->memory, 0));
    CHECK(vkMapMemory(e->device, e->memory, 0, VK_WHOLE_SIZE, 0, (void **)&e->mapped));
}

static vkmoe_range take(engine *e, VkDeviceSize bytes) {
    const vkmoe_range range = {e->buffer, e->used_bytes, bytes};
    e->used_bytes += (bytes + 127) / 128 * 128;
    CHECK(e->used_bytes > BUFFER_BYTES);
    return range;
}

static void begin_commands(engine *e) {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = e->family};
    CHECK(vkCreateCommandPool(e->device, &pool, NULL, &e->pool));
    const VkCommandBufferAllocateInfo one = {.sType =
                                                 VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = e->pool,
                                             .commandBufferCount = 1};
    CHECK(vkAllocateCommandBuffers(e->device, &one, &e->commands));
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CHECK(vkBeginCommandBuffer(e->commands, &begin));
}

static void submit_and_wait(const engine *e) {
    const VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .commandBufferCount = 1,
                                 .pCommandBuffers = &e->commands};
    VkQueue queue;
    vkGetDeviceQueue(e->device, e->family, 0, &queue);
    CHECK(vkEndCommandBuffer(e->commands));
    CHECK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
}

/* Makes what the stages `from` wrote readable in the stages `to`. */
static void barrier(const engine *e, VkPipelineStageFlags from, VkPipelineStageFlags to) {
    const VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                    .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT};
    vkCmdPipelineBarrier(e->commands, from, to, 0, 1, &memory, 0, NULL, 0, NULL);
}

static vkmoe_range record_part(engine *e, const vkmoe_plan *plan, vkmoe_staging *staging,
                               uint32_t part, VkDeviceSize bytes) {
    vkmoe_upload upload = {.weights = &weights, .part = part, .destination = take(e, bytes)};
    CHECK(vkmoe_upload_record(plan, e->commands, &upload, staging, &error));
    CHECK(!upload.done); /* a larger layer would submit, wait, empty the staging and go on */
    return upload.destination;
}

/* Once for each layer. */
static void record_weights(engine *e, const vkmoe_plan *plan, vkmoe_forward *forward) {
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&weights.description);
    vkmoe_staging staging = {.range = take(e, VKMOE_STAGING_BYTES)};
    staging.mapped = e->mapped + staging.range.offset;
    forward->router = record_part(e, plan, &staging, VKMOE_PART_ROUTER, sizes.router_bytes);
    vkmoe_range places[EXPERTS], no_shared = {0};
    for (uint32_t i = 0; i < EXPERTS; i++)
        places[i] = record_part(e, plan, &staging, i, sizes.expert_bytes);
    forward->table = take(e, sizes.table_bytes);
    CHECK(vkmoe_table_record(plan, e->commands, places, no_shared, forward->table, &error));
    barrier(e, VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
            VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
}

int main(void) {
    engine e = {0};
    create_instance(&e);
    vkmoe_context *context = create_device(&e);
    create_buffer(&e);
    vkmoe_plan *plan;
    CHECK(vkmoe_plan_create(context, &weights.description, NULL, &plan, &error));

    vkmoe_forward forward = {.tokens = TOKENS};
    forward.input = take(&e, sizeof input);
    forward.output = take(&e, sizeof input);
    forward.scratch = take(&e, vkmoe_plan_get_scratch_bytes(plan, TOKENS));
    memcpy(e.mapped + forward.input.offset, input, sizeof input);

    begin_commands(&e);
    record_weights(&e, plan, &forward);
    CHECK(vkmoe_forward_record(plan, e.commands, &forward, &error));
    barrier(&e, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
    submit_and_wait(&e);

    const float *output = (const float *)(e.mapped + forward.output.offset);
    for (int t = 0; t < TOKENS; t++)
        printf("token %d: %g %g\n", t, output[t * HIDDEN], output[t * HIDDEN + 1]);

    vkmoe_plan_destroy(plan);
    vkmoe_context_destroy(context);
    vkDestroyCommandPool(e.device, e.pool, NULL);
    vkDestroyBuffer(e.device, e.buffer, NULL);
    vkFreeMemory(e.device, e.memory, NULL);
    vkDestroyDevice(e.device, NULL);
    vkDestroyInstance(e.vulkan.instance, NULL);
    return 0;
}
