/* Finding a model's MoE blocks, all of which follow the one config. */
#include "checkpoint/layer.h"
#include "lab/segment/plan.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PREFIX_BYTES = 60 }; /* leaves room in a vkmoe_name for any name within a block */

static vkmoe_status plan_layer(vkmoe_plan *plan, const vkmoe_block *block,
                               const vkmoe_weights *weights, vkmoe_description *after,
                               vkmoe_error *error) {
    if (vkmoe_weights_validate(weights, error) != VKMOE_OK) return VKMOE_ERROR_FILE;
    VKMOE_TRY(vkmoe_plan_rules(plan, block, &weights->description, after, error));
    VKMOE_TRY(vkmoe_plan_cuts(plan, block, &weights->description, after, error));
    if (vkmoe_description_validate(after, error) == VKMOE_OK) return VKMOE_OK;
    vkmoe_error_prefix(error, "the result would not be valid");
    return VKMOE_ERROR_ARGUMENT;
}

static vkmoe_status plan_block(vkmoe_plan *plan, const vkmoe_block *block,
                               vkmoe_description *before, vkmoe_description *after,
                               vkmoe_error *error) {
    vkmoe_weights *weights;
    VKMOE_TRY(vkmoe_block_read(block, &weights, error));
    *before = weights->description;
    const vkmoe_status status = plan_layer(plan, block, weights, after, error);
    free(weights);
    plan->result->blocks++;
    return vkmoe_file_blame(block->path, status, error);
}

/* The length of the block's prefix if `name` is that of a router in this layout, or else 0. */
static size_t router_prefix(const vkmoe_layout *layout, const char *name) {
    char ending[sizeof(vkmoe_name)];
    snprintf(ending, sizeof ending, "%s%s", strchr(layout->block, '#') + 1, layout->router);
    const size_t length = strlen(name);
    if (length < strlen(ending) || strcmp(name + length - strlen(ending), ending) != 0) return 0;
    return length - strlen(layout->router);
}

/* A block that is no layer, as for multi-token prediction, has the rules of the last layer. */
static vkmoe_status plan_extra_block(vkmoe_plan *plan, vkmoe_block last, const vkmoe_layout *layout,
                                     const char *router, vkmoe_error *error) {
    const size_t length = router_prefix(layout, router);
    if (!length) return VKMOE_OK;
    if (length > MAX_PREFIX_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s: the MoE block of %s has a name of more than %d bytes", last.path,
                          router, MAX_PREFIX_BYTES);
    vkmoe_outline outline = *last.outline;
    vkmoe_description rules = outline.layers[last.layer], before;
    if (outline.draft_experts) rules.experts = outline.draft_experts;
    if (outline.draft_top_k) rules.top_k = outline.draft_top_k;
    outline.layers = &rules;
    vkmoe_block block = {last.path, last.store, &outline, .layout = layout};
    memcpy(block.prefix.text, router, length);
    rules.hash_rows = layout->hash_table && vkmoe_block_has(&block, layout->hash_table);
    return plan_block(plan, &block, &before, &plan->draft, error);
}

vkmoe_status vkmoe_plan_blocks(vkmoe_plan *plan, vkmoe_error *error) {
    vkmoe_checkpoint *checkpoint = plan->checkpoint;
    vkmoe_store *store = &checkpoint->store;
    vkmoe_block block = {checkpoint->path, store, .outline = &checkpoint->outline};
    for (uint32_t layer = 0; layer < checkpoint->outline.info.layers; layer++) {
        if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) continue;
        block.layer = layer;
        VKMOE_TRY(vkmoe_block_locate(&block, error));
        VKMOE_TRY(plan_block(plan, &block, &plan->result->before, &plan->result->after, error));
    }
    const vkmoe_family *family = checkpoint->outline.family;
    for (size_t i = 0; i < store->entry_count; i++)
        for (size_t j = 0; j < VKMOE_COUNT(family->layouts) && family->layouts[j]; j++)
            if (!plan->replaced[i])
                VKMOE_TRY(plan_extra_block(plan, block, family->layouts[j], store->entries[i].name,
                                           error));
    return VKMOE_OK;
}
