/* What each part of a whole model holds, for its upload. */
#include "gpu/model_plan.h"
#include "gpu/staging.h"
#include "model/extensions.h"
#include "model/rope.h"
#include "model/view.h"

static void list_block(const vkmoe_model_weights *weights, uint32_t layer, vkmoe_items *items) {
    const vkmoe_block_weights *views = &weights->blocks[layer];
    const vkmoe_block_layout at = vkmoe_block_layout_of(&weights->architecture, layer);
    vkmoe_items_add(items, VKMOE_FLOATS, &views->attention_norm, at.attention_norm);
    vkmoe_items_add(items, VKMOE_FLOATS, &views->mlp_norm, at.mlp_norm);
    vkmoe_items_add(items, VKMOE_FLOATS, &views->query_norm, at.query_norm);
    vkmoe_items_add(items, VKMOE_FLOATS, &views->key_norm, at.key_norm);
    vkmoe_items_add(items, VKMOE_FLOATS, &views->sinks, at.sinks);
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++) {
        const vkmoe_product product = vkmoe_product_of(&weights->architecture, layer, i);
        if (!product.heads) continue;
        const uint32_t words = vkmoe_product_words(&product);
        items->all[items->count++] = (vkmoe_item){
            VKMOE_PACKED, at.projections[i], views->projections[i], product.heads, .stride = words};
        if (product.biased)
            vkmoe_items_add(items, VKMOE_FLOATS, &views->biases[i], at.projections[i] + words);
    }
}

static void make_rotations(const void *source, uint32_t first, uint32_t count, void *rows) {
    const vkmoe_model_weights *weights = source;
    const vkmoe_rope *rope = &weights->architecture.attention.rope;
    double frequencies[VKMOE_MAX_HEAD_SIZE / 2];
    vkmoe_rope_frequencies(weights, frequencies);
    for (uint32_t i = 0; i < count; i++)
        vkmoe_rope_row(rope, frequencies, first + i, (float *)rows + (size_t)i * rope->size);
}

/* `rows` keeps the view of a run. */
static void list_ends(const vkmoe_model_plan *plan, const vkmoe_model_weights *weights,
                      uint32_t part, vkmoe_matrix *rows, vkmoe_items *items) {
    const vkmoe_architecture *m = &plan->architecture;
    if (part == m->layers) {
        vkmoe_items_add(items, VKMOE_FLOATS, &weights->final_norm, 0);
        items->all[items->count++] = (vkmoe_item){VKMOE_MADE,
                                                  vkmoe_rotations_at(m),
                                                  NULL,
                                                  plan->sizes.capacity.context,
                                                  m->attention.rope.size,
                                                  make_rotations,
                                                  weights};
        return;
    }
    const uint32_t runs = vkmoe_count_runs(m), index = part - m->layers - 1;
    const vkmoe_run run = vkmoe_run_of(m, index >= runs, index % runs);
    *rows = index >= runs ? weights->head : weights->embedding;
    rows->data = vkmoe_matrix_row(rows, run.first_id);
    rows->rows = run.product.rows, rows->scales.first_row += run.first_id;
    vkmoe_items_add(items, VKMOE_PACKED, rows, 0);
}

static vkmoe_status check_views(const vkmoe_model_weights *weights, uint32_t part,
                                vkmoe_error *error) {
    return part < weights->architecture.layers ? vkmoe_block_validate(weights, part, error)
                                               : vkmoe_ends_validate(weights, error);
}

vkmoe_status vkmoe_model_upload_record(const vkmoe_model_plan *plan, VkCommandBuffer commands,
                                       const vkmoe_model_weights *weights, vkmoe_upload *upload,
                                       vkmoe_staging *staging, vkmoe_error *error) {
    const uint32_t part = upload->part;
    VKMOE_TRY(vkmoe_extensions_validate("the upload", upload->next, error));
    if (!weights || !vkmoe_architectures_equal(&weights->architecture, &plan->architecture))
        return VKMOE_REFUSE(error, "the weights are not of the plan's architecture");
    VKMOE_TRY(vkmoe_count_validate("part", part, 0, plan->sizes.parts - 1, error));
    VKMOE_TRY(check_views(weights, part, error));
    vkmoe_items items = {.bytes = vkmoe_model_plan_get_part_bytes(plan, part)};
    vkmoe_matrix rows;
    if (part < plan->architecture.layers) list_block(weights, part, &items);
    else list_ends(plan, weights, part, &rows, &items);
    VKMOE_TRY(vkmoe_items_record(plan->context, plan->pipelines.handles + VKMOE_MODEL_PACK,
                                 commands, &items, upload, staging, error));
    VKMOE_TRY(check_views(weights, part, error)); /* its files may have changed meanwhile */
    upload->done = upload->next_item >= items.count;
    return VKMOE_OK;
}
