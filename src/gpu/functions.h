/* The Vulkan entry points that the core calls, and their failures. */
#pragma once

#include "util/error.h"
#include <vkmoe/core.h>

/* An instance-level function. These are called too rarely to be worth a table. */
#define VKMOE_INSTANCE_FUNCTION(vulkan, name)                                                      \
    ((PFN_vk##name)(vulkan)->get_instance_proc_addr((vulkan)->instance, "vk" #name))

#define VKMOE_DECLARE_FUNCTION(name) PFN_vk##name name;

/* Expects `vk`, the table to fill, `get`, vkGetDeviceProcAddr, and `handle`, the device. */
#define VKMOE_LOAD_FUNCTION(name) vk->name = (PFN_vk##name)get(handle, "vk" #name);

#define VKMOE_CORE_FUNCTIONS(X)                                                                    \
    X(CmdBindPipeline)                                                                             \
    X(CmdCopyBuffer)                                                                               \
    X(CmdDispatch)                                                                                 \
    X(CmdDispatchIndirect)                                                                         \
    X(CmdPipelineBarrier)                                                                          \
    X(CmdPushConstants)                                                                            \
    X(CmdUpdateBuffer)                                                                             \
    X(CmdWriteTimestamp)                                                                           \
    X(CreateComputePipelines)                                                                      \
    X(CreatePipelineLayout)                                                                        \
    X(CreateShaderModule)                                                                          \
    X(DestroyPipeline)                                                                             \
    X(DestroyPipelineLayout)                                                                       \
    X(DestroyShaderModule)                                                                         \
    X(GetBufferDeviceAddress)

typedef struct vkmoe_core_functions {
    VKMOE_CORE_FUNCTIONS(VKMOE_DECLARE_FUNCTION)
} vkmoe_core_functions;

/* VKMOE_OK, or the status and message for a call that failed. */
vkmoe_status vkmoe_vulkan_status(VkResult result, const char *call, vkmoe_error *error);

vkmoe_status vkmoe_device_has_extension(const vkmoe_vulkan *vulkan, const char *name, bool *has,
                                        vkmoe_error *error);

/* Zeroed memory from the host's allocator, or NULL. */
void *vkmoe_allocate(const VkAllocationCallbacks *allocator, size_t bytes);
void vkmoe_free(const VkAllocationCallbacks *allocator, void *memory);
