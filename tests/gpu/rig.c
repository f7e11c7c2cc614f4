#include "gpu/rig.h"

#include "gpu/choice.h"
#include "gpu/context.h"
#include "gpu/probe.h"
#include "gpu/tuning.h"
#include <stdio.h>
#include <stdlib.h>

vkmoe_error error;
vkmoe_device *device;

enum {
    MATRIX = VKMOE_FEATURE_MATRIX,
    FLOAT16 = VKMOE_FEATURE_FLOAT16,
    SUBGROUPS = VKMOE_FEATURE_SUBGROUPS
};
enum { STAND_IN_SHARED_BYTES = 8192 };

typedef struct variant {
    const char *name;
    uint32_t disabled;
    uint32_t subgroup_size; /* that the device must have; 0: any */
    bool fast;
    bool unprobed;            /* which forces the shared-memory kernel */
    bool stand_in;            /* for the matrix units */
    bool intel;               /* gets the kernels of Intel's GPUs under a recent Mesa */
    bool large;               /* gets the tiles of a GPU in whole models too */
    vkmoe_tiling tiling;      /* that layers are tuned to, where it is not the usual one */
    uint32_t tile_tokens;     /* likewise. The largest tiles take lavapipe longest to compile */
    vkmoe_matrix_units units; /* all 0: the device's own */
} variant;

#define SHAPE(M, N) .unprobed = true, .units = {.m = (M), .n = (N), .k = 16}
#define STAND_IN(M, N, LANES)                                                                      \
    .stand_in = true, .units = {.m = (M), .n = (N), .k = 16, .lanes = (LANES)}

static const variant VARIANTS[] = {
    {.name = "default"},
    {.name = "plain", .disabled = MATRIX},
    {.name = "plain-4", .disabled = MATRIX, .subgroup_size = 4},
    {.name = "plain-16", .disabled = MATRIX, .subgroup_size = 16},
    {.name = "no-float16", .disabled = FLOAT16},
    {.name = "no-subgroups", .disabled = SUBGROUPS},
    {.name = "portable", .disabled = MATRIX | FLOAT16 | SUBGROUPS},
    {.name = "fast", .disabled = MATRIX, .fast = true},
    {.name = "fast-portable", .disabled = MATRIX | FLOAT16 | SUBGROUPS, .fast = true},
    {.name = "fast-matrix", .fast = true},
    {.name = "matrix-int8",
     .fast = true,
     .tiling = VKMOE_TILES_MATRIX_INT8,
     .tile_tokens = 32,
     .units = {.m = 16, .n = 16, .k = 16, .byte_k = 16}},
    {.name = "dot", .disabled = MATRIX, .stand_in = true},
    {.name = "intel", .intel = true},
    {.name = "large-portable", .disabled = MATRIX | FLOAT16 | SUBGROUPS, .large = true},
    {.name = "large-16x8x16", .large = true, SHAPE(16, 8)},
    {.name = "shared-16x16x16", SHAPE(16, 16)},
    {.name = "shared-16x8x16", SHAPE(16, 8)},
    {.name = "shared-8x16x16", SHAPE(8, 16)},
    {.name = "shared-8x8x16", SHAPE(8, 8)},
    {.name = "shared-stand-in", .unprobed = true, STAND_IN(16, 16, 32)},
    {.name = "registers-16x8x16", STAND_IN(16, 8, 32)},
    {.name = "registers-small", .tile_tokens = 16, STAND_IN(16, 8, 32)},
    {.name = "registers-16x16x16",
     .tiling = VKMOE_TILES_REGISTERS,
     .tile_tokens = 32,
     STAND_IN(16, 16, 32)},
    {.name = "registers-8x16x16", .tile_tokens = 32, STAND_IN(8, 16, 64)},
    {.name = "registers-8x8x16", .tile_tokens = 32, STAND_IN(8, 8, 16)},
};

static const variant *chosen;
static vkmoe_vulkan vulkan;
static VkDebugUtilsMessengerEXT messenger;
static char complaint[1024];

static VKAPI_ATTR VkBool32 VKAPI_CALL note_complaint(
    VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT type,
    const VkDebugUtilsMessengerCallbackDataEXT *data, void *user) {
    (void)severity, (void)type, (void)user;
    /* A layer that is older than this extension knows neither its struct nor its SPIR-V. */
    static bool is_older;
    const bool names_it =
        strstr(data->pMessage, "mixed_float_dot_product") || strstr(data->pMessage, "1000673000");
    is_older |= names_it;
    const bool is_of_spirv = strstr(data->pMessage, "SPIR-V") || strstr(data->pMessage, "spirv");
    if (names_it || (is_older && is_of_spirv)) return VK_FALSE;
    if (!*complaint) snprintf(complaint, sizeof complaint, "%s", data->pMessage);
    return VK_FALSE;
}

