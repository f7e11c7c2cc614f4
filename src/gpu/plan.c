#include "gpu/plan.h"

#include <string.h>

static uint32_t first_job_like(const vkmoe_choice *choice, uint32_t job) {
    uint32_t first = 0;
    while (memcmp(&choice->kernels[first], &choice->kernels[job], sizeof(vkmoe_kernel)) != 0)
        first++;
    return first;
}

static vkmoe_status create_pipelines(vkmoe_plan *plan, vkmoe_error *error) {
    for (uint32_t job = 0; job < VKMOE_JOB_COUNT; job++) {
        const vkmoe_kernel *kernel = &plan->choice.kernels[job];
        const uint32_t first = first_job_like(&plan->choice, job);
        if (first != job) plan->pipelines[job] = plan->pipelines[first];
        else if (kernel->shader != VKMOE_SHADER_NONE)
            VKMOE_TRY(vkmoe_pipeline_create(plan->context, kernel, &plan->pipelines[job], error));
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_plan_create(const vkmoe_context *context, const vkmoe_description *description,
                               const vkmoe_plan_params *params, vkmoe_plan **plan,
                               vkmoe_error *error) {
    (void)params;
    *plan = NULL;
    VKMOE_TRY(vkmoe_description_validate(description, error));
    vkmoe_plan *made = vkmoe_allocate(context->allocator, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->context = context;
    made->description = *description;
    made->sizes = vkmoe_description_get_sizes(description);
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++)
        made->experts[bank] = vkmoe_expert_layout_of(description, bank);
    vkmoe_choose(&context->capabilities, description, &made->choice);
    const vkmoe_status status = create_pipelines(made, error);
    if (status == VKMOE_OK) *plan = made;
    else vkmoe_plan_destroy(made);
    return status;
}

void vkmoe_plan_destroy(vkmoe_plan *plan) {
    if (!plan) return;
    const vkmoe_context *context = plan->context;
    for (uint32_t job = 0; job < VKMOE_JOB_COUNT; job++)
        if (first_job_like(&plan->choice, job) == job)
            context->vk.DestroyPipeline(context->device, plan->pipelines[job], context->allocator);
    vkmoe_free(context->allocator, plan);
}

const char *vkmoe_plan_get_path(const vkmoe_plan *plan, uint32_t tokens) {
    const vkmoe_choice *choice = &plan->choice;
    return tokens <= choice->few_tokens
               ? vkmoe_few_path_name(choice->float16)
               : vkmoe_many_path_name(choice->matrix, choice->in_registers);
}
