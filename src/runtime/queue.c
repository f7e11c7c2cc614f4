/* Recording, submitting and waiting. */
#include "runtime/device.h"

#include "shared.h"
#include "util/clock.h"
#include <assert.h>
#include <math.h>

enum { MOST_WAITS = 8 };

#define POLL_SECONDS 2e-3

/* On first use, so that a device that only compiles needs no fences. */
static vkmoe_status prepare(vkmoe_device *device, vkmoe_slot *slot, vkmoe_error *error) {
    if (!slot->pool) {
        const VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                              VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, device->family};
        VkCommandPool pool;
        VKMOE_DEVICE_TRY(CreateCommandPool, &info, NULL, &pool);
        slot->pool = pool;
    }
    if (!slot->commands) {
        const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                  NULL, slot->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                                  1};
        VKMOE_DEVICE_TRY(AllocateCommandBuffers, &info, &slot->commands);
    }
    if (!slot->fence) {
        const VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        VkFence fence;
        VKMOE_DEVICE_TRY(CreateFence, &info, NULL, &fence);
        slot->fence = fence;
    }
    return VKMOE_OK;
}

void vkmoe_queue_destroy(vkmoe_device *device) {
    vkmoe_queue_wait(device, NULL);
    for (vkmoe_slot *slot = device->slots; slot < device->slots + VKMOE_SLOTS; slot++) {
        device->vk.DestroyFence(device->handle, slot->fence, NULL);
        device->vk.DestroyCommandPool(device->handle, slot->pool, NULL);
    }
}

vkmoe_status vkmoe_device_status(vkmoe_device *device, VkResult result, const char *call,
                                 vkmoe_error *error) {
    device->lost |= result == VK_ERROR_DEVICE_LOST;
    return vkmoe_vulkan_status(result, call, error);
}

/* Waking from a sleep is a large part of a short step, so forwards that should end soon are polled.
 * A software device needs the core itself. */
static VkResult await_fence(const vkmoe_device *device, const vkmoe_slot *slot) {
    const bool polls = slot->load.pace && slot->load.seconds <= POLL_SECONDS &&
                       device->info.kind != VKMOE_DEVICE_SOFTWARE;
    while (polls && vkmoe_seconds_since(slot->submitted) < POLL_SECONDS) {
        const VkResult result =
            device->vk.WaitForFences(device->handle, 1, &slot->fence, VK_TRUE, 0);
        if (result != VK_TIMEOUT) return result;
    }
    return device->vk.WaitForFences(device->handle, 1, &slot->fence, VK_TRUE, UINT64_MAX);
}

static VkResult await_results(const vkmoe_device *device, const vkmoe_slot *slot) {
    const VkResult result = await_fence(device, slot);
    /* The buffers of a device that was given up may be gone. */
    if (result != VK_SUCCESS || device->lost || !slot->invalidated.count) return result;
    return device->vk.InvalidateMappedMemoryRanges(device->handle, slot->invalidated.count,
                                                   slot->invalidated.ranges);
}

/* The time since submitting is at least what the work took, and each kind of work took at most all
 * of it. So these rates are too low if anything, and the best of them hold until the device proves
 * slower. The proof is a submission that ran for too long after the one before it, and had not yet
 * ended when the host `arrived`. */
static void learn_pace(vkmoe_device *device, const vkmoe_slot *slot, vkmoe_moment arrived) {
    const vkmoe_moment now = vkmoe_now(), started = fmax(slot->submitted, device->waited);
    device->waited = now;
    if (slot->load.work.flops == 0) return;
    vkmoe_work *pace = slot->load.pace;
    const double seconds = fmax(now - slot->submitted, 1e-6);
    if (now - arrived > POLL_SECONDS && now - started > device->submission_seconds)
        *pace = (vkmoe_work){1, 1};
    pace->flops = fmax(pace->flops, slot->load.work.flops / seconds);
    pace->bytes = fmax(pace->bytes, slot->load.work.bytes / seconds);
}

/* A wait that runs out of memory leaves the work running. It is tried again, and then the device is
 * given up. */
