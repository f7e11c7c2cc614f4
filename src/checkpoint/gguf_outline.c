#include "checkpoint/gguf_outline.h"

#include <math.h>

/* The keys under the model's architecture. */
typedef struct model_keys {
    const vkmoe_gguf_keys *all;
    char architecture[64];
    uint32_t layers, vocabulary;
} model_keys;

static const vkmoe_gguf_key *find(const model_keys *keys, const char *name) {
    return vkmoe_gguf_find(keys->all, keys->architecture, name);
}

static vkmoe_status read_count(const model_keys *keys, const char *name, uint32_t *count,
                               vkmoe_error *error) {
    return vkmoe_gguf_read_count(find(keys, name), count, error);
}

static vkmoe_status require_count(const model_keys *keys, const char *name, uint32_t *count,
                                  vkmoe_error *error) {
    if (find(keys, name)) return read_count(keys, name, count, error);
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "key %s.%s is missing", keys->architecture, name);
}

static vkmoe_status read_vocabulary(model_keys *keys, vkmoe_error *error) {
    const vkmoe_gguf_key *tokens = vkmoe_gguf_find(keys->all, "tokenizer", "ggml.tokens");
    if (tokens) keys->vocabulary = (uint32_t)tokens->count;
    return read_count(keys, "vocab_size", &keys->vocabulary, error);
}

/* Its files say deepseek2, and the early ones have no gating key. llama.cpp knows them so too. */
static bool is_glm_47_lite(const model_keys *keys) {
    return (keys->layers == 47 || keys->layers == 48) && keys->vocabulary == 154880;
}

static vkmoe_status read_scoring(const model_keys *keys, vkmoe_outline *outline,
                                 vkmoe_description *layer, vkmoe_error *error) {
    enum { UNSTATED, SOFTMAX, SIGMOID, SOFTMAX_AFTER_TOP_K, SQRT_SOFTPLUS };
    uint32_t gating = UNSTATED;
    VKMOE_TRY(read_count(keys, "expert_gating_func", &gating, error));
    if (gating == UNSTATED && is_glm_47_lite(keys)) gating = SIGMOID;
    if (gating > SQRT_SOFTPLUS)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s.expert_gating_func is %u; vkmoe supports 1 to 4", keys->architecture,
                          gating);
    if (gating != UNSTATED)
        layer->scoring = gating == SIGMOID         ? VKMOE_SCORING_SIGMOID
                         : gating == SQRT_SOFTPLUS ? VKMOE_SCORING_SQRT_SOFTPLUS
                                                   : VKMOE_SCORING_SOFTMAX;
    /* Softmax after top-K is a normalised softmax, unless a bias is added to the raw logits. */
    layer->normalize |= gating == SOFTMAX_AFTER_TOP_K;
    outline->may_select_by_bias = gating != SOFTMAX_AFTER_TOP_K;
    layer->selection_biased &= outline->may_select_by_bias;

    double scale = 0;
    VKMOE_TRY(vkmoe_gguf_read_real(find(keys, "expert_weights_scale"), 0, 1, &scale, error));
    return vkmoe_scale_convert("expert_weights_scale", scale == 0 ? 1 : scale, &layer->scale,
                               error);
}

static bool has_scale(const vkmoe_description *layer, float scale) {
    return fabsf(layer->scale - scale) < 1e-4F;
}

/* Converters long dropped the group keys, so their absence proves nothing. Only the models that
 * are known to have no limit pass. Their scales tell them apart, and survive pruning: V2-Lite has
 * 1, Moonlight and Kimi-VL 2.446, and Kimi-K2 2.827. */
static vkmoe_status check_lost_groups(const model_keys *keys, const vkmoe_description *layer,
                                      vkmoe_error *error) {
    const bool is_softmax = layer->scoring == VKMOE_SCORING_SOFTMAX;
    if (is_softmax ? layer->experts != 160 && has_scale(layer, 1)
                   : has_scale(layer, 2.446F) || has_scale(layer, 2.827F) ||
                         layer->experts == 384 || is_glm_47_lite(keys))
        return VKMOE_OK;
    const char *hint = "";
    if (layer->experts % 8 == 0 && has_scale(layer, is_softmax ? 16 : 2.5F))
        hint = is_softmax ? " (DeepSeek-V2, which has this scale, needs `--groups 8,3`)"
                          : " (DeepSeek-V3, which has this scale, needs `--groups 8,4`)";
    return VKMOE_REFUSE(error,
                        "the file has no expert_group_count to state the model's group limit. Pass "
                        "`--groups G,K` with n_group and topk_group of the model's config.json%s, "
                        "or `--groups none` for no limit, as llama.cpp runs this file "
                        "(vkmoe_checkpoint_params: groups and groups_kept, 1 and 1 for none)",
                        hint);
}

