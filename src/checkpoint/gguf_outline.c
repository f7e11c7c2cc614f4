#include "checkpoint/gguf_outline.h"

#include "checkpoint/gguf_whole.h"

#include <math.h>

/* Its files say deepseek2, and the early ones have no gating key. llama.cpp knows them so too. */
static bool is_glm_47_lite(vkmoe_gguf_keys *keys, uint32_t layers) {
    vkmoe_gguf_keys tokenizer = *keys;
    tokenizer.scope = "tokenizer";
    const vkmoe_gguf_key *tokens = vkmoe_gguf_find(&tokenizer, "ggml.tokens");
    const uint32_t words =
        vkmoe_gguf_read_count(keys, "vocab_size", tokens ? (uint32_t)tokens->count : 0);
    return (layers == 47 || layers == 48) && words == 154880;
}

static void read_scoring(vkmoe_gguf_keys *keys, bool is_lite, vkmoe_outline *outline,
                         vkmoe_description *layer) {
    enum { UNSTATED, SOFTMAX, SIGMOID, SOFTMAX_AFTER_TOP_K, SQRT_SOFTPLUS };
    uint32_t gating = vkmoe_gguf_read_count(keys, "expert_gating_func", UNSTATED);
    if (gating == UNSTATED && is_lite) gating = SIGMOID;
    if (gating > SQRT_SOFTPLUS)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                        "%s.expert_gating_func is %u; vkmoe supports 1 to 4", keys->scope, gating);
    if (gating != UNSTATED)
        layer->scoring = gating == SIGMOID         ? VKMOE_SCORING_SIGMOID
                         : gating == SQRT_SOFTPLUS ? VKMOE_SCORING_SQRT_SOFTPLUS
                                                   : VKMOE_SCORING_SOFTMAX;
    /* Softmax after top-K is a normalised softmax, unless a bias is added to the raw logits. */
    layer->normalize |= gating == SOFTMAX_AFTER_TOP_K;
    outline->may_select_by_bias = gating != SOFTMAX_AFTER_TOP_K;
    layer->selection_biased &= outline->may_select_by_bias;

    const double scale =
        vkmoe_gguf_read_real(keys, vkmoe_gguf_find(keys, "expert_weights_scale"), 0, 1, 0);
    VKMOE_KEEP(keys, vkmoe_scale_convert("expert_weights_scale", scale == 0 ? 1 : scale,
                                         &layer->scale, keys->error));
}

static bool has_scale(const vkmoe_description *layer, float scale) {
    return fabsf(layer->scale - scale) < 1e-4F;
}

/* Converters long dropped the group keys, so their absence proves nothing. Only the models that
 * are known to have no limit pass. Their scales tell them apart, and survive pruning: V2-Lite has
 * 1, Moonlight and Kimi-VL 2.446, and Kimi-K2 2.827. */
