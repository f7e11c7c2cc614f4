/* Builds a kernel's pipeline from the embedded SPIR-V. */
#include "gpu/context.h"

#include <stdio.h>
#include <string.h>

#define IN_ORDER(name, id, placeholder)                                                            \
    _Static_assert(offsetof(vkmoe_constants, name) == (id) * sizeof(uint32_t),                     \
                   #name " is out of order");
VKMOE_CONSTANTS(IN_ORDER)

enum { CONSTANT_COUNT = sizeof(vkmoe_constants) / sizeof(uint32_t) };

/* From the SPIR-V specification. */
enum {
    HEADER_WORDS = 5,
    OP_EXECUTION_MODE = 16,
    OP_CAPABILITY = 17,
    MODE_DENORM_PRESERVE = 4459,
    CAPABILITY_DENORM_PRESERVE = 4464,
};

/* Copies a module without its request for subnormals, and returns the copy's size in bytes. */
static size_t drop_subnormal_request(vkmoe_spirv spirv, uint32_t *copy) {
    size_t kept = HEADER_WORDS;
    memcpy(copy, spirv.words, HEADER_WORDS * sizeof *copy);
    for (const uint32_t *at = spirv.words + HEADER_WORDS; at < spirv.words + spirv.bytes / 4;
         at += *at >> 16) {
        const uint32_t op = *at & 0xffff, words = *at >> 16;
        if (op == OP_CAPABILITY && at[1] == CAPABILITY_DENORM_PRESERVE) continue;
        if (op == OP_EXECUTION_MODE && at[2] == MODE_DENORM_PRESERVE) continue;
        memcpy(copy + kept, at, words * sizeof *copy);
        kept += words;
    }
    return kept * sizeof *copy;
}

static vkmoe_status create_module(const vkmoe_context *context, const vkmoe_kernel *kernel,
                                  VkShaderModule *module, vkmoe_error *error) {
    const vkmoe_spirv spirv =
        context->shaders
            .builds[kernel->shader][kernel->arithmetic][kernel->constants.SUBGROUP_SIZE != 0];
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = spirv.bytes,
                                     .pCode = spirv.words};
    uint32_t *copy = NULL;
    if (!context->capabilities.float16_subnormals_declared) {
        info.pCode = copy = vkmoe_allocate(context->allocator, spirv.bytes);
        if (!copy) return VKMOE_FAIL_MEMORY(error);
        info.codeSize = drop_subnormal_request(spirv, copy);
    }
    const VkResult result =
        context->vk.CreateShaderModule(context->device, &info, context->allocator, module);
    vkmoe_free(context->allocator, copy);
    return vkmoe_vulkan_status(result, "vkCreateShaderModule", error);
}

static void name_pipeline(const vkmoe_context *context, const vkmoe_kernel *kernel,
                          VkPipeline pipeline) {
    char name[sizeof(vkmoe_kernel_name) + 8];
    snprintf(name, sizeof name, "vkmoe %s", vkmoe_kernel_name_of(kernel).text);
    const VkDebugUtilsObjectNameInfoEXT info = {VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                                NULL, VK_OBJECT_TYPE_PIPELINE, (uint64_t)pipeline,
                                                name};
    context->set_name(context->device, &info);
}

static vkmoe_status create_pipeline(const vkmoe_context *context, const vkmoe_kernel *kernel,
                                    VkPipeline *pipeline, vkmoe_error *error) {
    vkmoe_constants values = kernel->constants;
    values.BY_INDEX = context->capabilities.by_index;
    VkSpecializationMapEntry entries[CONSTANT_COUNT];
    for (uint32_t id = 0; id < CONSTANT_COUNT; id++)
        entries[id] = (VkSpecializationMapEntry){id, id * sizeof(uint32_t), sizeof(uint32_t)};
    const VkSpecializationInfo constants = {CONSTANT_COUNT, entries, sizeof values, &values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = kernel->constants.SUBGROUP_SIZE};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = context->pipeline_layout};
    if (pinned.requiredSubgroupSize) {
        info.stage.pNext = context->capabilities.pins_subgroups ? &pinned : NULL;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    *pipeline = VK_NULL_HANDLE;
    VKMOE_TRY(create_module(context, kernel, &info.stage.module, error));
    const VkResult result = context->vk.CreateComputePipelines(
        context->device, context->pipeline_cache, 1, &info, context->allocator, pipeline);
    context->vk.DestroyShaderModule(context->device, info.stage.module, context->allocator);
    if (result < VK_SUCCESS) *pipeline = VK_NULL_HANDLE;
    VKMOE_TRY(vkmoe_vulkan_status(result, "vkCreateComputePipelines", error));
    if (!*pipeline)
        return VKMOE_FAIL(error, VKMOE_ERROR_DEVICE, "vkCreateComputePipelines gave no pipeline");
    if (context->set_name) name_pipeline(context, kernel, *pipeline);
    return VKMOE_OK;
}

vkmoe_status vkmoe_pipeline_create(const vkmoe_context *context, const vkmoe_kernel *kernel,
                                   VkPipeline *pipeline, vkmoe_error *error) {
    const vkmoe_status status = create_pipeline(context, kernel, pipeline, error);
    if (status != VKMOE_OK)
        vkmoe_error_prefix(error, "cannot build the kernel \"%s\"",
                           vkmoe_kernel_name_of(kernel).text);
    return status;
}
