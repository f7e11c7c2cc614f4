/* Checking an architecture's fields against one another and the limits, and comparing two. */
#include "model/architecture.h"

#include "model/validate.h"
#include "util/error.h"
#include <math.h>

vkmoe_projection_shape vkmoe_projection_get_shape(const vkmoe_architecture *architecture,
                                                  vkmoe_projection projection) {
    const vkmoe_attention *a = &architecture->attention;
    const uint32_t hidden = architecture->hidden, expansions = a->latent ? a->heads : 0;
    const vkmoe_projection_shape shapes[VKMOE_PROJECTION_COUNT] = {
        {a->query_rank != 0, a->query_rank, hidden},
        {1, a->heads * a->key_size, a->query_rank ? a->query_rank : hidden},
        {1, a->kv_heads * vkmoe_key_columns(a), hidden},
        {!a->latent, a->kv_heads * a->value_size, hidden},
        {expansions, a->latent, a->key_size - a->rope.size},
        {expansions, a->value_size, a->latent},
        {1, hidden, a->heads * a->value_size}};
    return (uint32_t)projection < VKMOE_PROJECTION_COUNT && shapes[projection].count
               ? shapes[projection]
               : (vkmoe_projection_shape){0};
}

const char *vkmoe_projection_name(vkmoe_projection projection) {
    static const char *const NAMES[] = {"query_down", "query",    "key",   "value",
                                        "key_up",     "value_up", "output"};
    return NAMES[projection];
}

static uint32_t head_norm_size(const vkmoe_attention *a, uint32_t heads) {
    return a->head_norm ? a->key_size * (a->head_norm == VKMOE_HEAD_NORM_ALL ? heads : 1) : 0;
}

uint32_t vkmoe_query_norm_size(const vkmoe_attention *a) {
    return a->latent ? a->query_rank : head_norm_size(a, a->heads);
}

uint32_t vkmoe_key_norm_size(const vkmoe_attention *a) {
    return a->latent ? a->latent : head_norm_size(a, a->kv_heads);
}

static vkmoe_status check_size(const char *field, uint32_t size, uint32_t least, uint32_t most,
                               vkmoe_error *error) {
    if (size >= least && size <= most && size % 8 == 0) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u, but must be a multiple of 8 from %u to %u", field, size,
                        least, most);
}

static vkmoe_status check_above(const char *field, double value, double bound, vkmoe_error *error) {
    if (isfinite(value) && value > bound) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %g, but must be finite and above %g", field, value, bound);
}

static vkmoe_status check_rope(const vkmoe_rope *rope, uint32_t most, vkmoe_error *error) {
    VKMOE_TRY(check_size("rope.size", rope->size, 8, most, error));
    VKMOE_TRY(check_above("rope.base", rope->base, 1, error));
    VKMOE_TRY(vkmoe_amount_validate("rope.magnitude", rope->magnitude, error));
    VKMOE_TRY(vkmoe_count_validate("rope.scaling", (int)rope->scaling, 0, VKMOE_ROPE_YARN, error));
    if (rope->scaling) VKMOE_TRY(check_above("rope.factor", rope->factor, 0, error));
    if (rope->scaling < VKMOE_ROPE_LLAMA3) return VKMOE_OK;
    VKMOE_TRY(vkmoe_count_validate("rope.original_context", rope->original_context, 1, UINT32_MAX,
                                   error));
    VKMOE_TRY(check_above("rope.slow", rope->slow, 0, error));
    if (isfinite(rope->fast) && rope->fast >= rope->slow) return VKMOE_OK;
    return VKMOE_REFUSE(error, "rope.fast is %g, but must be finite and at least rope.slow, %g",
                        rope->fast, rope->slow);
}

static vkmoe_status check_heads(const vkmoe_attention *a, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_count_validate("heads", a->heads, 1, VKMOE_MAX_HEADS, error));
    VKMOE_TRY(vkmoe_count_validate("kv_heads", a->kv_heads, 1, a->latent ? 1 : a->heads, error));
    if (a->heads % a->kv_heads)
        return VKMOE_REFUSE(error, "kv_heads is %u, but must divide the %u heads", a->kv_heads,
                            a->heads);
    /* A latent head has a part that does not turn. */
    const uint32_t still = a->latent ? 8 : 0;
    VKMOE_TRY(check_size("key_size", a->key_size, 8 + still, VKMOE_MAX_HEAD_SIZE, error));
    VKMOE_TRY(check_size("value_size", a->value_size, 8, VKMOE_MAX_HEAD_SIZE, error));
    return check_rope(&a->rope, a->key_size - still, error);
}

static vkmoe_status check_attention(const vkmoe_attention *a, vkmoe_error *error) {
    VKMOE_TRY(check_heads(a, error));
    VKMOE_TRY(check_size("latent", a->latent, 0, VKMOE_MAX_HEAD_SIZE - a->rope.size, error));
    VKMOE_TRY(check_size("query_rank", a->query_rank, 0, a->latent ? VKMOE_MAX_SIZE : 0, error));
    VKMOE_TRY(vkmoe_count_validate("head_norm", (int)a->head_norm, 0,
                                   a->latent ? 0 : VKMOE_HEAD_NORM_ALL, error));
    if (vkmoe_key_norm_size(a)) VKMOE_TRY(check_above("norm_epsilon", a->norm_epsilon, 0, error));
    VKMOE_TRY(vkmoe_amount_validate("score_scale", a->score_scale, error));
    return vkmoe_amount_validate("output_scale", a->output_scale, error);
}

