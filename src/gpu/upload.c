/* What each part of a layer holds, for its upload. */
#include "gpu/plan.h"
#include "gpu/staging.h"
#include "model/validate.h"
#include "model/view.h"

static void make_hash_rows(const void *source, uint32_t first, uint32_t count, void *rows) {
    const vkmoe_weights *weights = source;
    const size_t top_k = weights->description.top_k;
    for (size_t i = 0; i < count * top_k; i++)
        ((int32_t *)rows)[i] = vkmoe_hash_expert(weights, first * top_k + i);
}

static void list_router(const vkmoe_weights *weights, vkmoe_items *items) {
    const vkmoe_description *d = &weights->description;
    const vkmoe_router_layout at = vkmoe_router_layout_of(d);
    vkmoe_items_add(items, VKMOE_PACKED, &weights->router, 0);
    vkmoe_items_add(items, VKMOE_FLOATS, &weights->router_bias, at.bias);
    vkmoe_items_add(items, VKMOE_FLOATS, &weights->selection_bias, at.selection_bias);
    if (d->hash_rows)
        items->all[items->count++] = (vkmoe_item){VKMOE_MADE, at.hash_table,  NULL,   d->hash_rows,
                                                  d->top_k,   make_hash_rows, weights};
    items->bytes = 4ULL * at.end;
}

static void list_expert(const vkmoe_plan *plan, const vkmoe_weights *weights, uint32_t part,
                        vkmoe_items *items) {
    const bool shared = part == VKMOE_PART_SHARED;
    const vkmoe_expert *expert = shared ? &weights->shared : &weights->experts[part];
    const vkmoe_expert_layout *at = &plan->experts[shared ? VKMOE_SHARED : VKMOE_ROUTED];
    vkmoe_items_add(items, VKMOE_PACKED, &expert->gate, at->gate);
    vkmoe_items_add(items, VKMOE_PACKED, &expert->up, at->up);
    vkmoe_items_add(items, VKMOE_PACKED, &expert->down, at->down);
    vkmoe_items_add(items, VKMOE_FLOATS, &expert->gate_bias, at->gate_bias);
    vkmoe_items_add(items, VKMOE_FLOATS, &expert->up_bias, at->up_bias);
    vkmoe_items_add(items, VKMOE_FLOATS, &expert->down_bias, at->down_bias);
    vkmoe_items_add(items, VKMOE_PACKED_AS_F32, &weights->shared_gate, at->shared_gate);
    items->bytes = 4ULL * at->end;
}

vkmoe_status vkmoe_upload_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                 vkmoe_upload *upload, vkmoe_staging *staging, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_extensions_validate("the upload", upload->next, error));
    const vkmoe_weights *weights = upload->weights;
    if (!weights || !vkmoe_descriptions_equal(&weights->description, &plan->description))
        return VKMOE_REFUSE(error, "the weights are not of the plan's description");
    const bool router = upload->part == VKMOE_PART_ROUTER;
    /* A hash table is too long to check again at every call. */
    VKMOE_TRY(router && !upload->next_item && !upload->next_row
                  ? vkmoe_router_validate(weights, error)
                  : vkmoe_part_validate(weights, upload->part, error));
    vkmoe_items items = {0};
    if (router) list_router(weights, &items);
    else list_expert(plan, weights, upload->part, &items);
    VKMOE_TRY(vkmoe_items_record(plan->context, plan->pipelines + VKMOE_JOB_PACK, commands, &items,
                                 upload, staging, error));
    /* Its files may have changed meanwhile. */
    VKMOE_TRY(vkmoe_part_validate(weights, upload->part, error));
    upload->done = upload->next_item >= items.count;
    return VKMOE_OK;
}
