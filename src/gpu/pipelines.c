#include "gpu/pipelines.h"

#include "gpu/fallback.h"
#include <string.h>

void vkmoe_pipelines_destroy(const vkmoe_context *context, const vkmoe_pipelines *pipelines) {
    for (uint32_t job = 0; job < pipelines->count; job++) {
        if (pipelines->owns[job])
            context->vk.DestroyPipeline(context->device, pipelines->handles[job],
                                        context->allocator);
        pipelines->handles[job] = VK_NULL_HANDLE, pipelines->owns[job] = false;
    }
}

/* After a failure, `job` is the one that failed. */
static vkmoe_status create_all(const vkmoe_context *context, const vkmoe_pipelines *pipelines,
                               const vkmoe_pipelines *lender, uint32_t *job, vkmoe_error *error) {
    for (*job = 0; *job < pipelines->count; ++*job) {
        const vkmoe_kernel *kernel = &pipelines->kernels[*job];
        const uint32_t first = vkmoe_first_kernel_like(pipelines->kernels, *job);
        if (first != *job) {
            pipelines->handles[*job] = pipelines->handles[first];
        } else if (lender && !memcmp(kernel, &lender->kernels[*job], sizeof *kernel)) {
            pipelines->handles[*job] = lender->handles[*job];
        } else if (kernel->shader != VKMOE_SHADER_NONE) {
            VKMOE_TRY(vkmoe_pipeline_create(context, kernel, &pipelines->handles[*job], error));
            pipelines->owns[*job] = true;
        }
    }
    return VKMOE_OK;
}

/* Any failure leads to the next path, since some drivers report a shader that they cannot compile
 * as a lack of memory. */
vkmoe_status vkmoe_pipelines_create(const vkmoe_context *context, const vkmoe_pipelines *pipelines,
                                    const vkmoe_pipelines *lender, vkmoe_chooser *choose,
                                    void *plan, vkmoe_error *warning, vkmoe_error *error) {
    vkmoe_capabilities device = context->capabilities;
    for (;; vkmoe_pipelines_destroy(context, pipelines)) {
        VKMOE_TRY(choose(plan, &device, error));
        uint32_t job;
        vkmoe_error failure;
        const vkmoe_status status = create_all(context, pipelines, lender, &job, &failure);
        if (status == VKMOE_OK) return VKMOE_OK;
        if (!vkmoe_fall_back(&device, &pipelines->kernels[job], &failure, warning))
            return VKMOE_FAIL(error, status, "%s", failure.message);
    }
}
