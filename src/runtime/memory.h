/* A device's memory: its heaps, the room in them, and buffers. */
#pragma once

#include "runtime/state.h"

/* Fills in `memory`, `heaps` and `window_bytes`, before the device is created. */
vkmoe_status vkmoe_heaps_read(vkmoe_device *device, vkmoe_error *error);

/* For resident weights: the host's heap where the device shares it and its own is full. */
vkmoe_memory vkmoe_heap_for_weights(const vkmoe_device *device, VkDeviceSize bytes);

/* The type among `allowed` that suits best, or VK_MAX_MEMORY_TYPES. */
uint32_t vkmoe_memory_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                           vkmoe_memory where);

/* Makes the buffer at least this large; if it must grow, its contents are lost. */
vkmoe_status vkmoe_buffer_reserve(vkmoe_device *device, vkmoe_buffer *buffer, VkDeviceSize bytes,
                                  vkmoe_memory where, vkmoe_error *error);
void vkmoe_buffer_release(vkmoe_device *device, vkmoe_buffer *buffer);

static inline vkmoe_range vkmoe_buffer_part(const vkmoe_buffer *buffer, VkDeviceSize offset,
                                            VkDeviceSize bytes) {
    return (vkmoe_range){buffer->range.buffer, offset, bytes};
}
