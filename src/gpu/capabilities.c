#include "gpu/capabilities.h"

#include "gpu/device_features.h"
#include "gpu/functions.h"
#include "interface.h"
#include "model/extensions.h"

enum { VENDOR_AMD = 0x1002, VENDOR_INTEL = 0x8086 };

/* What every kernel may assume: the least that any desktop driver offers. */
enum { LEAST_SHARED_BYTES = 32768, MOST_WORKGROUPS = 65535 };

static const char DISABLED[] = "it was disabled";

typedef struct facts {
    const vkmoe_context_params *params;
    uint32_t features;
    VkPhysicalDeviceProperties base;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceSubgroupSizeControlProperties sizes;
    VkPhysicalDeviceShaderIntegerDotProductProperties dots;
} facts;

static bool has(const facts *device, uint32_t features) {
    return (device->features & features) == features;
}

static void get_properties(const facts *device, VkStructureType type, void *properties) {
    const vkmoe_vulkan *vulkan = &device->params->vulkan;
    *(VkStructureType *)properties = type;
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = properties};
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties2)(vulkan->physical_device, &all);
}

static vkmoe_status gather(facts *device, vkmoe_error *error) {
    const vkmoe_vulkan *vulkan = &device->params->vulkan;
    uint32_t version;
    VKMOE_TRY(vkmoe_api_version(vulkan, &version, error));
    VKMOE_TRY(vkmoe_features_enabled(device->params->device_info, &device->features, error));
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceProperties)
    (vulkan->physical_device, &device->base);
#define GET(TYPE, member)                                                                          \
    get_properties(device, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE##_PROPERTIES, &device->member)
    GET(VULKAN_1_1, v11);
    GET(VULKAN_1_2, v12);
    if (has(device, VKMOE_HAS_SIZE_CONTROL)) GET(SUBGROUP_SIZE_CONTROL, sizes);
    if (device->base.apiVersion >= VK_API_VERSION_1_3 || has(device, VKMOE_HAS_DOTS))
        GET(SHADER_INTEGER_DOT_PRODUCT, dots);
    return VKMOE_OK;
}

/* RADV refuses to pin the size on GCN, where there is only one. */
static bool has_one_size(const facts *device) {
    return device->sizes.minSubgroupSize == device->sizes.maxSubgroupSize;
}

static bool can_pin_size(const facts *device) {
    return device->sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
}

static const char *why_no_subgroups(const facts *device) {
    const VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                          VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                          VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    if (device->params->disabled & VKMOE_FEATURE_SUBGROUPS) return DISABLED;
    if ((device->v11.subgroupSupportedOperations & needed) != needed)
        return "the device lacks subgroup arithmetic or shuffles";
    if (!has(device, VKMOE_HAS_SIZE_CONTROL | VKMOE_HAS_FULL_SUBGROUPS) ||
        !(can_pin_size(device) || has_one_size(device)))
        return "the subgroup size cannot be pinned (subgroupSizeControl, computeFullSubgroups)";
    if (device->sizes.maxSubgroupSize < 4 || device->sizes.minSubgroupSize > VKMOE_PROBE_LANES)
        return "the subgroup size is not between 4 and 64";
    if (device->v12.driverID == VK_DRIVER_ID_MOLTENVK && device->base.vendorID == VENDOR_AMD)
        return "MoltenVK's subgroup arithmetic is wrong on AMD";
    return NULL;
}

/* An Intel subgroup has the same registers at any size, so the narrowest leaves a lane the most. */
static uint32_t subgroup_size(const facts *device) {
    const uint32_t wanted = device->base.vendorID == VENDOR_INTEL ? 8 : 32;
    return VKMOE_MIN(VKMOE_MAX(wanted, device->sizes.minSubgroupSize),
                     device->sizes.maxSubgroupSize);
}

static const char *why_no_float16(const facts *device) {
    if (device->params->disabled & VKMOE_FEATURE_FLOAT16) return DISABLED;
    if (!has(device, VKMOE_HAS_FLOAT16)) return "the device lacks shaderFloat16";
    /* lavapipe keeps subnormals without promising to. */
    const bool subnormals = device->v12.shaderDenormPreserveFloat16 ||
                            device->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    if (!subnormals || !device->v12.shaderRoundingModeRTEFloat16)
        return "the device does not promise f16 subnormals and rounding to nearest";
    return NULL;
}

