#include "host/spy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct spy spy;

static command bound;
static PFN_vkCmdBeginDebugUtilsLabelEXT begin_label;
static PFN_vkCmdEndDebugUtilsLabelEXT end_label;
static PFN_vkSetDebugUtilsObjectNameEXT set_name;

static void put(command c) {
    if (spy.tape.length == TAPE_LENGTH) abort();
    c.labelled = spy.counts.open_labels > 0;
    spy.tape.commands[spy.tape.length++] = c;
}

static void note_stages(VkPipelineStageFlags stages) {
    const VkPipelineStageFlags of_compute_queues =
        VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT | VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT |
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT |
        VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT | VK_PIPELINE_STAGE_HOST_BIT |
        VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    spy.counts.graphics_commands += (stages & ~of_compute_queues) != 0;
}

#define COMMAND(name, ...)                                                                         \
    static VKAPI_ATTR void VKAPI_CALL spy_##name(VkCommandBuffer commands, __VA_ARGS__)

/* Each command starts with this. */
#define PASS_ON(function, ...)                                                                     \
    if (spy.muted) return;                                                                         \
    function(__VA_ARGS__)

COMMAND(CmdBindPipeline, VkPipelineBindPoint point, VkPipeline pipeline) {
    PASS_ON(vkCmdBindPipeline, commands, point, pipeline);
    spy.counts.graphics_commands += point != VK_PIPELINE_BIND_POINT_COMPUTE;
    bound.pipeline = pipeline;
}

COMMAND(CmdPushConstants, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
        uint32_t bytes, const void *values) {
    PASS_ON(vkCmdPushConstants, commands, layout, stages, offset, bytes, values);
    if (offset + bytes > PUSH_BYTES) abort(); /* more than Vulkan promises */
    spy.counts.graphics_commands += stages != VK_SHADER_STAGE_COMPUTE_BIT;
    memcpy(bound.push + offset, values, bytes);
    bound.layout = layout, bound.push_bytes = offset + bytes;
}

COMMAND(CmdDispatch, uint32_t x, uint32_t y, uint32_t z) {
    PASS_ON(vkCmdDispatch, commands, x, y, z);
    command c = bound;
    c.groups[0] = x, c.groups[1] = y, c.groups[2] = z;
    put(c);
}

COMMAND(CmdDispatchIndirect, VkBuffer buffer, VkDeviceSize offset) {
    PASS_ON(vkCmdDispatchIndirect, commands, buffer, offset);
    command c = bound;
    c.arguments = (vkmoe_range){buffer, offset, sizeof(VkDispatchIndirectCommand)};
    put(c);
}

COMMAND(CmdPipelineBarrier, VkPipelineStageFlags from, VkPipelineStageFlags to,
        VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *global,
        uint32_t buffer_count, const VkBufferMemoryBarrier *buffers, uint32_t image_count,
        const VkImageMemoryBarrier *images) {
    PASS_ON(vkCmdPipelineBarrier, commands, from, to, flags, count, global, buffer_count, buffers,
            image_count, images);
    note_stages(from | to);
    put((command){.kind = COMMAND_BARRIER,
                  .source_stages = from,
                  .destination_stages = to,
                  .source_access = count ? global->srcAccessMask : 0,
                  .destination_access = count ? global->dstAccessMask : 0});
}

COMMAND(CmdCopyBuffer, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions) {
    PASS_ON(vkCmdCopyBuffer, commands, from, to, count, regions);
    put((command){.kind = COMMAND_TRANSFER});
}

COMMAND(CmdUpdateBuffer, VkBuffer to, VkDeviceSize offset, VkDeviceSize bytes, const void *data) {
    PASS_ON(vkCmdUpdateBuffer, commands, to, offset, bytes, data);
    put((command){.kind = COMMAND_TRANSFER});
}

COMMAND(CmdWriteTimestamp, VkPipelineStageFlagBits stage, VkQueryPool pool, uint32_t query) {
    PASS_ON(vkCmdWriteTimestamp, commands, stage, pool, query);
    note_stages(stage);
}

COMMAND(CmdBeginDebugUtilsLabelEXT, const VkDebugUtilsLabelEXT *label) {
    PASS_ON(begin_label, commands, label);
    spy.counts.labels++, spy.counts.open_labels++;
    const size_t used = strlen(spy.labels);
    snprintf(spy.labels + used, sizeof spy.labels - used, "%s ", label->pLabelName);
}

static VKAPI_ATTR void VKAPI_CALL spy_CmdEndDebugUtilsLabelEXT(VkCommandBuffer commands) {
    PASS_ON(end_label, commands);
    if (spy.counts.open_labels) spy.counts.open_labels--;
    else spy.counts.stray_label_ends++;
}