static vkmoe_status read_routing(const model_keys *keys, vkmoe_outline *outline,
                                 vkmoe_description *layer, vkmoe_error *error) {
    const unsigned traits = outline->family->traits;
    if (outline->family->norm == VKMOE_NORM_IF_KEY) {
        uint32_t normalize = layer->normalize;
        VKMOE_TRY(read_count(keys, "expert_weights_norm", &normalize, error));
        layer->normalize = normalize;
    }
    if (traits & VKMOE_FAMILY_ROUTING_KEYS) VKMOE_TRY(read_scoring(keys, outline, layer, error));
    VKMOE_TRY(read_count(keys, VKMOE_GROUP_BEST_KEY, &layer->group_best, error));
    if (!(traits & VKMOE_FAMILY_GROUPS) || outline->params.groups) return VKMOE_OK;
    if ((traits & VKMOE_FAMILY_LOST_GROUPS) && !find(keys, "expert_group_count"))
        return check_lost_groups(keys, layer, error);
    VKMOE_TRY(read_count(keys, "expert_group_count", &layer->groups, error));
    if (layer->groups <= 1) return VKMOE_OK;
    return require_count(keys, "expert_group_used_count", &layer->groups_kept, error);
}

static vkmoe_status read_clamps(const model_keys *keys, vkmoe_description *layers,
                                vkmoe_error *error) {
    const vkmoe_gguf_key *routed = find(keys, "swiglu_clamp_exp");
    const vkmoe_gguf_key *shared = find(keys, "swiglu_clamp_shexp");
    for (uint32_t i = 0; i < keys->layers; i++) {
        double clamp = 0;
        VKMOE_TRY(vkmoe_gguf_read_real(routed, i, keys->layers, &clamp, error));
        VKMOE_TRY(vkmoe_clamp_convert("swiglu_clamp_exp", clamp, &layers[i].routed.clamp, error));
        VKMOE_TRY(vkmoe_gguf_read_real(shared, i, keys->layers, &clamp, error));
        VKMOE_TRY(vkmoe_clamp_convert("swiglu_clamp_shexp", clamp, &layers[i].shared.clamp, error));
    }
    return VKMOE_OK;
}

static vkmoe_status read_layer_kinds(const model_keys *keys, vkmoe_outline *outline,
                                     vkmoe_error *error) {
    const unsigned traits = outline->family->traits;
    uint32_t dense = 0, hashed = 0;
    VKMOE_TRY(read_count(keys, "leading_dense_block_count", &dense, error));
    if (traits & VKMOE_FAMILY_HASH) VKMOE_TRY(read_count(keys, "hash_layer_count", &hashed, error));
    for (uint32_t i = 0; i < keys->layers; i++) {
        if (i < dense) outline->layers[i].experts = 0;
        outline->layers[i].hash_rows = i < hashed;
    }
    return traits & VKMOE_FAMILY_CLAMP_KEYS ? read_clamps(keys, outline->layers, error) : VKMOE_OK;
}

/* The tensors give the widths. A shared width of 1 says that there must be such tensors. */
static vkmoe_status read_shape(const model_keys *keys, unsigned traits, vkmoe_description *layer,
                               vkmoe_error *error) {
    VKMOE_TRY(require_count(keys, "embedding_length", &layer->hidden, error));
    VKMOE_TRY(require_count(keys, "expert_used_count", &layer->top_k, error));
    uint32_t shared = layer->shared_gated;
    if (traits & VKMOE_FAMILY_SHARED)
        VKMOE_TRY(read_count(keys, "expert_shared_count", &shared, error));
    layer->shared.width = shared != 0;
    return VKMOE_OK;
}

vkmoe_status vkmoe_gguf_outline(const vkmoe_gguf_keys *all, vkmoe_outline *outline,
                                vkmoe_error *error) {
    model_keys keys = {.all = all};
    VKMOE_TRY(vkmoe_gguf_read_text(vkmoe_gguf_find(all, "general", "architecture"),
                                   keys.architecture, sizeof keys.architecture, error));
    if (!keys.architecture[0])
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "key general.architecture is missing");
    uint32_t experts = 0;
    VKMOE_TRY(read_count(&keys, "expert_count", &experts, error));
    VKMOE_TRY(vkmoe_family_find(VKMOE_BY_ARCHITECTURE, keys.architecture, experts != 0,
                                &outline->family, error));
    VKMOE_TRY(require_count(&keys, "block_count", &keys.layers, error));
    VKMOE_TRY(read_vocabulary(&keys, error));

    vkmoe_description layer = vkmoe_family_describe(outline->family);
    layer.experts = experts;
    VKMOE_TRY(read_shape(&keys, outline->family->traits, &layer, error));
    VKMOE_TRY(read_routing(&keys, outline, &layer, error));
    VKMOE_TRY(vkmoe_outline_fill(outline, "block_count", keys.layers, &layer, error));
    return read_layer_kinds(&keys, outline, error);
}
