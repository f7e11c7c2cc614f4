#include "pipelines.h"

#include "push.h"

static const uint32_t TOKENS_COMP[] = {
#include "tokens.comp.inc"
};
static const uint32_t DRAW_VERT[] = {
#include "draw.vert.inc"
};
static const uint32_t DRAW_FRAG[] = {
#include "draw.frag.inc"
};

static VkPipelineShaderStageCreateInfo create_stage(const gpu *gpu, VkShaderStageFlagBits stage,
                                                    const uint32_t *code, size_t bytes) {
    const VkShaderModuleCreateInfo module = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = bytes, .pCode = code};
    VkPipelineShaderStageCreateInfo info = {.sType =
                                                VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                            .stage = stage,
                                            .pName = "main"};
    CHECK_VK(vkCreateShaderModule(gpu->device, &module, &HEAP, &info.module));
    return info;
}

static void create_tokens(const gpu *gpu, pipelines *self) {
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = create_stage(gpu, VK_SHADER_STAGE_COMPUTE_BIT, TOKENS_COMP, sizeof TOKENS_COMP),
        .layout = self->layout};
    CHECK_VK(vkCreateComputePipelines(gpu->device, gpu->cache, 1, &info, &HEAP, &self->tokens));
    vkDestroyShaderModule(gpu->device, info.stage.module, &HEAP);
}

static void create_draw(const gpu *gpu, VkRenderPass pass, pipelines *self) {
    const VkPipelineShaderStageCreateInfo stages[] = {
        create_stage(gpu, VK_SHADER_STAGE_VERTEX_BIT, DRAW_VERT, sizeof DRAW_VERT),
        create_stage(gpu, VK_SHADER_STAGE_FRAGMENT_BIT, DRAW_FRAG, sizeof DRAW_FRAG)};
    const VkPipelineVertexInputStateCreateInfo input = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    const VkPipelineInputAssemblyStateCreateInfo assembly = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    const VkPipelineViewportStateCreateInfo viewport = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO,
        .viewportCount = 1,
        .scissorCount = 1};
    const VkPipelineRasterizationStateCreateInfo raster = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
    const VkPipelineMultisampleStateCreateInfo samples = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
        .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    const VkPipelineColorBlendAttachmentState opaque = {
        .colorWriteMask = VK_COLOR_COMPONENT_R_BIT | VK_COLOR_COMPONENT_G_BIT |
                          VK_COLOR_COMPONENT_B_BIT | VK_COLOR_COMPONENT_A_BIT};
    const VkPipelineColorBlendStateCreateInfo blend = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
        .attachmentCount = 1,
        .pAttachments = &opaque};
    const VkDynamicState states[] = {VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR};
    const VkPipelineDynamicStateCreateInfo dynamic = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO,
        .dynamicStateCount = COUNT(states),
        .pDynamicStates = states};
    const VkGraphicsPipelineCreateInfo info = {.sType =
                                                   VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                                               .stageCount = COUNT(stages),
                                               .pStages = stages,
                                               .pVertexInputState = &input,
                                               .pInputAssemblyState = &assembly,
                                               .pViewportState = &viewport,
                                               .pRasterizationState = &raster,
                                               .pMultisampleState = &samples,
                                               .pColorBlendState = &blend,
                                               .pDynamicState = &dynamic,
                                               .layout = self->layout,
                                               .renderPass = pass};
    CHECK_VK(vkCreateGraphicsPipelines(gpu->device, gpu->cache, 1, &info, &HEAP, &self->draw));
    for (uint32_t i = 0; i < COUNT(stages); i++)
        vkDestroyShaderModule(gpu->device, stages[i].module, &HEAP);
}

pipelines pipelines_create(const gpu *gpu, VkRenderPass pass) {
    const VkPushConstantRange push = {PIPELINES_PUSH_STAGES, 0, sizeof(struct pane)};
    const VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &push};
    pipelines self;
    CHECK_VK(vkCreatePipelineLayout(gpu->device, &info, &HEAP, &self.layout));
    create_tokens(gpu, &self);
    create_draw(gpu, pass, &self);
    return self;
}

void pipelines_destroy(const gpu *gpu, const pipelines *self) {
    vkDestroyPipeline(gpu->device, self->draw, &HEAP);
    vkDestroyPipeline(gpu->device, self->tokens, &HEAP);
    vkDestroyPipelineLayout(gpu->device, self->layout, &HEAP);
}