static vkmoe_status check_lost_groups(const vkmoe_description *layer, bool is_lite,
                                      vkmoe_error *error) {
    const bool is_softmax = layer->scoring == VKMOE_SCORING_SOFTMAX;
    if (is_softmax ? layer->experts != 160 && has_scale(layer, 1)
                   : has_scale(layer, 2.446F) || has_scale(layer, 2.827F) ||
                         layer->experts == 384 || is_lite)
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

static void read_routing(vkmoe_gguf_keys *keys, bool is_lite, vkmoe_outline *outline,
                         vkmoe_description *layer) {
    const unsigned traits = outline->family->traits;
    if (outline->family->norm == VKMOE_NORM_IF_KEY)
        layer->normalize = vkmoe_gguf_read_count(keys, "expert_weights_norm", 0);
    if (traits & VKMOE_FAMILY_ROUTING_KEYS) read_scoring(keys, is_lite, outline, layer);
    layer->group_best = vkmoe_gguf_read_count(keys, VKMOE_GROUP_BEST_KEY, 0);
    if (!(traits & VKMOE_FAMILY_GROUPS) || outline->params.groups) return;
    if ((traits & VKMOE_FAMILY_LOST_GROUPS) && !vkmoe_gguf_find(keys, "expert_group_count"))
        VKMOE_KEEP(keys, check_lost_groups(layer, is_lite, keys->error));
    layer->groups = vkmoe_gguf_read_count(keys, "expert_group_count", 0);
    if (layer->groups > 1) layer->groups_kept = vkmoe_gguf_require(keys, "expert_group_used_count");
}

static void read_layer_kinds(vkmoe_gguf_keys *keys, vkmoe_outline *outline) {
    static const char ROUTED[] = "swiglu_clamp_exp", SHARED[] = "swiglu_clamp_shexp";
    const unsigned traits = outline->family->traits;
    const uint32_t layers = outline->info.layers;
    const uint32_t dense = vkmoe_gguf_read_count(keys, "leading_dense_block_count", 0);
    const uint32_t hashed =
        traits & VKMOE_FAMILY_HASH ? vkmoe_gguf_read_count(keys, "hash_layer_count", 0) : 0;
    const vkmoe_gguf_key *routed = vkmoe_gguf_find(keys, ROUTED),
                         *shared = vkmoe_gguf_find(keys, SHARED);
    for (uint32_t i = 0; i < layers; i++) {
        vkmoe_description *layer = &outline->layers[i];
        if (i < dense) layer->experts = 0;
        layer->hash_rows = i < hashed;
        if (!(traits & VKMOE_FAMILY_CLAMP_KEYS)) continue;
        double clamp = vkmoe_gguf_read_real(keys, routed, i, layers, 0);
        VKMOE_KEEP(keys, vkmoe_clamp_convert(ROUTED, clamp, &layer->routed.clamp, keys->error));
        clamp = vkmoe_gguf_read_real(keys, shared, i, layers, clamp);
        VKMOE_KEEP(keys, vkmoe_clamp_convert(SHARED, clamp, &layer->shared.clamp, keys->error));
    }
}

vkmoe_status vkmoe_gguf_outline(vkmoe_gguf_keys keys, vkmoe_outline *outline) {
    char architecture[64] = "";
    keys.scope = "general";
    vkmoe_gguf_read_text(&keys, "architecture", architecture, sizeof architecture);
    if (!*architecture)
        VKMOE_KEEP_FAIL(&keys, VKMOE_ERROR_FILE, "key general.architecture is missing");
    keys.scope = architecture;
    const uint32_t experts = vkmoe_gguf_read_count(&keys, "expert_count", 0);
    VKMOE_TRY(keys.status);
    VKMOE_TRY(vkmoe_family_find(VKMOE_BY_ARCHITECTURE, architecture, experts != 0, &outline->family,
                                keys.error));
    const uint32_t layers = vkmoe_gguf_require(&keys, "block_count");
    const bool is_lite = is_glm_47_lite(&keys, layers);

    vkmoe_description layer = vkmoe_family_describe(outline->family);
    layer.experts = experts;
    layer.hidden = vkmoe_gguf_require(&keys, "embedding_length");
    layer.top_k = experts ? vkmoe_gguf_require(&keys, "expert_used_count") : 0;
    /* The tensors give the widths. A shared width of 1 says that there must be such tensors. */
    layer.shared.width = outline->family->traits & VKMOE_FAMILY_SHARED
                             ? vkmoe_gguf_read_count(&keys, "expert_shared_count", 0) != 0
                             : layer.shared_gated;
    read_routing(&keys, is_lite, outline, &layer);
    VKMOE_KEEP(&keys, vkmoe_outline_fill(outline, "block_count", layers, &layer, keys.error));
    read_layer_kinds(&keys, outline);
    if (keys.status == VKMOE_OK) vkmoe_gguf_read_whole(keys, outline);
    return keys.status;
}