static void require(vkmoe_status status) {
    if (status == VKMOE_OK) return;
    fprintf(stderr, "cannot set up the device: %s\n", error.message);
    exit(1);
}

static void open_instance(void) {
    const char *layer = "VK_LAYER_KHRONOS_validation",
               *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    const VkInstanceCreateInfo extras = {.enabledLayerCount = 1,
                                         .ppEnabledLayerNames = &layer,
                                         .enabledExtensionCount = 1,
                                         .ppEnabledExtensionNames = &extension};
    const vkmoe_status status = vkmoe_instance_create(&extras, &vulkan, &error);
    if (status != VKMOE_OK) vkmoe_error_prefix(&error, "with %s", layer);
    require(status);
    const VkDebugUtilsMessengerCreateInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = note_complaint};
    require(vkmoe_vulkan_status(VKMOE_INSTANCE_FUNCTION(&vulkan, CreateDebugUtilsMessengerEXT)(
                                    vulkan.instance, &info, NULL, &messenger),
                                "vkCreateDebugUtilsMessengerEXT", &error));
}

static void close_rig(void) {
    vkmoe_device_detach(device);
    VKMOE_INSTANCE_FUNCTION(&vulkan, DestroyDebugUtilsMessengerEXT)
    (vulkan.instance, messenger, NULL);
    vkmoe_instance_destroy(&vulkan);
    if (!*complaint) return;
    fprintf(stderr, "on closing: %s\n", complaint);
    fflush(NULL);
    _Exit(1);
}

/* With flexible dimensions, lavapipe runs the shapes of other vendors. */
static bool attach_with_any_shape(const vkmoe_device_info *info,
                                  const vkmoe_device_params *params) {
#ifdef VK_NV_cooperative_matrix2
    const char *extension = VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME;
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV flexible = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV,
        .cooperativeMatrixFlexibleDimensions = VK_TRUE};
    const VkDeviceCreateInfo extras = {
        .pNext = &flexible, .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension};
    return vkmoe_device_attach(&vulkan, info, &extras, params, &device, &error) == VKMOE_OK;
#else
    (void)info, (void)params;
    return false;
#endif
}

#if VKMOE_MATRIX_KERNELS
extern const vkmoe_shader_table stand_in_shaders;

static void use_stand_in(vkmoe_context *context) {
    for (size_t shader = 0; shader < VKMOE_SHADER_COUNT; shader++)
        for (size_t in = 0; in < VKMOE_ARITHMETICS; in++)
            if (stand_in_shaders.builds[shader][in][1].words)
                context->shaders.builds[shader][in][1] = stand_in_shaders.builds[shader][in][1];
    context->capabilities.matrix = chosen->units;
    context->capabilities.offers_pair_dots = !chosen->units.m;
    context->capabilities.shared_bytes -= STAND_IN_SHARED_BYTES;
    context->capabilities.max_threads = 256;
}
#endif

/* Opens the device, or says why the variant cannot run on it. */
static const char *open_device(void) {
    vkmoe_device_info info;
    require(vkmoe_instance_pick(&vulkan, getenv("VKMOE_TEST_DEVICE"), &info, &error));
    const bool reshaped = chosen->units.m && !chosen->stand_in;
    if ((chosen->units.m || chosen->stand_in) && !VKMOE_MATRIX_KERNELS)
        return "this build has no matrix kernels";
    const vkmoe_precision_params precision = {{VKMOE_EXTENSION_PRECISION, NULL}, rig_precision()};
    const vkmoe_device_params params = {.disabled = chosen->disabled, .next = &precision.head};
    const bool any_shape =
        reshaped && info.kind == VKMOE_DEVICE_SOFTWARE && attach_with_any_shape(&info, &params);
    if (!any_shape) require(vkmoe_device_attach(&vulkan, &info, NULL, &params, &device, &error));
    vkmoe_capabilities *found = &device->context->capabilities;
    if (chosen->fast && !found->int8) return found->why_no_int8;
    if (chosen->subgroup_size && found->subgroup_size != chosen->subgroup_size)
        return "the device has another subgroup size";
    /* As on GCN, whose one size cannot be pinned. */
    if (chosen->subgroup_size == 16 && info.kind == VKMOE_DEVICE_SOFTWARE)
        found->pins_subgroups = false;
    /* A software device is lean. It is also to run the kernels that GPUs get, where it can. */
    if (chosen->intel) found->lean = true, found->packs_float16 = found->doubles_sums = false;
    if (chosen->disabled || chosen->stand_in)
        found->lean &= info.kind != VKMOE_DEVICE_SOFTWARE && !chosen->stand_in;
    if (chosen->large && found->software) found->software = found->lean = false;
    found->doubles_sums &= found->lean;
    if (reshaped) {
        vkmoe_matrix_units *units = &found->matrix;
        const bool own_shape = units->m == chosen->units.m && units->n == chosen->units.n &&
                               units->k == chosen->units.k;
        if (!units->m || !(any_shape || own_shape))
            return "the device cannot run this matrix shape";
        units->m = chosen->units.m, units->n = chosen->units.n, units->k = chosen->units.k;
        if (any_shape) units->byte_k = chosen->units.byte_k;
        if (chosen->units.byte_k && !units->byte_k) return "the device has no matrices of bytes";
    }
#if VKMOE_MATRIX_KERNELS
    if (chosen->stand_in) {
        if (!found->float16 || !found->subgroup_size ||
            (chosen->units.m ? chosen->units.lanes : 32) % found->subgroup_size)
            return "the stand-in needs float16, and subgroups that divide its lanes";
        use_stand_in(device->context);
    }
#endif
    if (chosen->unprobed) return NULL;
    if (chosen->units.m || chosen->stand_in)
        vkmoe_probes_destroy(device->context), vkmoe_probes_create(device->context);
    require(vkmoe_device_probe(device, &error));
    return NULL;
}

