#include "whole/pipelines.h"

#include "gpu/context.h"
#include <stdlib.h>

enum { MOST_KEPT = 1024 };

static vkmoe_core_functions real;
static uint64_t latest_code; /* a pipeline is built from the module that was made last */
static size_t count;
static struct {
    VkDevice device;
    uint64_t key;
    VkPipeline pipeline;
} kept[MOST_KEPT];

static uint64_t hash(uint64_t sum, const uint32_t *words, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++) sum = (sum ^ sum >> 32 ^ words[i]) * 0x100000001b3;
    return sum;
}

static VKAPI_ATTR VkResult VKAPI_CALL create_module(VkDevice d,
                                                    const VkShaderModuleCreateInfo *info,
                                                    const VkAllocationCallbacks *a,
                                                    VkShaderModule *made) {
    latest_code = hash(1, info->pCode, info->codeSize);
    return real.CreateShaderModule(d, info, a, made);
}

static VKAPI_ATTR VkResult VKAPI_CALL create_pipeline(VkDevice d, VkPipelineCache cache, uint32_t n,
                                                      const VkComputePipelineCreateInfo *info,
                                                      const VkAllocationCallbacks *a,
                                                      VkPipeline *made) {
    const VkSpecializationInfo *constants = info->stage.pSpecializationInfo;
    const uint64_t key = hash(latest_code, constants->pData, constants->dataSize);
    size_t i = 0;
    while (i < count && (kept[i].device != d || kept[i].key != key)) i++;
    if (i == count) {
        if (n != 1 || count == MOST_KEPT) abort();
        const VkResult result =
            real.CreateComputePipelines(d, cache, 1, info, a, &kept[i].pipeline);
        if (result != VK_SUCCESS) return result;
        kept[i].device = d, kept[i].key = key, count++;
    }
    *made = kept[i].pipeline;
    return VK_SUCCESS;
}

static VKAPI_ATTR void VKAPI_CALL destroy_pipeline(VkDevice d, VkPipeline pipeline,
                                                   const VkAllocationCallbacks *a) {
    for (size_t i = 0; i < count; i++)
        if (kept[i].device == d && kept[i].pipeline == pipeline) return;
    real.DestroyPipeline(d, pipeline, a);
}

static void destroy_kept(void) {
    for (size_t i = 0; i < count; i++) real.DestroyPipeline(kept[i].device, kept[i].pipeline, NULL);
}

void keep_pipelines(void) {
    if (!real.DestroyPipeline) real = device->context->vk, atexit(destroy_kept);
    for (uint32_t i = 0; i < device->member_count; i++) {
        vkmoe_core_functions *vk = &device->members[i]->context->vk;
        vk->CreateShaderModule = create_module;
        vk->CreateComputePipelines = create_pipeline;
        vk->DestroyPipeline = destroy_pipeline;
    }
}