vkmoe_status vkmoe_queue_wait_for(vkmoe_device *device, uint32_t slot, vkmoe_error *error) {
    vkmoe_slot *mine = &device->slots[slot];
    const bool was_pending = mine->pending;
    const vkmoe_moment arrived = was_pending ? vkmoe_now() : 0;
    for (uint32_t tries = 0; mine->pending && tries < MOST_WAITS; tries++) {
        const VkResult result = await_results(device, mine);
        device->lost |= result == VK_ERROR_DEVICE_LOST;
        mine->pending = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
    }
    device->lost |= mine->pending;
    if (was_pending) learn_pace(device, mine, arrived);
    return vkmoe_vulkan_status(device->lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS, "vkWaitForFences",
                               error);
}

vkmoe_status vkmoe_queue_begin(vkmoe_device *device, uint32_t slot, VkCommandBuffer *commands,
                               vkmoe_error *error) {
    VKMOE_TRY(vkmoe_queue_wait_for(device, slot, error));
    vkmoe_slot *mine = &device->slots[slot];
    VKMOE_TRY(prepare(device, mine, error));
    VKMOE_DEVICE_TRY(ResetCommandPool, mine->pool, 0);
    mine->flushed.count = mine->invalidated.count = 0;
    mine->load = (vkmoe_load){0};
    device->open_slot = slot;
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    *commands = mine->commands;
    return vkmoe_device_status(device, device->vk.BeginCommandBuffer(*commands, &info),
                               "vkBeginCommandBuffer", error);
}

/* A range that returns is flushed too. The host may have written there, as it does when it adds
 * partial sums, and its cache could later put that over the device's results. */
void vkmoe_queue_share(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                       VkDeviceSize bytes, bool returns) {
    if (!buffer->incoherent || !bytes) return;
    vkmoe_slot *slot = &device->slots[device->open_slot];
    const VkDeviceSize begin = offset - offset % VKMOE_ATOM_BYTES,
                       end = VKMOE_ROUND_UP(offset + bytes, VKMOE_ATOM_BYTES);
    const VkMappedMemoryRange range = {VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, NULL, buffer->memory,
                                       begin, end - begin};
    assert(slot->flushed.count < VKMOE_COUNT(slot->flushed.ranges));
    slot->flushed.ranges[slot->flushed.count++] = range;
    if (returns) slot->invalidated.ranges[slot->invalidated.count++] = range;
}

vkmoe_status vkmoe_queue_submit(vkmoe_device *device, uint32_t slot, vkmoe_error *error) {
    vkmoe_slot *mine = &device->slots[slot];
    const VkPipelineStageFlags work =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    vkmoe_queue_barrier(device, mine->commands, work, work | VK_PIPELINE_STAGE_HOST_BIT);
    VKMOE_TRY(vkmoe_device_status(device, device->vk.EndCommandBuffer(mine->commands),
                                  "vkEndCommandBuffer", error));
    if (mine->flushed.count)
        VKMOE_DEVICE_TRY(FlushMappedMemoryRanges, mine->flushed.count, mine->flushed.ranges);
    VKMOE_DEVICE_TRY(ResetFences, 1, &mine->fence);
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &mine->commands};
    mine->submitted = vkmoe_now();
    const VkResult result = device->vk.QueueSubmit(device->queue, 1, &info, mine->fence);
    mine->pending = result == VK_SUCCESS;
    device->counters.submissions++;
    return vkmoe_device_status(device, result, "vkQueueSubmit", error);
}

/* The oldest goes first, so that each wait lasts for one submission only. */
vkmoe_status vkmoe_queue_wait(vkmoe_device *device, vkmoe_error *error) {
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 1; i <= VKMOE_SLOTS; i++) {
        const vkmoe_status waited =
            vkmoe_queue_wait_for(device, (device->open_slot + i) % VKMOE_SLOTS, error);
        if (waited != VKMOE_OK) status = waited;
    }
    return status;
}

vkmoe_status vkmoe_queue_drain(vkmoe_device *device, vkmoe_status status) {
    for (uint32_t i = 0; status != VKMOE_OK && i < device->member_count; i++)
        vkmoe_queue_wait(device->members[i], NULL);
    return status;
}

vkmoe_status vkmoe_queue_finish(vkmoe_device *device, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_queue_submit(device, 0, error));
    return vkmoe_queue_wait(device, error);
}

void vkmoe_queue_barrier(const vkmoe_device *device, VkCommandBuffer commands,
                         VkPipelineStageFlags before, VkPipelineStageFlags after) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_MEMORY_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    device->vk.CmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}
