/* What a driver says of a pipeline through VK_KHR_pipeline_executable_properties. This is a header
 * so that suite.c builds with one command. */
#pragma once

#include "gpu/context.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ITEMS = 64, ASSEMBLY_BYTES = 8 << 20 };

static const VkDeviceCreateInfo *statistics_features(void) {
    static const char *const EXTENSION = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    static VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, NULL,
        VK_TRUE};
    static const VkDeviceCreateInfo EXTRAS = {
        .pNext = &feature, .enabledExtensionCount = 1, .ppEnabledExtensionNames = &EXTENSION};
    return &EXTRAS;
}

static PFN_vkCreateComputePipelines create_pipelines;

static VKAPI_ATTR VkResult VKAPI_CALL create_capturing(VkDevice handle, VkPipelineCache cache,
                                                       uint32_t count,
                                                       const VkComputePipelineCreateInfo *infos,
                                                       const VkAllocationCallbacks *allocator,
                                                       VkPipeline *pipelines) {
    VkComputePipelineCreateInfo info = *infos;
    info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                  VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
    return create_pipelines(handle, cache, count, &info, allocator, pipelines);
}

static void keep_statistics(vkmoe_context *context) {
    create_pipelines = context->vk.CreateComputePipelines;
    context->vk.CreateComputePipelines = create_capturing;
}

/* The names in RADV, in ANV before and since Mesa 25.1, and in NVK. */
static const struct statistic {
    const char *name, *label;
    bool must_be_zero;
} STATISTICS[] = {
    {"VGPRs", "registers", false},
    {"Subgroups per SIMD", "occupancy", false},
    {"Spilled VGPRs", "spills", true},
    {"Scratch size", "scratch", true},
    {"Spill Count", "spills", true},
    {"Spills", "spills", true},
    {"Scratch Memory Size", "scratch", true},
    {"Number of GPRs", "registers", false},
    {"Max warps/SM", "occupancy", false},
    {"Spills to memory", "spills", true},
};

static bool print_statistics(const vkmoe_device *device,
                             const VkPipelineExecutableInfoKHR *executable) {
    VkPipelineExecutableStatisticKHR found[MOST_ITEMS];
    uint32_t count = MOST_ITEMS, checked = 0, broken = 0;
    for (uint32_t i = 0; i < count; i++)
        found[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    VKMOE_INSTANCE_FUNCTION(&device->vulkan, GetPipelineExecutableStatisticsKHR)
    (device->handle, executable, &count, found);
    for (const struct statistic *wanted = STATISTICS; wanted < STATISTICS + VKMOE_COUNT(STATISTICS);
         wanted++)
        for (uint32_t i = 0; i < count; i++) {
            if (strcmp(found[i].name, wanted->name) != 0) continue;
            printf("  %s %4u", wanted->label, (unsigned)found[i].value.u64);
            checked += wanted->must_be_zero;
            broken += wanted->must_be_zero && found[i].value.u64;
        }
    if (broken || !checked)
        printf(broken ? "  FAILED: spills" : "  FAILED: the driver does not report spills");
    return checked && !broken;
}

/* Mesa gives the assembly last. */
static const char *assembly_of(const vkmoe_device *device,
                               const VkPipelineExecutableInfoKHR *executable) {
    static char text[ASSEMBLY_BYTES + 1];
    const PFN_vkGetPipelineExecutableInternalRepresentationsKHR get =
        VKMOE_INSTANCE_FUNCTION(&device->vulkan, GetPipelineExecutableInternalRepresentationsKHR);
    VkPipelineExecutableInternalRepresentationKHR forms[MOST_ITEMS];
    uint32_t count = 0;
    get(device->handle, executable, &count, NULL);
    count = VKMOE_MIN(count, MOST_ITEMS), *text = 0;
    for (uint32_t i = 0; i < count; i++)
        forms[i] = (VkPipelineExecutableInternalRepresentationKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR,
            .dataSize = ASSEMBLY_BYTES,
            .pData = i + 1 == count ? text : NULL};
    get(device->handle, executable, &count, forms);
    return text;
}

/* The names that AMD, Intel and NVIDIA give to the instruction that a kernel is for, or NULL. */
static const char *const *instructions_of(const vkmoe_kernel *kernel) {
    static const char *const MATRIX[] = {"v_wmma", "dpas", "mma."},
                             *const BYTES[] = {"v_dot4", "dp4a", "idp"},
                             *const PAIRS[] = {"v_dot2", "v_dot2", "v_dot2"};
    const vkmoe_shader shader = kernel->shader;
    if (kernel->arithmetic == VKMOE_IN_PAIR_DOTS) return PAIRS;
    if (vkmoe_is_matrix_tile(shader) || shader == VKMOE_SHADER_ceiling_matrix ||
        shader == VKMOE_SHADER_attend_matrix)
        return MATRIX;
    return kernel->arithmetic == VKMOE_IN_INT8 && shader != VKMOE_SHADER_narrow_blocks ? BYTES
                                                                                       : NULL;
}

/* Prints a line, and tells whether the pipeline is good. */
static bool judge_pipeline(const vkmoe_device *device, const vkmoe_kernel *kernel, const char *name,
                           VkPipeline pipeline, bool prints_assembly) {
    const VkPipelineExecutableInfoKHR executable = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = pipeline};
    printf("%-30s %-36s %4u threads", name, vkmoe_kernel_name_of(kernel).text,
           kernel->constants.THREADS);
    bool good = print_statistics(device, &executable);
    const char *assembly = assembly_of(device, &executable), *const *wanted =
                                                                 instructions_of(kernel);
    if (wanted && !strstr(assembly, wanted[0]) && !strstr(assembly, wanted[1]) &&
        !strstr(assembly, wanted[2])) {
        printf("  FAILED: nothing like %s", wanted[0]);
        good = false;
    }
    printf("\n%s", prints_assembly ? assembly : "");
    return good;
}