/* Mesa 26.2 is the first whose lavapipe was seen to leave loops whole, and whose Intel driver was
 * seen to keep each sum once. */
static bool is_recent(const facts *device, VkDriverId mesa_driver) {
    return device->v12.driverID == mesa_driver &&
           device->base.driverVersion >= VK_MAKE_API_VERSION(0, 26, 2, 0);
}

static bool cuts_loops(const facts *device) {
    return device->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
           !is_recent(device, VK_DRIVER_ID_MESA_LLVMPIPE);
}

static const char *why_no_int8(const facts *device, vkmoe_precision precision) {
    if (device->params->disabled & VKMOE_FEATURE_INT8_DOT) return "int8-dot was disabled";
    if (!has(device, VKMOE_HAS_DOTS)) return "the device lacks shaderIntegerDotProduct";
    /* A software device is there to check the kernels that GPUs get. */
    if (!device->dots.integerDotProduct4x8BitPackedSignedAccelerated &&
        device->base.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU)
        return "this GPU only emulates dot products of bytes";
    return precision == VKMOE_PRECISION_FAST ? NULL : "they need the fast precision";
}

/* Drivers list matrices on chips that only emulate them, far slower than the plain kernel. */
static bool emulates_matrices(const facts *device) {
    /* This dot product came with RDNA3, as the matrix units did. */
    if (device->base.vendorID == VENDOR_AMD)
        return !device->dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
    /* Before Xe2, whose subgroups start at 16, only the Arc A series and Arrow Lake-H have them. */
    const uint32_t id = device->base.deviceID;
    return device->base.vendorID == VENDOR_INTEL && device->sizes.minSubgroupSize < 16 &&
           id >> 8 != 0x56 && id != 0x7d51 && id != 0x7dd1;
}

#if VKMOE_MATRIX_KERNELS
static bool is_tile_side(uint32_t size) { return size == 8 || size == 16; }

/* Deep and tall is faster. Narrow gives an NVIDIA lane one row of weights. */
static uint32_t merit(uint32_t m, uint32_t n, uint32_t k) { return 4 * k + 2 * m - n; }

static void find_shape(const facts *device, vkmoe_matrix_units *best) {
    const vkmoe_vulkan *vulkan = &device->params->vulkan;
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR get =
        VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
    VkCooperativeMatrixPropertiesKHR shapes[256];
    uint32_t count = VKMOE_COUNT(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!get || get(vulkan->physical_device, &count, shapes) < VK_SUCCESS) return;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
        const bool types = s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->BType == s->AType &&
                           s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && s->ResultType == s->CType;
        if (types && s->scope == VK_SCOPE_SUBGROUP_KHR && is_tile_side(s->MSize) &&
            is_tile_side(s->NSize) && is_tile_side(s->KSize) &&
            merit(s->MSize, s->NSize, s->KSize) > merit(best->m, best->n, best->k))
            best->m = s->MSize, best->n = s->NSize, best->k = s->KSize;
    }
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
        const bool types = s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->BType == s->AType &&
                           s->CType == VK_COMPONENT_TYPE_SINT32_KHR && s->ResultType == s->CType;
        if (types && s->scope == VK_SCOPE_SUBGROUP_KHR && !s->saturatingAccumulation &&
            s->MSize == best->m && s->NSize == best->n && (s->KSize == 16 || s->KSize == 32))
            best->byte_k = VKMOE_MAX(best->byte_k, s->KSize);
    }
}
#endif

