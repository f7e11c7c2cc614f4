/* Divides a model's layers among the members of a device. Nothing here needs a device. */
#pragma once

#include "runtime/placement/budget.h"
#include <vkmoe/sequences.h>

/* What a member that holds these layers needs besides their MLPs. */
typedef struct vkmoe_need {
    uint32_t first_layer, end_layer;
    uint64_t fixed_bytes, working_bytes;
} vkmoe_need;

/* Gives each member a run of layers in proportion to its room within its budget. */
void vkmoe_model_divide(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                        const vkmoe_demand *demands, uint32_t members, vkmoe_need *needs);

bool vkmoe_need_has_part(const vkmoe_architecture *m, const vkmoe_need *need, uint32_t part);

/* Adds the needs and the MLPs to demands that have no pools yet, and judges those. */
vkmoe_status vkmoe_model_judge(const vkmoe_architecture *m, const vkmoe_need *needs,
                               vkmoe_demand *demands, uint32_t members, vkmoe_fit *fits,
                               vkmoe_error *error);
