/* The selection bias inside a router. */
#include "lab/gpu/balance_plan.h"

#include "gpu/offsets.h"
#include <inttypes.h>

vkmoe_status vkmoe_bias_locate(const vkmoe_description *description, vkmoe_range router,
                               vkmoe_range *bias, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(description, error));
    VKMOE_REQUIRE(bias, error);
    if (!description->selection_biased)
        return VKMOE_REFUSE(error, "the layer has no selection bias; vkmoe_weights_with_bias gives "
                                   "it one before it is loaded");
    const vkmoe_router_layout at = vkmoe_router_layout_of(description);
    if (!router.buffer || router.bytes < 4ULL * at.end)
        return VKMOE_REFUSE(error, "router needs a buffer and %" PRIu64 " bytes",
                            (uint64_t)4 * at.end);
    *bias = (vkmoe_range){router.buffer, router.offset + 4ULL * at.selection_bias,
                          4ULL * description->experts};
    return VKMOE_OK;
}

vkmoe_status vkmoe_bias_update_record(const vkmoe_balance_plan *plan, VkCommandBuffer commands,
                                      vkmoe_range expert_loads, float rate, vkmoe_range router,
                                      vkmoe_error *error) {
    vkmoe_range bias;
    vkmoe_bias_push push = {.rate = rate};
    VKMOE_TRY(vkmoe_amount_validate("rate", rate, error));
    VKMOE_TRY(vkmoe_bias_locate(&plan->description, router, &bias, error));
    VKMOE_TRY(vkmoe_range_address(plan->context, "router", bias, bias.bytes, &push.bias, error));
    VKMOE_TRY(vkmoe_range_address(plan->context, "expert_loads", expert_loads, bias.bytes,
                                  &push.loads, error));
    VKMOE_BALANCE_DISPATCH(plan, commands, BIAS, push, 1);
    return VKMOE_OK;
}
