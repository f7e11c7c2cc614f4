#include "gpu/model_layout.h"

#include <vkmoe/kernels.h>

enum {
    MOST_RUN_ROWS = 1 << 18, /* which keeps every grid and every upload's within its limit */
    RUN_UNIT = 256,
    MOST_STEP_COLUMNS = 256, /* to which any path pads a narrowed row */
};

static uint32_t logit_stride(const vkmoe_architecture *m) {
    return VKMOE_ROUND_UP(m->vocabulary, 8U);
}

vkmoe_product vkmoe_product_of(const vkmoe_architecture *m, uint32_t layer,
                               vkmoe_projection projection) {
    const vkmoe_projection_shape shape = vkmoe_projection_get_shape(m, projection);
    const bool is_output = projection == VKMOE_PROJECTION_OUTPUT;
    return (vkmoe_product){.format = m->blocks[layer].formats[projection],
                           .heads = shape.count,
                           .rows = shape.rows,
                           .columns = shape.columns,
                           .input_stride = projection == VKMOE_PROJECTION_KEY_UP
                                               ? m->attention.key_size
                                               : shape.columns,
                           .output_stride = shape.rows,
                           .biased = m->blocks[layer].biased[projection],
                           .normed = projection <= VKMOE_PROJECTION_VALUE,
                           .adds = is_output,
                           .scale = is_output ? vkmoe_or_one(m->attention.output_scale) : 1};
}

uint32_t vkmoe_product_words(const vkmoe_product *product) {
    return vkmoe_planes_of(product->format, product->rows, product->columns, 0).end;
}

static uint64_t take(uint64_t *end, uint64_t words) {
    const uint64_t at = *end;
    *end += VKMOE_ROUND_UP(words, 32U);
    return words ? at : VKMOE_NONE;
}

vkmoe_block_layout vkmoe_block_layout_of(const vkmoe_architecture *m, uint32_t layer) {
    const vkmoe_attention *a = &m->attention;
    vkmoe_block_layout at = {0};
    at.attention_norm = (uint32_t)take(&at.end, m->hidden);
    at.mlp_norm = (uint32_t)take(&at.end, m->hidden);
    at.query_norm = (uint32_t)take(&at.end, vkmoe_query_norm_size(a));
    at.key_norm = (uint32_t)take(&at.end, vkmoe_key_norm_size(a));
    at.sinks = (uint32_t)take(&at.end, a->sinks ? a->heads : 0);
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++) {
        const vkmoe_product p = vkmoe_product_of(m, layer, i);
        const uint64_t words = p.heads ? vkmoe_product_words(&p) + (p.biased ? p.rows : 0) : 0;
        at.projections[i] = take(&at.end, p.heads * words);
    }
    return at;
}

uint32_t vkmoe_count_runs(const vkmoe_architecture *m) {
    const uint32_t most = VKMOE_MAX_MATRIX_WEIGHTS / m->hidden / RUN_UNIT * RUN_UNIT;
    return VKMOE_CEIL(m->vocabulary, VKMOE_MIN(most, (uint32_t)MOST_RUN_ROWS));
}

vkmoe_run vkmoe_run_of(const vkmoe_architecture *m, bool of_head, uint32_t index) {
    const uint32_t runs = vkmoe_count_runs(m),
                   rows = VKMOE_ROUND_UP(VKMOE_CEIL(m->vocabulary, runs), (uint32_t)RUN_UNIT);
    const bool apart = of_head && !m->tied;
    return (vkmoe_run){m->layers + 1 + (apart ? runs : 0) + index,
                       index * rows,
                       {.format = apart ? m->head_format : m->embedding_format,
                        .heads = 1,
                        .rows = VKMOE_MIN(rows, m->vocabulary - index * rows),
                        .columns = m->hidden,
                        .input_stride = m->hidden,
                        .output_stride = logit_stride(m),
                        .scale = vkmoe_or_one(of_head ? m->logit_scale : m->embedding_scale)}};
}

uint64_t vkmoe_part_bytes(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                          uint32_t part) {
    if (part >= sizes->parts) return 0;
    if (part < m->layers) return 4 * vkmoe_block_layout_of(m, part).end;
    if (part == m->layers)
        return 4 *
               (vkmoe_rotations_at(m) + (uint64_t)sizes->capacity.context * m->attention.rope.size);
    const uint32_t runs = vkmoe_count_runs(m), index = part - m->layers - 1;
    const vkmoe_run run = vkmoe_run_of(m, index >= runs, index % runs);
    return 4ULL * vkmoe_product_words(&run.product);
}

/* Of a token: the most that any path makes of its rows, which is f32, or f16 with 8 bytes a block.
 */
static uint64_t operand_words(vkmoe_projection_shape shape) {
    const uint64_t padded = VKMOE_ROUND_UP(shape.columns, (uint32_t)MOST_STEP_COLUMNS);
    return shape.count * VKMOE_MAX(shape.columns, padded / 2 + padded / 8);
}

vkmoe_step_scratch vkmoe_step_scratch_of(const vkmoe_architecture *m, uint32_t tokens) {
    const vkmoe_attention *a = &m->attention;
    const uint64_t count = tokens, heads = count * a->heads, kv_heads = count * a->kv_heads;
    vkmoe_step_scratch s = {0};
    uint64_t widest = 0;
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        widest = VKMOE_MAX(widest, operand_words(vkmoe_projection_get_shape(m, i)));
    const uint64_t of_state = operand_words(vkmoe_projection_get_shape(m, VKMOE_PROJECTION_KEY));
    for (uint32_t i = 0; i < VKMOE_MOST_PRODUCTS_AT_ONCE; i++)
        s.operands[i] = (uint32_t)take(&s.end, count * (i ? of_state : widest));
    s.normed = (uint32_t)take(&s.end, count * m->hidden);
    s.query_latent = (uint32_t)take(&s.end, count * a->query_rank);
    s.expanded = (uint32_t)take(&s.end, a->latent ? heads * a->value_size : 0);
    vkmoe_attention_places *at = &s.attention;
    at->queries = (uint32_t)take(&s.end, heads * a->key_size);
    at->keys = (uint32_t)take(&s.end, kv_heads * vkmoe_key_columns(a));
    at->values = (uint32_t)take(&s.end, a->latent ? 0 : kv_heads * a->value_size);
    at->absorbed = (uint32_t)take(&s.end, heads * a->latent);
    at->prepared = (uint32_t)take(&s.end, heads * vkmoe_key_columns(a) / 2);
    at->attended = (uint32_t)take(&s.end, heads * vkmoe_value_columns(a));
    at->splits = (uint32_t)take(&s.end, (uint64_t)VKMOE_MOST_SPLIT_ROWS * vkmoe_value_columns(a));
    at->split_sums = (uint32_t)take(&s.end, VKMOE_MOST_SPLIT_ROWS);
    return s;
}

vkmoe_input_layout vkmoe_input_layout_of(uint32_t tokens, uint32_t tiles, uint32_t outputs) {
    vkmoe_input_layout at = {.tiles = tokens * (uint32_t)sizeof(vkmoe_step_token)};
    at.draws = at.tiles + tiles * (uint32_t)sizeof(vkmoe_step_tile);
    at.seen = at.draws + outputs * (uint32_t)sizeof(vkmoe_draw);
    return at;
}
