#include "gpu/step_attention.h"

#include "gpu/step_products.h"

typedef struct layer_view {
    uint32_t layer;
    uint64_t part, cache;
    vkmoe_block_layout at;
} layer_view;

static vkmoe_product_use use_of(const vkmoe_stepping *s, const layer_view *v,
                                vkmoe_projection projection, uint64_t result) {
    return (vkmoe_product_use){vkmoe_product_of(&s->plan->architecture, v->layer, projection),
                               v->part + 4 * v->at.projections[projection], result};
}

/* From the scratch at this word. */
static void project(vkmoe_stepping *s, const layer_view *v, vkmoe_projection projection,
                    uint32_t source, vkmoe_norm norm, uint64_t result) {
    const vkmoe_product_use use = use_of(s, v, projection, result);
    vkmoe_record_products(s, s->shape.tokens, vkmoe_in_scratch(s, source), norm, &use, 1);
}

static void project_in(vkmoe_stepping *s, const layer_view *v) {
    const vkmoe_architecture *m = &s->plan->architecture;
    const vkmoe_attention *a = &m->attention;
    const vkmoe_attention_places *at = &s->at.attention;
    const uint64_t queries = vkmoe_in_scratch(s, at->queries);
    const vkmoe_product_use uses[] = {
        a->query_rank
            ? use_of(s, v, VKMOE_PROJECTION_QUERY_DOWN, vkmoe_in_scratch(s, s->at.query_latent))
            : use_of(s, v, VKMOE_PROJECTION_QUERY, queries),
        use_of(s, v, VKMOE_PROJECTION_KEY, vkmoe_in_scratch(s, at->keys)),
        use_of(s, v, VKMOE_PROJECTION_VALUE, vkmoe_in_scratch(s, at->values))};
    const vkmoe_norm norm = {v->part + 4ULL * v->at.attention_norm, m->norm_epsilon, 0};
    vkmoe_record_products(s, s->shape.tokens, s->state, norm, uses, a->latent ? 2 : 3);
    if (a->query_rank)
        project(s, v, VKMOE_PROJECTION_QUERY, s->at.query_latent,
                (vkmoe_norm){v->part + 4ULL * v->at.query_norm, a->norm_epsilon, 0}, queries);
    if (a->latent)
        project(s, v, VKMOE_PROJECTION_KEY_UP, at->queries, (vkmoe_norm){0},
                vkmoe_in_scratch(s, at->absorbed));
}

static void attend(vkmoe_stepping *s, const layer_view *v) {
    const vkmoe_model_plan *plan = s->plan;
    const vkmoe_attention *a = &plan->architecture.attention;
    const bool decoding = s->shape.attention[VKMOE_SHAPE_DECODING];
    const uint32_t job = decoding ? VKMOE_MODEL_DECODE : VKMOE_MODEL_ATTEND;
    const vkmoe_constants *c = &plan->kernels[job].constants;
    const uint32_t tokens = s->shape.tokens, group = vkmoe_group_heads(a),
                   context = plan->sizes.capacity.context, window = plan->blocks[v->layer].window;
    const uint32_t tiles = decoding ? tokens * VKMOE_CEIL(group, c->TILE_TOKENS)
                                    : s->shape.attention[VKMOE_SHAPE_TILES];
    vkmoe_attend_push push = {.tokens = s->inputs,
                              .tiles = s->inputs + s->input_at.tiles,
                              .scratch = s->scratch,
                              .cache = v->cache,
                              .rotations = s->ends + 4ULL * vkmoe_rotations_at(&plan->architecture),
                              .block = v->part,
                              .at = s->at.attention,
                              .query_norm = v->at.query_norm,
                              .key_norm = v->at.key_norm,
                              .sinks = v->at.sinks,
                              .token_count = tokens,
                              .context = context,
                              .window = window ? VKMOE_MIN(window, context) : context,
                              .epsilon = a->norm_epsilon};
    push.splits = vkmoe_choose_splits(c, tokens, tiles,
                                      VKMOE_MIN(s->shape.attention[VKMOE_SHAPE_KEYS], push.window));
    if (!decoding) {
        const uint32_t heads = plan->kernels[VKMOE_MODEL_PREPARE].constants.TILE_TOKENS;
        VKMOE_STEP_DISPATCH(s, VKMOE_MODEL_PREPARE, push, a->kv_heads, tokens,
                            VKMOE_CEIL(group, heads));
        vkmoe_recording_require_barrier(&s->recording);
    }
    VKMOE_STEP_DISPATCH(s, job, push, vkmoe_attention_width(c), tiles, push.splits);
    vkmoe_recording_require_barrier(&s->recording);
    if (push.splits == 1) return;
    VKMOE_STEP_DISPATCH(s, VKMOE_MODEL_MERGE, push, a->heads, tokens,
                        VKMOE_CEIL(vkmoe_value_columns(a), VKMOE_MERGED_COLUMNS));
    vkmoe_recording_require_barrier(&s->recording);
}

void vkmoe_record_attention(vkmoe_stepping *s, uint32_t layer, uint64_t part, uint64_t cache) {
    const vkmoe_architecture *m = &s->plan->architecture;
    const layer_view v = {layer, part, cache, vkmoe_block_layout_of(m, layer)};
    project_in(s, &v);
    attend(s, &v);
    uint32_t values = s->at.attention.attended;
    if (m->attention.latent) {
        project(s, &v, VKMOE_PROJECTION_VALUE_UP, values, (vkmoe_norm){0},
                vkmoe_in_scratch(s, s->at.expanded));
        values = s->at.expanded;
    }
    project(s, &v, VKMOE_PROJECTION_OUTPUT, values, (vkmoe_norm){0}, s->state);
}
