/* The table of addresses through which kernels reach the experts.  */
#include "gpu/plan.h"

vkmoe_status vkmoe_table_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                const vkmoe_range *experts, vkmoe_range shared, vkmoe_range table,
                                vkmoe_error *error) {
    const vkmoe_context *context = plan->context;
    const uint32_t count = plan->description.experts;
    uint64_t entries[VKMOE_EMPTY_ENTRY(VKMOE_MAX_EXPERTS) + 1] = {0}, table_address;
    VKMOE_TRY(vkmoe_range_address(context, "table", table, plan->sizes.table_bytes, &table_address,
                                  error));
    if (shared.buffer)
        VKMOE_TRY(vkmoe_range_address(context, "shared", shared, plan->sizes.shared_bytes,
                                      &entries[VKMOE_SHARED_ENTRY(count)], error));
    VKMOE_REQUIRE(experts, error);
    for (uint32_t i = 0; i < count; i++) {
        if (!experts[i].buffer) continue;
        const vkmoe_status status = vkmoe_range_address(
            context, "its range", experts[i], plan->sizes.expert_bytes, &entries[i], error);
        if (status == VKMOE_OK) continue;
        vkmoe_error_prefix(error, "expert %u", i);
        return status;
    }
    context->vk.CmdUpdateBuffer(commands, table.buffer, table.offset,
                                (VKMOE_EMPTY_ENTRY(count) + 1) * sizeof *entries, entries);
    return VKMOE_OK;
}