static VKAPI_ATTR VkResult VKAPI_CALL
spy_SetDebugUtilsObjectNameEXT(VkDevice device, const VkDebugUtilsObjectNameInfoEXT *info) {
    spy.counts.named += info->objectType == VK_OBJECT_TYPE_PIPELINE && *info->pObjectName;
    return set_name(device, info);
}

static VKAPI_ATTR VkDeviceAddress VKAPI_CALL
spy_GetBufferDeviceAddress(VkDevice device, const VkBufferDeviceAddressInfo *info) {
    return spy.muted ? 1ULL << 32 : vkGetBufferDeviceAddress(device, info);
}

static const VkAllocationCallbacks *noted(const VkAllocationCallbacks *allocator) {
    spy.counts.other_allocators += allocator != spy.allocator;
    return allocator;
}

#define CREATE(Type)                                                                               \
    static VKAPI_ATTR VkResult VKAPI_CALL spy_Create##Type(                                        \
        VkDevice device, const Vk##Type##CreateInfo *info, const VkAllocationCallbacks *allocator, \
        Vk##Type *made) {                                                                          \
        spy.counts.creates++;                                                                      \
        return vkCreate##Type(device, info, noted(allocator), made);                               \
    }
CREATE(PipelineLayout)
CREATE(ShaderModule)

#define DESTROY(Type)                                                                              \
    static VKAPI_ATTR void VKAPI_CALL spy_Destroy##Type(VkDevice device, Vk##Type object,          \
                                                        const VkAllocationCallbacks *allocator) {  \
        spy.counts.destroys += object != VK_NULL_HANDLE;                                           \
        vkDestroy##Type(device, object, noted(allocator));                                         \
    }
DESTROY(PipelineLayout)
DESTROY(ShaderModule)
DESTROY(Pipeline)

static VKAPI_ATTR VkResult VKAPI_CALL spy_CreateComputePipelines(
    VkDevice device, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *info,
    const VkAllocationCallbacks *allocator, VkPipeline *made) {
    spy.counts.creates += count, spy.counts.pipelines += count;
    spy.counts.other_caches += cache != spy.cache;
    return vkCreateComputePipelines(device, cache, count, info, noted(allocator), made);
}

static PFN_vkVoidFunction look_up(const char *name);

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spy_GetDeviceProcAddr(VkDevice device,
                                                                      const char *name) {
    (void)device;
    return look_up(name);
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spy_GetInstanceProcAddr(VkInstance instance,
                                                                        const char *name) {
    (void)instance;
    return look_up(name);
}

static PFN_vkVoidFunction real(const char *name) {
    return vkGetInstanceProcAddr(engine.params.vulkan.instance, name);
}

static PFN_vkVoidFunction look_up(const char *name) {
    spy.counts.lookups++;
#define OFFER(function)                                                                            \
    if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)spy_##function
    OFFER(CmdBeginDebugUtilsLabelEXT);
    OFFER(CmdBindPipeline);
    OFFER(CmdCopyBuffer);
    OFFER(CmdDispatch);
    OFFER(CmdDispatchIndirect);
    OFFER(CmdEndDebugUtilsLabelEXT);
    OFFER(CmdPipelineBarrier);
    OFFER(CmdPushConstants);
    OFFER(CmdUpdateBuffer);
    OFFER(CmdWriteTimestamp);
    OFFER(CreateComputePipelines);
    OFFER(CreatePipelineLayout);
    OFFER(CreateShaderModule);
    OFFER(DestroyPipeline);
    OFFER(DestroyPipelineLayout);
    OFFER(DestroyShaderModule);
    OFFER(GetBufferDeviceAddress);
    OFFER(GetDeviceProcAddr);
    OFFER(SetDebugUtilsObjectNameEXT);
    if (!strstr(name, "vkGetPhysicalDevice") && !strstr(name, "vkEnumerate"))
        snprintf(spy.stranger, sizeof spy.stranger, "%s", name);
    return real(name);
}

vkmoe_context_params spy_params(void) {
    begin_label = (PFN_vkCmdBeginDebugUtilsLabelEXT)real("vkCmdBeginDebugUtilsLabelEXT");
    end_label = (PFN_vkCmdEndDebugUtilsLabelEXT)real("vkCmdEndDebugUtilsLabelEXT");
    set_name = (PFN_vkSetDebugUtilsObjectNameEXT)real("vkSetDebugUtilsObjectNameEXT");
    vkmoe_context_params params = engine.params;
    params.vulkan.get_instance_proc_addr = spy_GetInstanceProcAddr;
    return params;
}

void spy_rewind(void) {
    spy.counts = (spy_counts){0};
    spy.tape.length = 0;
    *spy.labels = 0;
}
