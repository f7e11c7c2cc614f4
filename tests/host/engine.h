/* A host with its own instance, device, memory and command buffers. It stops the program where
 * Vulkan fails. */
#pragma once

#include <vkmoe/core.h>

typedef enum engine_flags {
    ENGINE_MINIMAL = 1,     /* Vulkan 1.2, and no feature or extension but bufferDeviceAddress */
    ENGINE_SOFTWARE = 2,    /* a device that is a CPU */
    ENGINE_UNVALIDATED = 4, /* no validation layer, and no debug utils */
} engine_flags;

enum { ENGINE_QUERIES = 64 };

extern struct engine {
    vkmoe_context_params params; /* all that a context needs, and nothing optional */
    VkDevice device;
    VkPhysicalDeviceProperties properties;
    VkQueryPool timestamps;  /* of ENGINE_QUERIES */
    VkDeviceSize used_bytes; /* of the one buffer, from which engine_take cuts */
    char complaint[1024];    /* the validation layer's first, until someone clears it */
} engine;

extern vkmoe_error error;

/* Stops the program with `error`, unless the status is VKMOE_OK. */
void engine_require(vkmoe_status status);

/* Opens the device until the program exits. False where ENGINE_SOFTWARE finds none. */
bool engine_open(uint32_t flags);

/* A context that has been probed. */
vkmoe_context *engine_context(const vkmoe_context_params *params);

/* Host-visible and coherent, at the least alignment that the core allows. */
vkmoe_range engine_take(VkDeviceSize bytes);
void *engine_bytes(vkmoe_range range);

/* Of a compute-only family where the device has one. It lasts as long as the device. */
VkCommandPool engine_pool(void);

/* Resets the pool's one command buffer, and begins it. A null pool is the engine's own. */
VkCommandBuffer engine_begin(VkCommandPool pool);

/* Ends with a barrier that shows every write to the host and to later submissions. */
void engine_end(VkCommandBuffer commands);

/* Submits an ended command buffer, and waits for it. */
void engine_submit(VkCommandBuffer commands);

/* Ends, submits and waits. */
void engine_finish(VkCommandBuffer commands);