static vkmoe_status check_projection(const vkmoe_architecture *m, const vkmoe_block *block,
                                     vkmoe_projection projection, vkmoe_error *error) {
    const vkmoe_projection_shape shape = vkmoe_projection_get_shape(m, projection);
    if (!shape.count) return VKMOE_OK;
    const uint64_t rows = (uint64_t)shape.count * shape.rows,
                   columns = (uint64_t)shape.count * shape.columns;
    if (rows > VKMOE_MAX_SIZE || columns > VKMOE_MAX_SIZE ||
        rows * shape.columns > VKMOE_MAX_MATRIX_WEIGHTS)
        return VKMOE_REFUSE(error,
                            "it is %u x %u x %u, but may have at most %u inputs, as many outputs "
                            "and %u weights",
                            shape.count, shape.rows, shape.columns, VKMOE_MAX_SIZE,
                            VKMOE_MAX_MATRIX_WEIGHTS);
    if (block->biased[projection] &&
        (projection == VKMOE_PROJECTION_KEY_UP || projection == VKMOE_PROJECTION_VALUE_UP))
        return VKMOE_REFUSE(error, "it is biased, but an expansion takes no bias");
    return vkmoe_format_validate("its format", block->formats[projection], "a row", shape.columns,
                                 error);
}

static vkmoe_status check_block(const vkmoe_architecture *m, const vkmoe_block *block,
                                vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(&block->mlp, error));
    VKMOE_TRY(vkmoe_count_validate("mlp.hidden", block->mlp.hidden, m->hidden, m->hidden, error));
    if (block->mlp.hash_rows)
        return VKMOE_REFUSE(error, "mlp.hash_rows is %u, but a whole model takes no hash routing",
                            block->mlp.hash_rows);
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        VKMOE_TRY_IN(check_projection(m, block, i, error), "the %s projection",
                     vkmoe_projection_name(i));
    return VKMOE_OK;
}

vkmoe_status vkmoe_architecture_validate(const vkmoe_architecture *architecture,
                                         vkmoe_error *error) {
    VKMOE_REQUIRE(architecture, error);
    const vkmoe_architecture *m = architecture;
    VKMOE_TRY(vkmoe_extensions_validate("the architecture", m->next, error));
    VKMOE_TRY(check_size("hidden", m->hidden, 8, VKMOE_MAX_SIZE, error));
    VKMOE_TRY(vkmoe_count_validate("vocabulary", m->vocabulary, 1, VKMOE_MAX_VOCABULARY, error));
    VKMOE_TRY(vkmoe_count_validate("layers", m->layers, 1, VKMOE_MAX_LAYERS, error));
    VKMOE_TRY(check_above("norm_epsilon", m->norm_epsilon, 0, error));
    VKMOE_TRY(vkmoe_amount_validate("embedding_scale", m->embedding_scale, error));
    VKMOE_TRY(vkmoe_amount_validate("logit_scale", m->logit_scale, error));
    VKMOE_TRY(
        vkmoe_format_validate("embedding_format", m->embedding_format, "hidden", m->hidden, error));
    if (!m->tied)
        VKMOE_TRY(vkmoe_format_validate("head_format", m->head_format, "hidden", m->hidden, error));
    VKMOE_TRY_IN(check_attention(&m->attention, error), "attention");
    VKMOE_REQUIRE(architecture->blocks, error);
    for (uint32_t layer = 0; layer < m->layers; layer++)
        VKMOE_TRY_IN(check_block(m, &m->blocks[layer], error), "layer %u", layer);
    return VKMOE_OK;
}

#define SAME(field) (a->field == b->field)

static bool ropes_equal(const vkmoe_rope *a, const vkmoe_rope *b) {
    return SAME(size) && SAME(halves) && SAME(base) && SAME(scaling) && SAME(factor) &&
           SAME(original_context) && SAME(fast) && SAME(slow) && SAME(unrounded) && SAME(magnitude);
}

static bool attentions_equal(const vkmoe_attention *a, const vkmoe_attention *b) {
    return SAME(heads) && SAME(kv_heads) && SAME(key_size) && SAME(value_size) && SAME(latent) &&
           SAME(query_rank) && SAME(head_norm) && SAME(norm_epsilon) && SAME(sinks) &&
           SAME(score_scale) && SAME(output_scale) && ropes_equal(&a->rope, &b->rope);
}

static bool blocks_equal(const vkmoe_block *a, const vkmoe_block *b) {
    for (uint32_t i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        if (!SAME(formats[i]) || !SAME(biased[i])) return false;
    return SAME(window) && vkmoe_descriptions_equal(&a->mlp, &b->mlp);
}

bool vkmoe_architectures_equal(const vkmoe_architecture *a, const vkmoe_architecture *b) {
    bool same = a->blocks && b->blocks && SAME(hidden) && SAME(vocabulary) && SAME(layers) &&
                SAME(norm_epsilon) && attentions_equal(&a->attention, &b->attention) &&
                SAME(embedding_format) && SAME(head_format) && SAME(tied) &&
                SAME(embedding_scale) && SAME(logit_scale);
    for (uint32_t i = 0; same && i < a->layers; i++)
        same = blocks_equal(&a->blocks[i], &b->blocks[i]);
    return same;
}
