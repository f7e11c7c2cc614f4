#ifndef VKMOE_RUNTIME_LAYER_H
#define VKMOE_RUNTIME_LAYER_H

#include "runtime/device.h"

struct vkmoe_layer {
    vkmoe_device *device;
    vkmoe_description description;
    const vkmoe_plan *plan;
    vkmoe_range router, table;
    VkDeviceSize bytes; /* in all slabs */
    uint32_t slab_count;
    vkmoe_buffer *slabs;
};

#endif
