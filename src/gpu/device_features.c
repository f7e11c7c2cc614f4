#include "gpu/device_features.h"

#include "gpu/functions.h"
#include "shared.h"
#include <string.h>

/* Where a feature's flag lies: in a struct of this type, at this offset. */
#define PLACE(TYPE, Struct, member)                                                                \
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE, offsetof(VkPhysicalDevice##Struct, member)

/* The fields of a feature that this version of Vulkan took in. */
#define CORE(minor, TYPE, Struct, member)                                                          \
    PLACE(TYPE##_FEATURES, Struct##Features, member), VK_API_VERSION_1_##minor,                    \
        PLACE(VULKAN_1_##minor##_FEATURES, Vulkan1##minor##Features, member)

/* A feature can be enabled through its own struct, or through that of the version that took it in.
 */
static const struct feature {
    uint32_t bit;
    const char *extension; /* which it needs where it is not in core */
    VkStructureType type;
    uint32_t offset;
    uint32_t version; /* from which it is in core, if ever */
    VkStructureType core_type;
    uint32_t core_offset;
} FEATURES[] = {
    {VKMOE_HAS_ADDRESSES, NULL,
     CORE(2, BUFFER_DEVICE_ADDRESS, BufferDeviceAddress, bufferDeviceAddress)},
    {VKMOE_HAS_FLOAT16, NULL, CORE(2, SHADER_FLOAT16_INT8, ShaderFloat16Int8, shaderFloat16)},
    {VKMOE_HAS_INT8, NULL, CORE(2, SHADER_FLOAT16_INT8, ShaderFloat16Int8, shaderInt8)},
    {VKMOE_HAS_MEMORY_MODEL, NULL,
     CORE(2, VULKAN_MEMORY_MODEL, VulkanMemoryModel, vulkanMemoryModel)},
    {VKMOE_HAS_DEVICE_SCOPE, NULL,
     CORE(2, VULKAN_MEMORY_MODEL, VulkanMemoryModel, vulkanMemoryModelDeviceScope)},
    {VKMOE_HAS_SIZE_CONTROL, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
     CORE(3, SUBGROUP_SIZE_CONTROL, SubgroupSizeControl, subgroupSizeControl)},
    {VKMOE_HAS_FULL_SUBGROUPS, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
     CORE(3, SUBGROUP_SIZE_CONTROL, SubgroupSizeControl, computeFullSubgroups)},
    {VKMOE_HAS_DOTS, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME,
     CORE(3, SHADER_INTEGER_DOT_PRODUCT, ShaderIntegerDotProduct, shaderIntegerDotProduct)},
    /* shaderMixedFloatDotProductFloat16AccFloat32, the first member of a struct that few headers
       have. */
    {VKMOE_HAS_PAIR_DOTS, "VK_VALVE_shader_mixed_float_dot_product", (VkStructureType)1000673000,
     sizeof(VkBaseOutStructure), .version = UINT32_MAX},
#if VKMOE_MATRIX_KERNELS
    {VKMOE_HAS_MATRICES, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
     PLACE(COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix),
     .version = UINT32_MAX},
#endif
};

/* Room for any feature's own struct. */
typedef struct feature_struct {
    VkBaseOutStructure head;
    VkBool32 members[4];
} feature_struct;

struct vkmoe_additions {
    const VkAllocationCallbacks *allocator;
    feature_struct structs[VKMOE_COUNT(FEATURES)];
    const char *extensions[];
};

static VkBool32 *find_member(const void *chain, const struct feature *feature) {
    for (VkBaseOutStructure *link = (void *)chain; link; link = link->pNext) {
        if (link->sType == feature->type) return (VkBool32 *)((char *)link + feature->offset);
        if (feature->core_type && link->sType == feature->core_type)
            return (VkBool32 *)((char *)link + feature->core_offset);
    }
    return NULL;
}

vkmoe_status vkmoe_api_version(const vkmoe_vulkan *vulkan, uint32_t *version, vkmoe_error *error) {
    if (!vulkan->get_instance_proc_addr || !vulkan->instance || !vulkan->physical_device)
        return VKMOE_REFUSE(
            error, "get_instance_proc_addr, instance and physical_device are all required");
    VkPhysicalDeviceProperties properties;
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties)
    (vulkan->physical_device, &properties);
    *version = VKMOE_MIN(vulkan->api_version, properties.apiVersion);
    if (*version >= VK_API_VERSION_1_2) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "the %s has Vulkan %u.%u, and vkmoe needs 1.2",
                      *version == vulkan->api_version ? "instance" : "device",
                      VK_API_VERSION_MAJOR(*version), VK_API_VERSION_MINOR(*version));
}

vkmoe_status vkmoe_features_enabled(const VkDeviceCreateInfo *info, uint32_t *features,
                                    vkmoe_error *error) {
    *features = 0;
    for (size_t i = 0; i < VKMOE_COUNT(FEATURES); i++) {
        const VkBool32 *member = find_member(info->pNext, &FEATURES[i]);
        if (member && *member) *features |= FEATURES[i].bit;
    }
    if (!(*features & VKMOE_HAS_ADDRESSES))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "the device lacks the required feature bufferDeviceAddress");
    if ((*features & VKMOE_HAS_MEMORY_MODEL) && !(*features & VKMOE_HAS_DEVICE_SCOPE))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "with vulkanMemoryModel, vkmoe needs vulkanMemoryModelDeviceScope too");
    return VKMOE_OK;
}

