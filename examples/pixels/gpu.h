/* The device and its queues, which vkmoe borrows. */
#pragma once

#include "check.h"
#include "heap.h"
#include "instance.h"
#include <vkmoe/core.h>

typedef struct queue {
    VkQueue handle;
    uint32_t family, index;
    uint32_t timestamp_bits; /* 0: it has no timestamps */
    VkCommandPool pool;
} queue;

typedef struct gpu {
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice device;
    queue graphics, compute; /* one VkQueue on a device that has no other */
    VkPipelineCache cache;
    vkmoe_context *context;
} gpu;

/* Takes the best device that can present and has `name`, which may be NULL, in its name. */
gpu gpu_create(const instance *instance, VkSurfaceKHR surface, const char *name);
void gpu_destroy(const gpu *self);

VkSemaphore gpu_create_semaphore(const gpu *self);