/* Fills in the matrix units, or says why there are none. */
static const char *find_matrix_units(const facts *device, vkmoe_capabilities *capabilities) {
    if (device->params->disabled & VKMOE_FEATURE_MATRIX) return DISABLED;
    if (!VKMOE_MATRIX_KERNELS)
        return "this build has no matrix kernels: rebuild with glslang 12.3 and Vulkan headers "
               "1.3.255 or newer";
    if (!has(device, VKMOE_HAS_MATRICES | VKMOE_HAS_MEMORY_MODEL))
        return "the device lacks VK_KHR_cooperative_matrix or vulkanMemoryModel";
    if (!capabilities->float16 || !capabilities->subgroup_size)
        return "they need float16 and subgroups";
    if (emulates_matrices(device)) return "this GPU only emulates matrix units";
    if (device->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && capabilities->subgroup_size != 8)
        return "lavapipe's matrices crash unless its subgroups are of 8";
    if (capabilities->cuts_loops) return "this lavapipe may cut their loops short";
    vkmoe_matrix_units *units = &capabilities->matrix;
#if VKMOE_MATRIX_KERNELS
    find_shape(device, units);
#endif
    if (!units->m) return "the device lists no f16 matrices with f32 sums and sides of 8 or 16";
    units->lanes = capabilities->subgroup_size;
    if (!capabilities->int8 || !has(device, VKMOE_HAS_INT8)) units->byte_k = 0;
    return NULL;
}

vkmoe_status vkmoe_capabilities_read(const vkmoe_context_params *params,
                                     vkmoe_capabilities *capabilities, vkmoe_error *error) {
    const vkmoe_precision_params *asked =
        vkmoe_extension_find(params->next, VKMOE_EXTENSION_PRECISION);
    const vkmoe_precision precision = asked ? asked->precision : VKMOE_PRECISION_DEFAULT;
    if (precision != VKMOE_PRECISION_DEFAULT && precision != VKMOE_PRECISION_FAST)
        return VKMOE_REFUSE(error, "precision is %d, but must be DEFAULT or FAST", (int)precision);
    facts device = {.params = params};
    VKMOE_TRY(gather(&device, error));
    const VkPhysicalDeviceLimits *limits = &device.base.limits;
    if (limits->maxComputeSharedMemorySize < LEAST_SHARED_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "maxComputeSharedMemorySize is %u, and vkmoe needs %d",
                          limits->maxComputeSharedMemorySize, LEAST_SHARED_BYTES);
    *capabilities = (vkmoe_capabilities){
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .max_threads =
            VKMOE_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
        /* One thread may list all of a chunk's tiles. */
        .max_workgroups = cuts_loops(&device) ? MOST_WORKGROUPS / 2 : MOST_WORKGROUPS,
        .cuts_loops = cuts_loops(&device),
        .pins_subgroups = can_pin_size(&device),
        .lean = device.base.vendorID == VENDOR_INTEL ||
                device.base.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .software = device.base.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .packs_float16 = device.base.vendorID != VENDOR_INTEL,
        .prefers_byte_matrices = device.base.vendorID == VENDOR_AMD,
        .by_index =
            device.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && device.v11.subgroupSize > 8,
        .float16_subnormals_declared = device.v12.shaderDenormPreserveFloat16,
        .why_no_subgroups = why_no_subgroups(&device),
        .why_no_float16 = why_no_float16(&device),
        .why_no_int8 = why_no_int8(&device, precision),
        .vendor_id = device.base.vendorID,
        .device_id = device.base.deviceID,
        .driver_id = device.v12.driverID,
        .driver_version = device.base.driverVersion,
        .why_no_registers = "the host has not run the probe",
    };
    capabilities->doubles_sums =
        capabilities->lean && !is_recent(&device, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA);
    capabilities->int8 = !capabilities->why_no_int8;
    capabilities->float16 = !capabilities->why_no_float16;
    if (!capabilities->why_no_subgroups) {
        const uint64_t size = capabilities->subgroup_size = subgroup_size(&device);
        if (capabilities->pins_subgroups)
            capabilities->max_threads = (uint32_t)VKMOE_MIN(
                capabilities->max_threads, size * device.sizes.maxComputeWorkgroupSubgroups);
    }
    capabilities->why_no_matrix = find_matrix_units(&device, capabilities);
    capabilities->offers_pair_dots = has(&device, VKMOE_HAS_PAIR_DOTS) && capabilities->float16 &&
                                     capabilities->subgroup_size == 32 && !capabilities->matrix.m &&
                                     !(params->disabled & VKMOE_FEATURE_MATRIX);
    return VKMOE_OK;
}
