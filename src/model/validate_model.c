/* That the views of a whole model fit its architecture, and that what it is fed is in range. */
#include "model/architecture.h"
#include "model/validate.h"
#include "util/error.h"

static vkmoe_status check_projection(const vkmoe_model_weights *weights, uint32_t layer,
                                     vkmoe_projection projection, vkmoe_error *error) {
    const vkmoe_block *block = &weights->architecture.blocks[layer];
    const vkmoe_block_weights *views = &weights->blocks[layer];
    const vkmoe_projection_shape shape =
        vkmoe_projection_get_shape(&weights->architecture, projection);
    if (shape.count && !views->projections[projection]) return VKMOE_REFUSE(error, "it is NULL");
    for (uint32_t i = 0; i < shape.count; i++) {
        const vkmoe_view_rule rules[VKMOE_MOST_VIEWS] = {
            {"matrix", &views->projections[projection][i], true, shape.columns, shape.rows,
             block->formats[projection]},
            {"bias", &views->biases[projection], block->biased[projection], .columns = shape.rows}};
        VKMOE_TRY(vkmoe_views_validate(rules, NULL, error));
    }
    return VKMOE_OK;
}

static vkmoe_status check_block(const vkmoe_model_weights *weights, uint32_t layer,
                                vkmoe_error *error) {
    const vkmoe_attention *a = &weights->architecture.attention;
    const vkmoe_block_weights *views = &weights->blocks[layer];
    const uint32_t hidden = weights->architecture.hidden, query = vkmoe_query_norm_size(a),
                   key = vkmoe_key_norm_size(a);
    const vkmoe_view_rule rules[VKMOE_MOST_VIEWS] = {
        {"attention_norm", &views->attention_norm, true, .columns = hidden},
        {"mlp_norm", &views->mlp_norm, true, .columns = hidden},
        {"query_norm", &views->query_norm, query != 0, .columns = query},
        {"key_norm", &views->key_norm, key != 0, .columns = key},
        {"sinks", &views->sinks, a->sinks, .columns = a->heads}};
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        VKMOE_TRY_IN(check_projection(weights, layer, i, error), "the %s projection",
                     vkmoe_projection_name(i));
    return vkmoe_views_validate(rules, NULL, error);
}

vkmoe_status vkmoe_block_validate(const vkmoe_model_weights *weights, uint32_t layer,
                                  vkmoe_error *error) {
    VKMOE_REQUIRE(weights->blocks, error);
    VKMOE_TRY_IN(check_block(weights, layer, error), "layer %u", layer);
    return VKMOE_OK;
}

vkmoe_status vkmoe_ends_validate(const vkmoe_model_weights *weights, vkmoe_error *error) {
    const vkmoe_architecture *m = &weights->architecture;
    const vkmoe_view_rule rules[VKMOE_MOST_VIEWS] = {
        {"embedding", &weights->embedding, true, m->hidden, m->vocabulary, m->embedding_format},
        {"head", &weights->head, !m->tied, m->hidden, m->vocabulary, m->head_format},
        {"final_norm", &weights->final_norm, true, .columns = m->hidden},
        {"rope_divisors", &weights->rope_divisors, weights->rope_divisors.data != NULL,
         .columns = m->attention.rope.size / 2}};
    VKMOE_TRY(vkmoe_extensions_validate("the weights", weights->next, error));
    return vkmoe_views_validate(rules, NULL, error);
}

vkmoe_status vkmoe_model_weights_validate(const vkmoe_model_weights *weights, vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    const vkmoe_architecture *m = &weights->architecture;
    VKMOE_TRY(vkmoe_architecture_validate(m, error));
    VKMOE_TRY(vkmoe_ends_validate(weights, error));
    for (uint32_t layer = 0; layer < m->layers; layer++) {
        VKMOE_TRY(vkmoe_block_validate(weights, layer, error));
        const vkmoe_weights *mlp = &weights->blocks[layer].mlp;
        if (!vkmoe_descriptions_equal(&mlp->description, &m->blocks[layer].mlp))
            return VKMOE_REFUSE(error, "layer %u: mlp is not of the block's description", layer);
        VKMOE_TRY_IN(vkmoe_weights_validate(mlp, error), "layer %u", layer);
    }
    return VKMOE_OK;
}

static vkmoe_status check_share(const char *name, float share, vkmoe_error *error) {
    if (share >= 0 && share <= 1) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %g, but must be from 0 to 1", name, share);
}

vkmoe_status vkmoe_sampling_validate(const vkmoe_sampling *sampling, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_amount_validate("repetition_penalty", sampling->repetition_penalty, error));
    VKMOE_TRY(vkmoe_amount_validate("temperature", sampling->temperature, error));
    VKMOE_TRY(check_share("top_p", sampling->top_p, error));
    return check_share("min_p", sampling->min_p, error);
}

vkmoe_status vkmoe_sequence_claim(uint32_t sequence, uint32_t count, bool *taken,
                                  vkmoe_error *error) {
    VKMOE_TRY(vkmoe_count_validate("sequence", sequence, 0, count - 1, error));
    if (taken[sequence]) return VKMOE_REFUSE(error, "sequence %u is given twice", sequence);
    taken[sequence] = true;
    return VKMOE_OK;
}

vkmoe_status vkmoe_ids_validate(const int32_t *ids, uint32_t first, uint32_t end,
                                uint32_t vocabulary, vkmoe_error *error) {
    VKMOE_REQUIRE(ids, error);
    for (uint32_t i = first; i < end; i++)
        if ((uint32_t)ids[i] >= vocabulary)
            return VKMOE_REFUSE(error, "ids[%u] is %d, but the vocabulary has ids 0 to %u", i,
                                ids[i], vocabulary - 1);
    return VKMOE_OK;
}
