/* The pipelines and sizes of a balance plan. */
#include "lab/gpu/balance_plan.h"

#include "gpu/choosing.h"

#define WORD_AT(type, member, word)                                                                \
    _Static_assert(offsetof(type, member) == sizeof(uint32_t) * (word),                            \
                   "the shaders have " #member " elsewhere")
WORD_AT(vkmoe_balance, expert_loads, VKMOE_EXPERT_LOADS_AT);
WORD_AT(vkmoe_balance, expert_loads, sizeof(vkmoe_balance_head) / sizeof(uint32_t));
WORD_AT(vkmoe_balance, device_loads, VKMOE_DEVICE_LOADS_AT);
WORD_AT(vkmoe_balance, device_tokens, VKMOE_DEVICE_TOKENS_AT);
WORD_AT(vkmoe_drops, holders, VKMOE_HOLDERS_AT);
WORD_AT(vkmoe_drops, capacity, VKMOE_CAPACITY_AT);
WORD_AT(vkmoe_drops, dropped_pairs, VKMOE_DROPPED_PAIRS_AT);
WORD_AT(vkmoe_drops, dropped_by_holder, VKMOE_DROPPED_BY_HOLDER_AT);

vkmoe_kernel vkmoe_balance_kernel(const vkmoe_balance_plan *plan, uint32_t job) {
    static const struct {
        vkmoe_shader shader;
        uint32_t threads;
    } JOBS[VKMOE_BALANCE_JOBS] = {
        [VKMOE_BALANCE_MARK] = {VKMOE_SHADER_balance_mark, 0},
        [VKMOE_BALANCE_TALLY] = {VKMOE_SHADER_balance_tally, VKMOE_BALANCE_THREADS},
        [VKMOE_BALANCE_SUMMARY] = {VKMOE_SHADER_balance_summary, VKMOE_BALANCE_THREADS},
        [VKMOE_BALANCE_BIAS] = {VKMOE_SHADER_balance_bias, VKMOE_BALANCE_THREADS},
        [VKMOE_BALANCE_CLAIMS] = {VKMOE_SHADER_balance_claims, VKMOE_BALANCE_THREADS},
        [VKMOE_BALANCE_HOLDERS] = {VKMOE_SHADER_balance_holders, VKMOE_DIGITS / 4}};
    const vkmoe_description *d = &plan->description;
    vkmoe_kernel kernel =
        job == VKMOE_BALANCE_MARK
            ? vkmoe_team_kernel(&plan->context->capabilities, JOBS[job].shader, d->experts)
            : vkmoe_kernel_of(JOBS[job].shader, VKMOE_IN_F32, 0, JOBS[job].threads);
    kernel.constants.EXPERTS = d->experts, kernel.constants.TOP_K = d->top_k;
    kernel.constants.GROUPS = plan->params.devices;
    kernel.constants.GROUPS_KEPT = plan->params.devices_kept;
    return kernel;
}

vkmoe_status vkmoe_balance_plan_create(const vkmoe_context *context,
                                       const vkmoe_description *description,
                                       const vkmoe_balance_params *params,
                                       vkmoe_balance_plan **plan, vkmoe_error *error) {
    VKMOE_REQUIRE(plan, error);
    *plan = NULL;
    VKMOE_REQUIRE(context, error);
    vkmoe_balance_params resolved;
    VKMOE_TRY(vkmoe_balance_params_resolve(params, description, &resolved, error));
    vkmoe_balance_plan *made = vkmoe_allocate(context->allocator, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->context = context, made->description = *description, made->params = resolved;
    vkmoe_status status = VKMOE_OK;
    for (uint32_t job = 0; status == VKMOE_OK && job < VKMOE_BALANCE_JOBS; job++) {
        const vkmoe_kernel kernel = vkmoe_balance_kernel(made, job);
        status = vkmoe_pipeline_create(context, &kernel, &made->pipelines[job], error);
    }
    if (status == VKMOE_OK) *plan = made;
    else vkmoe_balance_plan_destroy(made);
    return status;
}

void vkmoe_balance_plan_destroy(vkmoe_balance_plan *plan) {
    if (!plan) return;
    const vkmoe_context *context = plan->context;
    for (uint32_t job = 0; job < VKMOE_BALANCE_JOBS; job++)
        context->vk.DestroyPipeline(context->device, plan->pipelines[job], context->allocator);
    vkmoe_free(context->allocator, plan);
}

vkmoe_balance_sizes vkmoe_balance_plan_get_sizes(const vkmoe_balance_plan *plan, uint32_t tokens) {
    const VkDeviceSize experts = plan->description.experts;
    const uint32_t chunk = VKMOE_MIN(VKMOE_MAX(tokens, 1), VKMOE_STATISTICS_CHUNK_TOKENS);
    return (vkmoe_balance_sizes){
        .state_bytes = experts * VKMOE_TALLY_BYTES,
        .scratch_bytes = VKMOE_ROUND_UP(chunk * vkmoe_statistics_token_bytes(plan), 16U),
        .drop_scratch_bytes = experts * (VKMOE_SEARCH_BYTES + 4 * VKMOE_DIGITS)};
}

void vkmoe_balance_dispatch(const vkmoe_balance_plan *plan, VkCommandBuffer commands, uint32_t job,
                            const void *push, uint32_t push_bytes, uint32_t workgroups) {
    vkmoe_record_bind(plan->context, commands, plan->pipelines[job], push, push_bytes);
    plan->context->vk.CmdDispatch(commands, workgroups, 1, 1);
}
