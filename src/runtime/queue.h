/* Recording, submitting and waiting. What is submitted happens before all later work on the
 * device, and before the host's reads once it is waited for. */
#pragma once

#include "runtime/state.h"

#define VKMOE_COMPUTE VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define VKMOE_TRANSFER VK_PIPELINE_STAGE_TRANSFER_BIT

/* Starts recording into `device->open`. It waits only if every command buffer is in flight. */
vkmoe_status vkmoe_queue_begin(vkmoe_device *device, vkmoe_error *error);

/* Leaves the submission's number in `device->last_submission`. */
vkmoe_status vkmoe_queue_submit(vkmoe_device *device, vkmoe_error *error);

/* Submits the last commands again, once they have been waited for. See `repeatable`. */
vkmoe_status vkmoe_queue_repeat(vkmoe_device *device, vkmoe_error *error);

/* Waits for the submissions up to this number. If that fails, the device is lost, so what they used
 * can be released either way. */
vkmoe_status vkmoe_queue_wait_for(vkmoe_device *device, uint64_t number, vkmoe_error *error);

static inline vkmoe_status vkmoe_queue_wait(vkmoe_device *device, vkmoe_error *error) {
    return vkmoe_queue_wait_for(device, device->last_submission, error);
}

/* Submits, and waits. */
vkmoe_status vkmoe_queue_finish(vkmoe_device *device, vkmoe_error *error);

/* Passes a status on. After a failure, it first waits for all that any member was given. */
vkmoe_status vkmoe_queue_drain(vkmoe_device *device, vkmoe_status status);

void vkmoe_queue_destroy(vkmoe_device *device);

/* How long the forwards in the commands being recorded should take at most. */
static inline double vkmoe_queue_seconds(const vkmoe_device *device) {
    return device->open->load.seconds + device->open->load.bus_seconds;
}

/* Orders compute shaders and transfers in stages `before` ahead of those in stages `after`. */
void vkmoe_queue_barrier(const vkmoe_device *device, VkPipelineStageFlags before,
                         VkPipelineStageFlags after);

/* Records a copy of all of `from`, which may be empty, to the start of `to`. */
void vkmoe_queue_copy(const vkmoe_device *device, vkmoe_range from, vkmoe_range to);

/* Says that the commands being recorded use a part of a staging buffer. They see what the host has
 * written there when they are submitted. If `returns`, the host sees what they write once they are
 * waited for. */
void vkmoe_queue_share(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                       VkDeviceSize bytes, bool returns);

/* Both of those: copies a staging buffer from `offset` on to `range`, or back if `returns`. */
void vkmoe_queue_transfer(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                          vkmoe_range range, bool returns);

/* Passes a status on. A failure's message names the member, if it is one of several. */
vkmoe_status vkmoe_member_blame(const vkmoe_device *member, vkmoe_status status,
                                vkmoe_error *error);

#define VKMOE_TRY_ON(member, call) VKMOE_TRY(vkmoe_member_blame(member, call, error))

/* Fails if this device, or any that was opened with it, is lost. */
vkmoe_status vkmoe_device_check(vkmoe_device *device, vkmoe_error *error);