/* Gives a layer the variant's tiles, unless it is small. */
static void tune(const vkmoe_description *description) {
    vkmoe_tuned_clear(device->context);
    if (description->hidden <= 128) return;
    vkmoe_tuned_layer tuned = vkmoe_tuned_layer_of(device->context, description);
    tuned.knobs[VKMOE_KNOB_TILING] = chosen->tiling;
    tuned.knobs[VKMOE_KNOB_TILE_TOKENS] = chosen->tile_tokens;
    require(vkmoe_tuned_add(device->context, &tuned, &error));
}

Suite *rig_suite(const char *name) {
    const char *wanted = getenv("VKMOE_TEST_VARIANT");
    for (size_t i = 0; i < VKMOE_COUNT(VARIANTS); i++)
        if (strcmp(VARIANTS[i].name, wanted ? wanted : "default") == 0) chosen = &VARIANTS[i];
    if (!chosen)
        require(VKMOE_FAIL(&error, VKMOE_ERROR_ARGUMENT, "no variant is named %s", wanted));
    /* A device does not survive a fork. */
    setenv("CK_FORK", "no", 1);
    if (chosen->tiling || chosen->tile_tokens) before_load = tune;
    open_instance();
    const char *obstacle = open_device();
    atexit(close_rig);
    if (!obstacle) return suite_create(name);
    printf("skipped %s: %s\n", chosen->name, obstacle);
    return NULL;
}

static void require_no_complaint(void) {
    char said[sizeof complaint];
    memcpy(said, complaint, sizeof said);
    *complaint = 0;
    ck_assert_msg(!*said, "validation: %s", said);
}

TCase *rig_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, require_no_complaint);
    suite_add_tcase(suite, tests);
    return tests;
}

vkmoe_precision rig_precision(void) {
    return chosen->fast ? VKMOE_PRECISION_FAST : VKMOE_PRECISION_DEFAULT;
}

static const char *matrix_path(const vkmoe_capabilities *found, bool bytes) {
    const vkmoe_matrix_units *units = &found->matrix;
    if (bytes && (chosen->tiling || (units->byte_k && found->prefers_byte_matrices)))
        return "matrix-int8";
    if (chosen->unprobed || found->lean) return "matrix-shared";
    if (chosen->stand_in) return "matrix-registers";
    return units->map.row_lanes * units->n == units->lanes ? "matrix-registers" : "matrix-shared";
}

const char *rig_path(bool few_tokens, bool small_layer, bool quantised) {
    const vkmoe_capabilities *found = &device->context->capabilities;
    const bool bytes = chosen->fast && quantised;
    const bool packed = found->float16 && (found->packs_float16 || !quantised);
    if (few_tokens) return bytes ? "matvec-int8" : packed ? "matvec-f16" : "matvec-f32";
    const uint32_t token_lanes = found->matrix.m ? found->matrix.lanes / found->matrix.m : 0;
    const bool fuses = token_lanes >= 1 && token_lanes <= 4 && (found->software || !found->lean);
    if (small_layer) return fuses ? "matrix-fused" : "tiles-f32";
    if (found->matrix.m) return matrix_path(found, bytes);
    if (bytes) return "tiles-int8";
    return found->offers_pair_dots ? "tiles-dot" : packed && quantised ? "tiles-f16" : "tiles-f32";
}
