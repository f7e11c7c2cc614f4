#include "gpu/model_plan.h"

#include "model/validate.h"
#include <string.h>

static vkmoe_status choose(void *user, const vkmoe_capabilities *device, vkmoe_error *error) {
    vkmoe_model_plan *plan = user;
    vkmoe_choose_model(device, &plan->architecture, &plan->sizes.capacity, &plan->products,
                       plan->kernels);
    (void)error;
    return VKMOE_OK;
}

static vkmoe_status build(vkmoe_model_plan *plan, vkmoe_error *error) {
    const vkmoe_context *context = plan->context;
    vkmoe_products_list(&plan->architecture, &plan->products);
    const uint32_t jobs = vkmoe_model_jobs(&plan->products);
    VkPipeline *handles = vkmoe_allocate(
        context->allocator, jobs * (sizeof(VkPipeline) + sizeof(vkmoe_kernel) + sizeof(bool)));
    if (!handles) return VKMOE_FAIL_MEMORY(error);
    plan->kernels = (vkmoe_kernel *)(handles + jobs);
    plan->pipelines =
        (vkmoe_pipelines){jobs, plan->kernels, handles, (bool *)(plan->kernels + jobs)};
    VKMOE_TRY(vkmoe_pipelines_create(context, &plan->pipelines, NULL, choose, plan, &plan->warning,
                                     error));
    if (context->log && *plan->warning.message)
        context->log(context->log_user, plan->warning.message);
    return VKMOE_OK;
}

vkmoe_status vkmoe_model_plan_create(const vkmoe_context *context,
                                     const vkmoe_architecture *architecture,
                                     const vkmoe_model_capacity *capacity, vkmoe_model_plan **plan,
                                     vkmoe_error *error) {
    *plan = NULL;
    vkmoe_model_sizes sizes;
    VKMOE_TRY(vkmoe_architecture_get_sizes(architecture, capacity, &sizes, error));
    const size_t block_bytes = architecture->layers * sizeof(vkmoe_block);
    vkmoe_model_plan *made = vkmoe_allocate(context->allocator, sizeof *made + block_bytes);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->context = context, made->sizes = sizes, made->architecture = *architecture;
    made->architecture.blocks = memcpy(made->blocks, architecture->blocks, block_bytes);
    const vkmoe_status status = build(made, error);
    if (status == VKMOE_OK) *plan = made;
    else vkmoe_model_plan_destroy(made);
    return status;
}

void vkmoe_model_plan_destroy(vkmoe_model_plan *plan) {
    if (!plan) return;
    vkmoe_pipelines_destroy(plan->context, &plan->pipelines);
    vkmoe_free(plan->context->allocator, (void *)plan->pipelines.handles);
    vkmoe_free(plan->context->allocator, plan);
}

const vkmoe_model_sizes *vkmoe_model_plan_get_sizes(const vkmoe_model_plan *plan) {
    return &plan->sizes;
}

uint32_t vkmoe_model_plan_find_like(const vkmoe_model_plan *plan, uint32_t layer) {
    for (uint32_t i = 0; i < layer && layer < plan->architecture.layers; i++)
        if (vkmoe_descriptions_equal(&plan->blocks[i].mlp, &plan->blocks[layer].mlp)) return i;
    return layer;
}

VkDeviceSize vkmoe_model_plan_get_part_bytes(const vkmoe_model_plan *plan, uint32_t part) {
    return vkmoe_part_bytes(&plan->architecture, &plan->sizes, part);
}
