#pragma once

#include "gpu/context.h"
#include "lab/balance_interface.h"
#include "lab/reference/rules.h"
#include <vkmoe/core_balance.h>

enum {
    VKMOE_BALANCE_MARK,
    VKMOE_BALANCE_TALLY,
    VKMOE_BALANCE_SUMMARY,
    VKMOE_BALANCE_BIAS,
    VKMOE_BALANCE_CLAIMS,
    VKMOE_BALANCE_HOLDERS,
    VKMOE_BALANCE_JOBS
};

/* What every device allows. */
enum { VKMOE_BALANCE_THREADS = 128, VKMOE_BALANCE_WORKGROUPS = 65535 };

/* Keeps a tallying thread's loop short, for lavapipe's sake and for that of its f32 sums. */
enum { VKMOE_STATISTICS_CHUNK_TOKENS = 32768 };

enum { VKMOE_SEARCH_BYTES = 16 };

struct vkmoe_balance_plan {
    const vkmoe_context *context;
    vkmoe_description description;
    vkmoe_balance_params params; /* resolved */
    VkPipeline pipelines[VKMOE_BALANCE_JOBS];
};

/* Needs none of the plan's pipelines. */
vkmoe_kernel vkmoe_balance_kernel(const vkmoe_balance_plan *plan, uint32_t job);

/* A token's marks and the sum of its scores. */
static inline VkDeviceSize vkmoe_statistics_token_bytes(const vkmoe_balance_plan *plan) {
    return 4ULL * (plan->description.experts + 1);
}

void vkmoe_balance_dispatch(const vkmoe_balance_plan *plan, VkCommandBuffer commands, uint32_t job,
                            const void *push, uint32_t push_bytes, uint32_t workgroups);
#define VKMOE_BALANCE_DISPATCH(plan, commands, job, push, workgroups)                              \
    vkmoe_balance_dispatch(plan, commands, VKMOE_BALANCE_##job, &(push), sizeof(push), workgroups)
