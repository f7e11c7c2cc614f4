/* The sample's own pipelines, which take a `struct pane` as push constants and no descriptors. */
#pragma once

#include "gpu.h"

#define PIPELINES_PUSH_STAGES (VK_SHADER_STAGE_COMPUTE_BIT | VK_SHADER_STAGE_FRAGMENT_BIT)

typedef struct pipelines {
    VkPipelineLayout layout;
    VkPipeline tokens, draw; /* `draw` has a dynamic viewport and scissor */
} pipelines;

pipelines pipelines_create(const gpu *gpu, VkRenderPass pass);
void pipelines_destroy(const gpu *gpu, const pipelines *self);
