#include "gpu/functions.h"

#include <stdlib.h>
#include <string.h>

static const struct failure {
    VkResult result;
    vkmoe_status status;
    const char *meaning;
} FAILURES[] = {
    {VK_ERROR_OUT_OF_HOST_MEMORY, VKMOE_ERROR_MEMORY, "out of host memory"},
    {VK_ERROR_OUT_OF_DEVICE_MEMORY, VKMOE_ERROR_MEMORY, "out of device memory"},
    {VK_ERROR_DEVICE_LOST, VKMOE_ERROR_DEVICE, "the device was lost"},
    {VK_ERROR_INITIALIZATION_FAILED, VKMOE_ERROR_DEVICE, "the driver could not start it"},
    {VK_ERROR_INCOMPATIBLE_DRIVER, VKMOE_ERROR_UNSUPPORTED,
     "no Vulkan driver is installed. Install your GPU's, or Mesa's lavapipe to run on the CPU"},
};

vkmoe_status vkmoe_vulkan_status(VkResult result, const char *call, vkmoe_error *error) {
    if (result >= VK_SUCCESS) return VKMOE_OK;
    for (size_t i = 0; i < VKMOE_COUNT(FAILURES); i++)
        if (FAILURES[i].result == result)
            return VKMOE_FAIL(error, FAILURES[i].status, "%s: %s", call, FAILURES[i].meaning);
    return VKMOE_FAIL(error, VKMOE_ERROR_DEVICE, "%s failed with VkResult %d", call, (int)result);
}

vkmoe_status vkmoe_device_has_extension(const vkmoe_vulkan *vulkan, const char *name, bool *has,
                                        vkmoe_error *error) {
    const PFN_vkEnumerateDeviceExtensionProperties enumerate =
        VKMOE_INSTANCE_FUNCTION(vulkan, EnumerateDeviceExtensionProperties);
    const char *call = "vkEnumerateDeviceExtensionProperties";
    uint32_t count = 0;
    VKMOE_TRY(
        vkmoe_vulkan_status(enumerate(vulkan->physical_device, NULL, &count, NULL), call, error));
    VkExtensionProperties *listed = vkmoe_allocate(vulkan->allocator, (count + 1) * sizeof *listed);
    if (!listed) return VKMOE_FAIL_MEMORY(error);
    const VkResult result = enumerate(vulkan->physical_device, NULL, &count, listed);
    *has = false;
    for (uint32_t i = 0; result >= VK_SUCCESS && i < count; i++)
        *has |= strcmp(listed[i].extensionName, name) == 0;
    vkmoe_free(vulkan->allocator, listed);
    return vkmoe_vulkan_status(result, call, error);
}

void *vkmoe_allocate(const VkAllocationCallbacks *allocator, size_t bytes) {
    if (!allocator) return calloc(1, bytes);
    void *memory = allocator->pfnAllocation(allocator->pUserData, bytes, sizeof(uint64_t),
                                            VK_SYSTEM_ALLOCATION_SCOPE_OBJECT);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void vkmoe_free(const VkAllocationCallbacks *allocator, void *memory) {
    if (allocator) allocator->pfnFree(allocator->pUserData, memory);
    else free(memory);
}
