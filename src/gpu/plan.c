#include "gpu/plan.h"

#include "gpu/loop_limit.h"
#include "gpu/pipelines.h"
#include "gpu/tuning.h"
#include "model/validate.h"
#include <stdio.h>

enum { MOST_STRIDE_BYTES = 1 << 24 };

static vkmoe_pipelines pipelines_of(const vkmoe_plan *plan) {
    return (vkmoe_pipelines){VKMOE_JOB_COUNT, plan->choice.kernels, (VkPipeline *)plan->pipelines,
                             (bool *)plan->owns};
}

typedef struct request {
    vkmoe_plan *plan;
    const vkmoe_wishes *wishes;
} request;

static vkmoe_status choose(void *user, const vkmoe_capabilities *device, vkmoe_error *error) {
    const request *asked = user;
    vkmoe_choose(device, &asked->plan->description, asked->wishes, &asked->plan->choice);
    return vkmoe_loops_validate(device, &asked->plan->choice, error);
}

static vkmoe_status stride_of(const char *name, uint32_t bytes, uint32_t hidden,
                              uint32_t value_bytes, uint32_t *stride, vkmoe_error *error) {
    const uint32_t least = VKMOE_ROUND_UP(hidden * value_bytes, 4U);
    *stride = (bytes ? bytes : least) / value_bytes;
    if (!bytes || (bytes % 4 == 0 && bytes >= least && bytes <= MOST_STRIDE_BYTES)) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u, but must be a multiple of 4 from %u to %d", name, bytes,
                        least, MOST_STRIDE_BYTES);
}

static vkmoe_status layout_of(const vkmoe_plan_params *params, uint32_t hidden,
                              vkmoe_token_layout *tokens, vkmoe_error *error) {

    tokens->float16 = params->token_format == VKMOE_FORMAT_F16;
    if (!tokens->float16 && params->token_format != VKMOE_FORMAT_F32)
        return VKMOE_REFUSE(error, "token_format is %d, but must be F32 or F16",
                            (int)params->token_format);
    const uint32_t value_bytes = tokens->float16 ? 2 : 4;
    VKMOE_TRY(stride_of("input_stride_bytes", params->input_stride_bytes, hidden, value_bytes,
                        &tokens->input_stride, error));
    return stride_of("output_stride_bytes", params->output_stride_bytes, hidden, value_bytes,
                     &tokens->output_stride, error);
}

static vkmoe_status read_params(const vkmoe_context *context, const vkmoe_plan_params *params,
                                const vkmoe_description *description, vkmoe_description *switched,
                                vkmoe_wishes *wishes, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_extensions_allow("params", params->next,
                                     VKMOE_TAKES(SWITCHES) | VKMOE_TAKES(TUNING), error));
    const vkmoe_switches *switches = vkmoe_extension_find(params->next, VKMOE_EXTENSION_SWITCHES);
    VKMOE_TRY(vkmoe_switches_apply(switches, description, switched, error));
    *wishes = (vkmoe_wishes){.masked = switches ? switches->masked : 0};
    VKMOE_TRY(vkmoe_knobs_find(context, switched,
                               vkmoe_extension_find(params->next, VKMOE_EXTENSION_TUNING),
                               wishes->knobs, error));
    return layout_of(params, description->hidden, &wishes->tokens, error);
}

static void log_choice(const vkmoe_plan *plan) {
    const vkmoe_context *context = plan->context;
    const vkmoe_kernel_report report = vkmoe_context_get_kernels(context);
    const uint32_t few = plan->choice.few_tokens;
    char line[256];
    snprintf(line, sizeof line, "hidden %u, width %u: %s for up to %u tokens, %s for more",
             plan->description.hidden, plan->description.routed.width,
             vkmoe_plan_get_path(plan, few), few, vkmoe_plan_get_path(plan, few + 1));
    context->log(context->log_user, line);
    if (*plan->warning.message) context->log(context->log_user, plan->warning.message);
    const char *const lacks[][2] = {{"matrix kernels", report.why_no_matrix},
                                    {"matrix-registers", plan->choice.tiling == VKMOE_TILES_SHARED
                                                             ? report.why_no_registers
                                                             : NULL},
                                    {"float16", report.why_no_float16},
                                    {"subgroups", report.why_no_subgroups}};
    for (size_t i = 0; i < VKMOE_COUNT(lacks); i++) {
        if (!lacks[i][1]) continue;
        snprintf(line, sizeof line, "no %s: %s", lacks[i][0], lacks[i][1]);
        context->log(context->log_user, line);
    }
}

vkmoe_status vkmoe_plan_create(const vkmoe_context *context, const vkmoe_description *description,
                               const vkmoe_plan_params *params, vkmoe_plan **plan,
                               vkmoe_error *error) {
    return vkmoe_plan_create_borrowing(context, description, params, NULL, plan, error);
}

vkmoe_status vkmoe_plan_create_borrowing(const vkmoe_context *context,
                                         const vkmoe_description *description,
                                         const vkmoe_plan_params *params, const vkmoe_plan *lender,
                                         vkmoe_plan **plan, vkmoe_error *error) {
    *plan = NULL;
    vkmoe_description switched;
    vkmoe_wishes wishes;
    VKMOE_TRY(read_params(context, params ? params : &(vkmoe_plan_params){0}, description,
                          &switched, &wishes, error));
    vkmoe_plan *made = vkmoe_allocate(context->allocator, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->context = context;
    made->description = switched, made->unswitched = lender ? lender->unswitched : *description;
    made->tokens = wishes.tokens;
    made->warning = context->warning;
    made->sizes = vkmoe_description_get_sizes(description);
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++)
        made->experts[bank] = vkmoe_expert_layout_of(description, bank);
    const vkmoe_pipelines own = pipelines_of(made), lent = pipelines_of(lender ? lender : made);
    const vkmoe_status status =
        vkmoe_pipelines_create(context, &own, lender ? &lent : NULL, choose,
                               &(request){made, &wishes}, &made->warning, error);
    if (status == VKMOE_OK && context->log) log_choice(made);
    if (status == VKMOE_OK) *plan = made;
    else vkmoe_plan_destroy(made);
    return status;
}

void vkmoe_plan_destroy(vkmoe_plan *plan) {
    if (!plan) return;
    const vkmoe_pipelines own = pipelines_of(plan);
    vkmoe_pipelines_destroy(plan->context, &own);
    vkmoe_free(plan->context->allocator, plan);
}

const char *vkmoe_plan_get_path(const vkmoe_plan *plan, uint32_t tokens) {
    const vkmoe_choice *choice = &plan->choice;
    return tokens <= choice->few_tokens ? vkmoe_few_path_name(choice->few_arithmetic)
                                        : vkmoe_many_path_name(choice->tiling);
}
