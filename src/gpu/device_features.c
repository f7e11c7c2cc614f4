#include "gpu/device_features.h"

#include "gpu/functions.h"
#include "shared.h"
#include <string.h>

/* A feature can be enabled through its own struct, or through that of the version that took it in.
 */
typedef struct place {
    VkStructureType type;
    size_t offset;
} place;

#define PLACE(TYPE, Struct, member)                                                                \
    { VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE, offsetof(VkPhysicalDevice##Struct, member) }
#define OF_1_2(bit, TYPE, Struct, member)                                                          \
    {                                                                                              \
        bit, VK_API_VERSION_1_2, NULL, {                                                           \
            PLACE(TYPE, Struct, member), PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, member)      \
        }                                                                                          \
    }
#define OF_1_3(bit, extension, TYPE, Struct, member)                                               \
    {                                                                                              \
        bit, VK_API_VERSION_1_3, extension, {                                                      \
            PLACE(TYPE, Struct, member), PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, member)      \
        }                                                                                          \
    }
#define OF_SIZE_CONTROL(bit, member)                                                               \
    OF_1_3(bit, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, SUBGROUP_SIZE_CONTROL_FEATURES,       \
           SubgroupSizeControlFeatures, member)
#define MATRIX_PLACE                                                                               \
    PLACE(COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix)
/* shaderMixedFloatDotProductFloat16AccFloat32, the first member of a struct that few headers have.
 */
#define PAIR_DOTS_PLACE                                                                            \
    { (VkStructureType)1000673000, sizeof(VkBaseOutStructure) }

static const struct feature {
    uint32_t bit;
    uint32_t version;      /* from which it is in core */
    const char *extension; /* which it needs before that */
    place places[2];
} FEATURES[] = {
    OF_1_2(VKMOE_HAS_ADDRESSES, BUFFER_DEVICE_ADDRESS_FEATURES, BufferDeviceAddressFeatures,
           bufferDeviceAddress),
    OF_1_2(VKMOE_HAS_FLOAT16, SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features,
           shaderFloat16),
    OF_1_2(VKMOE_HAS_INT8, SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderInt8),
    OF_1_2(VKMOE_HAS_MEMORY_MODEL, VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures,
           vulkanMemoryModel),
    OF_1_2(VKMOE_HAS_DEVICE_SCOPE, VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures,
           vulkanMemoryModelDeviceScope),
    OF_SIZE_CONTROL(VKMOE_HAS_SIZE_CONTROL, subgroupSizeControl),
    OF_SIZE_CONTROL(VKMOE_HAS_FULL_SUBGROUPS, computeFullSubgroups),
    OF_1_3(VKMOE_HAS_DOTS, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME,
           SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
           shaderIntegerDotProduct),
    {VKMOE_HAS_PAIR_DOTS,
     UINT32_MAX,
     "VK_VALVE_shader_mixed_float_dot_product",
     {PAIR_DOTS_PLACE, PAIR_DOTS_PLACE}},
#if VKMOE_MATRIX_KERNELS
    {VKMOE_HAS_MATRICES,
     UINT32_MAX,
     VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
     {MATRIX_PLACE, MATRIX_PLACE}},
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
    for (VkBaseOutStructure *link = (void *)chain; link; link = link->pNext)
        for (size_t i = 0; i < VKMOE_COUNT(feature->places); i++)
            if (link->sType == feature->places[i].type)
                return (VkBool32 *)((char *)link + feature->places[i].offset);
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

/* The features whose struct may be asked about: those in core, or whose extension is listed. */
static vkmoe_status find_known(const vkmoe_vulkan *vulkan, uint32_t version, uint32_t *known,
                               vkmoe_error *error) {
    VkExtensionProperties *listed;
    uint32_t count;
    VKMOE_TRY(vkmoe_device_extensions_list(vulkan, &listed, &count, error));
    *known = 0;
    for (const struct feature *f = FEATURES; f < FEATURES + VKMOE_COUNT(FEATURES); f++) {
        if (version >= f->version) *known |= f->bit;
        for (uint32_t i = 0; f->extension && i < count; i++)
            if (strcmp(listed[i].extensionName, f->extension) == 0) *known |= f->bit;
    }
    vkmoe_free(vulkan->allocator, listed);
    return VKMOE_OK;
}

static uint32_t find_supported(const vkmoe_vulkan *vulkan, uint32_t known) {
    const PFN_vkGetPhysicalDeviceFeatures2 get =
        VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceFeatures2);
    uint32_t supported = 0;
    for (const struct feature *f = FEATURES; f < FEATURES + VKMOE_COUNT(FEATURES); f++) {
        if (!(known & f->bit)) continue;
        feature_struct own = {.head.sType = f->places[0].type};
        VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                         .pNext = &own};
        get(vulkan->physical_device, &all);
        if (*find_member(&own, f)) supported |= f->bit;
    }
    /* The memory model and the type int8 are for the matrix kernels alone, which need the model's
     * device scope too. The dot products of f16 pairs only stand in for them. */
    const uint32_t matrices = VKMOE_HAS_MATRICES | VKMOE_HAS_MEMORY_MODEL | VKMOE_HAS_DEVICE_SCOPE;
    return (supported & matrices) == matrices ? supported & ~VKMOE_HAS_PAIR_DOTS
                                              : supported & ~(matrices | VKMOE_HAS_INT8);
}

static void add_extension(vkmoe_additions *additions, VkDeviceCreateInfo *info, const char *name) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (strcmp(additions->extensions[i], name) == 0) return;
    additions->extensions[info->enabledExtensionCount++] = name;
}

vkmoe_status vkmoe_device_info_extend(const vkmoe_vulkan *vulkan, VkDeviceCreateInfo *info,
                                      vkmoe_additions **additions, vkmoe_error *error) {
    *additions = NULL;
    uint32_t version, known;
    VKMOE_TRY(vkmoe_api_version(vulkan, &version, error));
    VKMOE_TRY(find_known(vulkan, version, &known, error));
    const uint32_t supported = find_supported(vulkan, known);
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
            added->structs[i].head = (VkBaseOutStructure){f->places[0].type, (void *)info->pNext};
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
