/* The Vulkan features that kernels use: which a device has, and which a host has enabled. */
#pragma once

#include <vkmoe/core.h>

enum {
    VKMOE_HAS_ADDRESSES = 1,
    VKMOE_HAS_FLOAT16 = 2,
    VKMOE_HAS_MEMORY_MODEL = 4,
    VKMOE_HAS_DEVICE_SCOPE = 8,
    VKMOE_HAS_SIZE_CONTROL = 16,
    VKMOE_HAS_FULL_SUBGROUPS = 32,
    VKMOE_HAS_MATRICES = 64,
    VKMOE_HAS_DOTS = 128,
    VKMOE_HAS_INT8 = 256,
    VKMOE_HAS_PAIR_DOTS = 512,
};

/* The version that both instance and device have, which must be 1.2 or later. */
vkmoe_status vkmoe_api_version(const vkmoe_vulkan *vulkan, uint32_t *version, vkmoe_error *error);

/* Fails, naming the feature, where one that is required is not enabled. */
vkmoe_status vkmoe_features_enabled(const VkDeviceCreateInfo *info, uint32_t *features,
                                    vkmoe_error *error);
