#include "gpu/step_products.h"

static uint32_t first_job(const vkmoe_stepping *s, const vkmoe_product_use *use) {
    return vkmoe_product_job(&s->plan->products, &use->product);
}

static uint32_t tile_job(const vkmoe_stepping *s, const vkmoe_product_use *use, uint32_t tokens) {
    const uint32_t first = first_job(s, use);
    return first + vkmoe_choose_product_tile(s->plan->kernels + first, tokens);
}

/* What tiles read, by the pipeline that made it. */
typedef struct operands {
    uint32_t count;
    struct {
        VkPipeline narrow;
        vkmoe_values values;
    } made[VKMOE_MOST_PRODUCTS_AT_ONCE];
} operands;

/* Records the making of a product's operand, unless that has been recorded before. */
static vkmoe_values operand_of(vkmoe_stepping *s, uint32_t tokens, uint64_t source, vkmoe_norm norm,
                               const vkmoe_product_use *use, operands *known) {
    const vkmoe_product *p = &use->product;
    const uint32_t job = first_job(s, use) + VKMOE_PRODUCT_NARROW;
    const vkmoe_kernel *kernel = &s->plan->kernels[job];
    VkPipeline narrow = s->plan->pipelines.handles[job];
    if (!narrow) return (vkmoe_values){source, 0};
    for (uint32_t i = 0; i < known->count; i++)
        if (known->made[i].narrow == narrow) return known->made[i].values;

    vkmoe_rows rows = {vkmoe_in_scratch(s, s->at.operands[known->count]), 0, p->columns,
                       s->plan->kernels[tile_job(s, use, tokens)].constants.INPUT_STRIDE};
    if (kernel->shader == VKMOE_SHADER_norm) {
        const vkmoe_norm_push push = {norm, source, rows.values, 0};
        VKMOE_STEP_DISPATCH(s, job, push, tokens, 1, 1);
    } else {
        rows.scales = rows.values + 2ULL * tokens * p->heads * rows.stride;
        const vkmoe_narrow_push push = {
            {s->inputs, VKMOE_NONE, tokens}, {source, 0, p->columns, p->input_stride}, rows, norm};
        vkmoe_recording_narrow(&s->recording, kernel, narrow, &push, p->heads);
    }
    known->made[known->count].narrow = narrow;
    return known->made[known->count++].values = (vkmoe_values){rows.values, rows.scales};
}

static void record_tiles(vkmoe_stepping *s, uint32_t tokens, uint64_t source, vkmoe_norm norm,
                         const vkmoe_product_use *uses, uint32_t count) {
    operands known = {0};
    for (const vkmoe_product_use *use = uses; use < uses + count; use++)
        operand_of(s, tokens, source, norm, use, &known);
    if (known.count) vkmoe_recording_require_barrier(&s->recording);
    for (const vkmoe_product_use *use = uses; use < uses + count; use++) {
        const uint32_t job = tile_job(s, use, tokens);
        const vkmoe_kernel *kernel = &s->plan->kernels[job];
        const vkmoe_tile_push push = {.extent = {s->inputs, VKMOE_NONE, tokens},
                                      .source = operand_of(s, tokens, source, norm, use, &known),
                                      .result.values = use->result,
                                      .entry = use->weights};
        VKMOE_STEP_DISPATCH(s, job, push, vkmoe_row_blocks(kernel),
                            VKMOE_CEIL(tokens, kernel->constants.TILE_TOKENS), use->product.heads);
    }
}

/* The first is as a rule the largest, and the others run beside it at little cost. */
void vkmoe_record_products(vkmoe_stepping *s, uint32_t tokens, uint64_t source, vkmoe_norm norm,
                           const vkmoe_product_use *uses, uint32_t count) {
    if (vkmoe_product_takes_tiles(s->plan->kernels + first_job(s, uses), tokens)) {
        record_tiles(s, tokens, source, norm, uses, count);
    } else {
        for (const vkmoe_product_use *use = uses; use < uses + count; use++) {
            const vkmoe_project_push push = {norm, use->weights, source, use->result};
            VKMOE_STEP_DISPATCH(s, first_job(s, use), push, tokens,
                                VKMOE_CEIL(use->product.rows, 2 * VKMOE_BAND), use->product.heads);
        }
    }
    vkmoe_recording_require_barrier(&s->recording);
}
