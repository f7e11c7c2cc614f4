#include "runtime/queue.h"

#include "shared.h"
#include "util/clock.h"
#include <assert.h>
#include <math.h>

enum { MOST_WAITS = 8 };

#define POLL_SECONDS 2e-3

/* On first use, so that a device that only compiles needs no fences. */
static vkmoe_status prepare(vkmoe_device *device, vkmoe_submission *s, vkmoe_error *error) {
    if (!s->pool) {
        const VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                              VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, device->family};
        VkCommandPool pool;
        VKMOE_DEVICE_TRY(CreateCommandPool, &info, NULL, &pool);
        s->pool = pool;
    }
    if (!s->commands) {
        const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                  NULL, s->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                                  1};
        VKMOE_DEVICE_TRY(AllocateCommandBuffers, &info, &s->commands);
    }
    if (!s->fence) {
        const VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        VkFence fence;
        VKMOE_DEVICE_TRY(CreateFence, &info, NULL, &fence);
        s->fence = fence;
    }
    return VKMOE_OK;
}

void vkmoe_queue_destroy(vkmoe_device *device) {
    vkmoe_queue_wait(device, NULL);
    for (size_t i = 0; i < VKMOE_COUNT(device->submissions); i++) {
        device->vk.DestroyFence(device->handle, device->submissions[i].fence, NULL);
        device->vk.DestroyCommandPool(device->handle, device->submissions[i].pool, NULL);
    }
}

/* Waking from a sleep is a large part of a short step, so forwards that should end soon are polled.
 * A software device needs the core itself. */
static VkResult await_fence(const vkmoe_device *device, const vkmoe_submission *s) {
    const bool polls = s->load.pace && s->load.seconds <= POLL_SECONDS &&
                       device->info.kind != VKMOE_DEVICE_SOFTWARE;
    while (polls && vkmoe_seconds_since(s->submitted) < POLL_SECONDS) {
        const VkResult result = device->vk.WaitForFences(device->handle, 1, &s->fence, VK_TRUE, 0);
        if (result != VK_TIMEOUT) return result;
    }
    return device->vk.WaitForFences(device->handle, 1, &s->fence, VK_TRUE, UINT64_MAX);
}

static VkResult await_results(const vkmoe_device *device, const vkmoe_submission *s) {
    const VkResult result = await_fence(device, s);
    /* The buffers of a device that was given up may be gone. */
    if (result != VK_SUCCESS || device->lost || !s->invalidated.count) return result;
    return device->vk.InvalidateMappedMemoryRanges(device->handle, s->invalidated.count,
                                                   s->invalidated.ranges);
}

/* The time since submitting is at least what the work took, and each kind of work took at most all
 * of it. So these rates are too low if anything, and the best of them hold until the device proves
 * slower. The proof is a submission that ran for too long after the one before it, and had not yet
 * ended when the host `arrived`. */
static void learn_pace(vkmoe_device *device, const vkmoe_submission *s, vkmoe_moment arrived) {
    const vkmoe_moment now = vkmoe_now(), started = fmax(s->submitted, device->waited);
    device->waited = now;
    if (s->load.work.flops == 0) return;
    vkmoe_work *pace = s->load.pace;
    const double seconds = fmax(now - s->submitted, 1e-6);
    if (now - arrived > POLL_SECONDS && now - started > device->submission_seconds)
        *pace = (vkmoe_work){1, 1};
    pace->flops = fmax(pace->flops, s->load.work.flops / seconds);
    pace->bytes = fmax(pace->bytes, s->load.work.bytes / seconds);
}

/* The first of the submissions in flight whose number is above `after`, or NULL. */
static vkmoe_submission *next_pending(vkmoe_device *device, uint64_t after) {
    vkmoe_submission *next = NULL;
    for (size_t i = 0; i < VKMOE_COUNT(device->submissions); i++) {
        vkmoe_submission *s = &device->submissions[i];
        if (s->pending && s->number > after && (!next || s->number < next->number)) next = s;
    }
    return next;
}

/* The oldest goes first, so that each wait lasts for one submission only. A wait that runs out of
 * memory leaves the work running. It is tried again, and then the device is given up. */
vkmoe_status vkmoe_queue_wait_for(vkmoe_device *device, uint64_t number, vkmoe_error *error) {
    for (vkmoe_submission *s = next_pending(device, 0); s && s->number <= number;
         s = next_pending(device, s->number)) {
        const vkmoe_moment arrived = vkmoe_now();
        for (uint32_t tries = 0; s->pending && tries < MOST_WAITS; tries++) {
            const VkResult result = await_results(device, s);
            device->lost |= result == VK_ERROR_DEVICE_LOST;
            s->pending = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
        }
        device->lost |= s->pending;
        learn_pace(device, s, arrived);
    }
    return vkmoe_vulkan_status(device->lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS, "vkWaitForFences",
                               error);
}

