#include "gpu/context.h"

#include <inttypes.h>

#define FITS(push) _Static_assert(sizeof(push) <= VKMOE_PUSH_BYTES, #push " is too large")
FITS(vkmoe_tile_push);
FITS(vkmoe_up_push);
FITS(vkmoe_down_push);
FITS(vkmoe_bucket_push);

vkmoe_status vkmoe_range_address(const vkmoe_context *context, const char *name, vkmoe_range range,
                                 VkDeviceSize bytes, uint64_t *address, vkmoe_error *error) {
    const bool word = bytes == sizeof(uint32_t);
    if (!range.buffer) return VKMOE_REFUSE(error, "%s has no buffer", name);
    if (range.bytes < bytes)
        return VKMOE_REFUSE(error, "%s has %" PRIu64 " bytes, and needs %" PRIu64, name,
                            range.bytes, bytes);
    if (range.bytes == VK_WHOLE_SIZE)
        return VKMOE_REFUSE(error, "%s needs its real size, not VK_WHOLE_SIZE", name);
    const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = range.buffer};
    *address = context->vk.GetBufferDeviceAddress(context->device, &info) + range.offset;
    const uint32_t alignment = word ? 4 : 16;
    if (*address % alignment == 0) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s, at offset %" PRIu64 ", is not aligned to %u bytes", name,
                        range.offset, alignment);
}

void vkmoe_record_bind(const vkmoe_context *context, VkCommandBuffer commands, VkPipeline pipeline,
                       const void *push, uint32_t push_bytes) {
    context->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    context->vk.CmdPushConstants(commands, context->pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 push_bytes, push);
}

void vkmoe_record_barrier(const vkmoe_context *context, VkCommandBuffer commands, bool indirect) {
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     .dstAccessMask =
                                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
                                         (indirect ? VK_ACCESS_INDIRECT_COMMAND_READ_BIT : 0)};
    const VkPipelineStageFlags compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    context->vk.CmdPipelineBarrier(commands, compute,
                                   compute | (indirect ? VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT : 0),
                                   0, 1, &barrier, 0, NULL, 0, NULL);
}