static vkmoe_status find_supported(const vkmoe_vulkan *vulkan, uint32_t version,
                                   uint32_t *supported, vkmoe_error *error) {
    const PFN_vkGetPhysicalDeviceFeatures2 get =
        VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceFeatures2);
    for (const struct feature *f = FEATURES; f < FEATURES + VKMOE_COUNT(FEATURES); f++) {
        /* Its struct may be asked about only if it is in core, or its extension is listed. */
        bool known = version >= f->version;
        if (!known) VKMOE_TRY(vkmoe_device_has_extension(vulkan, f->extension, &known, error));
        if (!known) continue;
        feature_struct own = {.head.sType = f->type};
        VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                         .pNext = &own};
        get(vulkan->physical_device, &all);
        if (*find_member(&own, f)) *supported |= f->bit;
    }
    /* The memory model and the type int8 are for the matrix kernels alone, which need the model's
     * device scope too. The dot products of f16 pairs only stand in for them. */
    const uint32_t matrices = VKMOE_HAS_MATRICES | VKMOE_HAS_MEMORY_MODEL | VKMOE_HAS_DEVICE_SCOPE;
    *supported &=
        ~((*supported & matrices) == matrices ? VKMOE_HAS_PAIR_DOTS : matrices | VKMOE_HAS_INT8);
    return VKMOE_OK;
}

static void add_extension(vkmoe_additions *additions, VkDeviceCreateInfo *info, const char *name) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (strcmp(additions->extensions[i], name) == 0) return;
    additions->extensions[info->enabledExtensionCount++] = name;
}

vkmoe_status vkmoe_device_info_extend(const vkmoe_vulkan *vulkan, VkDeviceCreateInfo *info,
                                      vkmoe_additions **additions, vkmoe_error *error) {
    *additions = NULL;
    uint32_t version, supported = 0;
    VKMOE_TRY(vkmoe_api_version(vulkan, &version, error));
    VKMOE_TRY(find_supported(vulkan, version, &supported, error));
    if (!(supported & VKMOE_HAS_ADDRESSES))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "the device does not offer the required feature bufferDeviceAddress");

    const size_t names = info->enabledExtensionCount + VKMOE_COUNT(FEATURES);
    vkmoe_additions *added =
        vkmoe_allocate(vulkan->allocator, sizeof *added + names * sizeof(char *));
    if (!added) return VKMOE_FAIL_MEMORY(error);
    added->allocator = vulkan->allocator;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        added->extensions[i] = info->ppEnabledExtensionNames[i];
    info->ppEnabledExtensionNames = added->extensions;

    for (size_t i = 0; i < VKMOE_COUNT(FEATURES); i++) {
        const struct feature *f = &FEATURES[i];
        if (!(supported & f->bit)) continue;
        if (version < f->version) add_extension(added, info, f->extension);
        if (!find_member(info->pNext, f)) {
            added->structs[i].head = (VkBaseOutStructure){f->type, (void *)info->pNext};
            info->pNext = &added->structs[i];
        }
        *find_member(info->pNext, f) = VK_TRUE;
    }
    *additions = added;
    return VKMOE_OK;
}

void vkmoe_additions_destroy(vkmoe_additions *additions) {
    if (additions) vkmoe_free(additions->allocator, additions);
}
