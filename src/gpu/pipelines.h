/* The pipelines of a plan's jobs. */
#pragma once

#include "gpu/context.h"

typedef struct vkmoe_pipelines {
    uint32_t count;
    const vkmoe_kernel *kernels;
    VkPipeline *handles; /* jobs with equal kernels share one */
    bool *owns;
} vkmoe_pipelines;

/* Gives the jobs their kernels for a device, or refuses. */
typedef vkmoe_status vkmoe_chooser(void *plan, const vkmoe_capabilities *device,
                                   vkmoe_error *error);

/* Chooses and builds, and where the driver cannot build a kernel, chooses again without what that
 * needs and fills in `warning`. Where `lender`, which may be NULL, has the same kernel for a job,
 * its pipeline serves both. Destroy them after a failure too. */
vkmoe_status vkmoe_pipelines_create(const vkmoe_context *context, const vkmoe_pipelines *pipelines,
                                    const vkmoe_pipelines *lender, vkmoe_chooser *choose,
                                    void *plan, vkmoe_error *warning, vkmoe_error *error);

void vkmoe_pipelines_destroy(const vkmoe_context *context, const vkmoe_pipelines *pipelines);