/* It takes the first that is free, so that steps in a row reuse the same warm command pools. */
vkmoe_status vkmoe_queue_begin(vkmoe_device *device, vkmoe_error *error) {
    vkmoe_submission *s = device->submissions, *end = s + VKMOE_COUNT(device->submissions);
    while (s < end && s->pending) s++;
    if (s == end) s = next_pending(device, 0);
    VKMOE_TRY(vkmoe_queue_wait_for(device, s->pending ? s->number : 0, error));
    VKMOE_TRY(prepare(device, s, error));
    device->repeatable = NULL;
    VKMOE_DEVICE_TRY(ResetCommandPool, s->pool, 0);
    s->flushed.count = s->invalidated.count = 0;
    s->load = (vkmoe_load){0};
    device->open = s;
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    return vkmoe_device_status(device, device->vk.BeginCommandBuffer(s->commands, &info),
                               "vkBeginCommandBuffer", error);
}

/* A range that returns is flushed too. The host may have written there, as it does when it adds
 * partial sums, and its cache could later put that over the device's results. */
void vkmoe_queue_share(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                       VkDeviceSize bytes, bool returns) {
    if (!buffer->incoherent || !bytes) return;
    vkmoe_submission *s = device->open;
    const VkDeviceSize begin = offset - offset % VKMOE_ATOM_BYTES,
                       end = VKMOE_ROUND_UP(offset + bytes, VKMOE_ATOM_BYTES);
    const VkMappedMemoryRange range = {VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, NULL, buffer->memory,
                                       begin, end - begin};
    assert(s->flushed.count < VKMOE_COUNT(s->flushed.ranges));
    s->flushed.ranges[s->flushed.count++] = range;
    if (returns) s->invalidated.ranges[s->invalidated.count++] = range;
}

void vkmoe_queue_copy(const vkmoe_device *device, vkmoe_range from, vkmoe_range to) {
    const VkBufferCopy copy = {from.offset, to.offset, from.bytes};
    if (from.bytes)
        device->vk.CmdCopyBuffer(device->open->commands, from.buffer, to.buffer, 1, &copy);
}

void vkmoe_queue_transfer(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                          vkmoe_range range, bool returns) {
    const vkmoe_range staged = {buffer->range.buffer, offset, range.bytes};
    vkmoe_queue_copy(device, returns ? range : staged, returns ? staged : range);
    vkmoe_queue_share(device, buffer, offset, range.bytes, returns);
}

vkmoe_status vkmoe_queue_submit(vkmoe_device *device, vkmoe_error *error) {
    const VkPipelineStageFlags work = VKMOE_COMPUTE | VKMOE_TRANSFER;
    vkmoe_queue_barrier(device, work, work | VK_PIPELINE_STAGE_HOST_BIT);
    VKMOE_TRY(vkmoe_device_status(device, device->vk.EndCommandBuffer(device->open->commands),
                                  "vkEndCommandBuffer", error));
    return vkmoe_queue_repeat(device, error);
}

vkmoe_status vkmoe_queue_repeat(vkmoe_device *device, vkmoe_error *error) {
    vkmoe_submission *s = device->open;
    if (s->flushed.count)
        VKMOE_DEVICE_TRY(FlushMappedMemoryRanges, s->flushed.count, s->flushed.ranges);
    VKMOE_DEVICE_TRY(ResetFences, 1, &s->fence);
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &s->commands};
    s->submitted = vkmoe_now(), s->number = ++device->last_submission;
    const VkResult result = device->vk.QueueSubmit(device->queue, 1, &info, s->fence);
    s->pending = result == VK_SUCCESS;
    device->counters.submissions++;
    return vkmoe_device_status(device, result, "vkQueueSubmit", error);
}

vkmoe_status vkmoe_queue_drain(vkmoe_device *device, vkmoe_status status) {
    for (uint32_t i = 0; status != VKMOE_OK && i < device->member_count; i++)
        vkmoe_queue_wait(device->members[i], NULL);
    return status;
}

vkmoe_status vkmoe_queue_finish(vkmoe_device *device, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_queue_submit(device, error));
    return vkmoe_queue_wait(device, error);
}

void vkmoe_queue_barrier(const vkmoe_device *device, VkPipelineStageFlags before,
                         VkPipelineStageFlags after) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_MEMORY_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    device->vk.CmdPipelineBarrier(device->open->commands, before, after, 0, 1, &barrier, 0, NULL, 0,
                                  NULL);
}

vkmoe_status vkmoe_member_blame(const vkmoe_device *member, vkmoe_status status,
                                vkmoe_error *error) {
    if (status != VKMOE_OK && member->first->member_count > 1)
        vkmoe_error_prefix(error, "member %u, %s", member->member_index, member->info.name);
    return status;
}

vkmoe_status vkmoe_device_check(vkmoe_device *device, vkmoe_error *error) {
    for (uint32_t i = 0; i < device->first->member_count; i++) {
        vkmoe_device *member = device->first->members[i];
        if (member->lost) return vkmoe_member_blame(member, vkmoe_queue_wait(member, error), error);
    }
    return VKMOE_OK;
}
