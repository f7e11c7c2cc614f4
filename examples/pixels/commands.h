/* Command buffers and barriers. */
#pragma once

#include "gpu.h"

/* It is freed with the queue's pool. */
VkCommandBuffer commands_create(const gpu *gpu, const queue *queue);

void commands_begin(VkCommandBuffer commands);

/* Ends and submits the commands, with the semaphores in `submit`. */
void commands_submit(VkCommandBuffer commands, const queue *queue, VkSubmitInfo submit,
                     VkFence fence);

/* Ends, submits and waits. */
void commands_finish(VkCommandBuffer commands, const queue *queue);

/* Makes all that the stages `from` did complete and visible to the stages `to`. */
void commands_barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to);

typedef struct image_use {
    VkImageLayout layout;
    VkPipelineStageFlags stage;
    VkAccessFlags access;
} image_use;

void commands_transition(VkCommandBuffer commands, VkImage image, image_use from, image_use to);
