/* Creates and destroys a context, and reports on its kernels. */
#include "gpu/choice.h"
#include "gpu/probe.h"
#include "gpu/tuning.h"
#include "model/validate.h"

static vkmoe_status set_up(vkmoe_context *context, const vkmoe_context_params *params,
                           vkmoe_error *error) {
    const PFN_vkGetDeviceProcAddr get = VKMOE_INSTANCE_FUNCTION(&params->vulkan, GetDeviceProcAddr);
    VkDevice handle = context->device = params->device;
    vkmoe_core_functions *vk = &context->vk;
    VKMOE_CORE_FUNCTIONS(VKMOE_LOAD_FUNCTION)
    context->allocator = params->vulkan.allocator;
    context->pipeline_cache = params->pipeline_cache;
    context->shaders = vkmoe_shaders;
    context->log = params->log, context->log_user = params->log_user;
    if (params->debug_utils) {
        context->set_name = VKMOE_INSTANCE_FUNCTION(&params->vulkan, SetDebugUtilsObjectNameEXT);
        context->begin_label = VKMOE_INSTANCE_FUNCTION(&params->vulkan, CmdBeginDebugUtilsLabelEXT);
        context->end_label = VKMOE_INSTANCE_FUNCTION(&params->vulkan, CmdEndDebugUtilsLabelEXT);
        if (!context->set_name || !context->begin_label || !context->end_label)
            return VKMOE_REFUSE(error,
                                "debug_utils is set, but the instance lacks VK_EXT_debug_utils");
    }

    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, VKMOE_PUSH_BYTES};
    const VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &push};
    VkPipelineLayout layout;
    VKMOE_TRY(
        vkmoe_vulkan_status(vk->CreatePipelineLayout(handle, &info, context->allocator, &layout),
                            "vkCreatePipelineLayout", error));
    context->pipeline_layout = layout;
    vkmoe_probes_create(context);
    return VKMOE_OK;
}

vkmoe_status vkmoe_context_create(const vkmoe_context_params *params, vkmoe_context **context,
                                  vkmoe_error *error) {
    *context = NULL;
    VKMOE_TRY(vkmoe_extensions_allow("params", params->next, VKMOE_TAKES(PRECISION), error));
    if (!params->device || !params->device_info)
        return VKMOE_REFUSE(error, "device and device_info are both required");
    vkmoe_capabilities capabilities;
    VKMOE_TRY(vkmoe_capabilities_read(params, &capabilities, error));
    vkmoe_context *made = vkmoe_allocate(params->vulkan.allocator, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->capabilities = capabilities;
    const vkmoe_status status = set_up(made, params, error);
    if (status == VKMOE_OK) *context = made;
    else vkmoe_context_destroy(made);
    return status;
}

void vkmoe_context_destroy(vkmoe_context *context) {
    if (!context) return;
    vkmoe_probes_destroy(context);
    context->vk.DestroyPipelineLayout(context->device, context->pipeline_layout,
                                      context->allocator);
    vkmoe_tuned_clear(context);
    vkmoe_free(context->allocator, context);
}

vkmoe_kernel_report vkmoe_context_get_kernels(const vkmoe_context *context) {
    const vkmoe_capabilities *device = &context->capabilities;
    const vkmoe_matrix_units *units = &device->matrix;
    return (vkmoe_kernel_report){
        .few_tokens = vkmoe_few_path_name(vkmoe_device_arithmetic(device)),
        .many_tokens = vkmoe_many_path_name(vkmoe_device_tiling(device)),
        .subgroup_size = device->subgroup_size,
        .matrix_m = units->m,
        .matrix_n = units->n,
        .matrix_k = units->k,
        .why_no_matrix = device->why_no_matrix,
        .why_no_registers = units->m ? device->why_no_registers : NULL,
        .why_no_float16 = device->why_no_float16,
        .why_no_subgroups = device->why_no_subgroups,
    };
}
