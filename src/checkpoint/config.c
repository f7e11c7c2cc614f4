#include "checkpoint/config.h"

#include "checkpoint/quantization.h"

#include <json_visit.h>
#include <string.h>

/* A multimodal model nests its language model, but may leave keys such as dtype at the top. */
static vkmoe_status lift_text_config(json_object *config, vkmoe_error *error) {
    json_object *nested = vkmoe_json_member(config, "text_config");
    if (!json_object_is_type(nested, json_type_object)) return VKMOE_OK;
    json_object_iter member;
    json_object_object_foreachC(nested, member) {
        if (strcmp(member.key, "text_config") == 0) continue;
        if (!member.val && vkmoe_json_member(config, member.key)) continue;
        if (json_object_object_add(config, member.key, member.val)) return VKMOE_FAIL_MEMORY(error);
        json_object_get(member.val);
    }
    return VKMOE_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c fixes the signature. */
static int spot_experts(json_object *value, int flags, json_object *up, const char *key, size_t *at,
                        void *found) {
    (void)flags, (void)up, (void)at;
    const bool is_set = json_object_get_boolean(value) || vkmoe_json_length(value);
    if (key && strstr(key, "experts") && is_set) *(bool *)found = true;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

static vkmoe_status find_family(json_object *config, const vkmoe_family **family,
                                vkmoe_error *error) {
    const char *name = NULL;
    VKMOE_TRY(vkmoe_json_read_text(config, "model_type", &name, error));
    if (!name)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "model_type is missing, so this is no Hugging Face model's config");
    /* Unknown families spell and nest the count of their experts in many ways. */
    bool has_experts = false;
    json_c_visit(config, 0, spot_experts, &has_experts);
    return vkmoe_family_find(VKMOE_BY_MODEL_TYPE, name, has_experts, family, error);
}

static vkmoe_status require_count(const json_object *config, const char *key, uint32_t limit,
                                  uint32_t *count, vkmoe_error *error) {
    if (!vkmoe_json_member(config, key))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s is missing", key);
    VKMOE_TRY(vkmoe_json_read_count(config, key, count, error));
    if (*count < 1 || *count > limit)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "%s is %u, but must be from 1 to %u", key,
                          *count, limit);
    return VKMOE_OK;
}

const char *const vkmoe_expert_count_keys[3] = {"n_routed_experts", "num_experts",
                                                "num_local_experts"};

const char *vkmoe_config_width_key(unsigned traits) {
    return traits & VKMOE_FAMILY_PLAIN_WIDTH ? "intermediate_size" : "moe_intermediate_size";
}

const char *vkmoe_config_experts_key(const json_object *config, const vkmoe_family *family) {
    for (size_t i = 0; i < VKMOE_COUNT(vkmoe_expert_count_keys); i++)
        if (vkmoe_json_member(config, vkmoe_expert_count_keys[i]))
            return vkmoe_expert_count_keys[i];
    if (family->traits & VKMOE_FAMILY_ROUTING_KEYS) return "n_routed_experts";
    return family->norm == VKMOE_NORM_ALWAYS ? "num_local_experts" : "num_experts";
}

/* Adds the keys that `config` leaves to the family's defaults. */
static vkmoe_status add_defaults(json_object *config, const vkmoe_family *family,
                                 vkmoe_error *error) {
    if (!family->defaults) return VKMOE_OK;
    vkmoe_defaults given = *family->defaults;
    /* V4 has no dense layers, so this is another name for an expert's width. */
    if (family->traits & VKMOE_FAMILY_HASH)
        VKMOE_TRY(vkmoe_json_read_real(config, "intermediate_size", &given.width, error));
    const bool gated = family->traits & VKMOE_FAMILY_SHARED_GATE;
    /* Python takes None for false, and DeepSeek's code for no shared expert. */
    enum null_means { REFUSED, OFF, DEFAULT };
    const struct {
        const char *key;
        double value;
        enum null_means null;
    } keys[] = {
        {"num_hidden_layers", given.layers, REFUSED},
        {"hidden_size", given.hidden, REFUSED},
        {vkmoe_config_width_key(family->traits), given.width, REFUSED},
        {vkmoe_config_experts_key(config, family), given.experts, REFUSED},
        {"num_experts_per_tok", given.top_k, REFUSED},
        {gated ? "shared_expert_intermediate_size" : "n_shared_experts", given.shared, OFF},
        {"first_k_dense_replace", given.dense, REFUSED},
        {"n_group", given.groups, REFUSED},
        {"topk_group", given.groups_kept, REFUSED},
        {"routed_scaling_factor", given.scale, REFUSED},
        {"norm_topk_prob", given.normalize, OFF},
        {"num_hash_layers", given.hashed, DEFAULT},
        {"vocab_size", given.vocabulary, REFUSED},
        {"swiglu_limit", given.clamp, REFUSED},
    };
    for (size_t i = 0; i < VKMOE_COUNT(keys); i++) {
        if (keys[i].value == VKMOE_NO_DEFAULT || vkmoe_json_member(config, keys[i].key)) continue;
        const bool is_null = json_object_object_get_ex(config, keys[i].key, NULL);
        if (is_null && keys[i].null == OFF) continue;
        if (is_null && keys[i].null == REFUSED)
            return VKMOE_FAIL(
                error, VKMOE_ERROR_FILE,
                "%s is null, with which transformers does not run the model either; give "
                "its value, or remove the key to mean %g",
                keys[i].key, keys[i].value);
        if (!vkmoe_json_set(config, keys[i].key, json_object_new_double(keys[i].value)))
            return VKMOE_FAIL_MEMORY(error);
    }
    return VKMOE_OK;
}

static vkmoe_status read_experts(const json_object *config, uint32_t *experts, vkmoe_error *error) {
    const char *const *keys = vkmoe_expert_count_keys;
    for (size_t i = 0; i < VKMOE_COUNT(vkmoe_expert_count_keys); i++) {
        uint32_t count = 0;
        if (!vkmoe_json_member(config, keys[i])) continue;
        VKMOE_TRY(require_count(config, keys[i], VKMOE_MAX_EXPERTS, &count, error));
        if (*experts && *experts != count)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "%s is %u, but another key counts %u experts; remove the wrong one",
                              keys[i], count, *experts);
        *experts = count;
    }
    if (*experts) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s, %s or %s is missing", keys[0], keys[1],
                      keys[2]);
}

static vkmoe_status read_shared_width(const json_object *config, unsigned traits,
                                      vkmoe_description *layer, vkmoe_error *error) {
    if (traits & VKMOE_FAMILY_SHARED_GATE)
        return vkmoe_json_read_count(config, "shared_expert_intermediate_size",
                                     &layer->shared.width, error);
    uint32_t count = 0;
    if (traits & VKMOE_FAMILY_SHARED)
        VKMOE_TRY(vkmoe_json_read_count(config, "n_shared_experts", &count, error));
    if ((uint64_t)count * layer->routed.width > VKMOE_MAX_SIZE)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "n_shared_experts is %u, but their total width must be at most %u", count,
                          VKMOE_MAX_SIZE);
    layer->shared.width = count * layer->routed.width;
    return VKMOE_OK;
}

static vkmoe_status read_shape(const json_object *config, unsigned traits, vkmoe_description *layer,
                               vkmoe_error *error) {
    const char *width_key = vkmoe_config_width_key(traits);
    VKMOE_TRY(require_count(config, "hidden_size", VKMOE_MAX_SIZE, &layer->hidden, error));
    VKMOE_TRY(require_count(config, width_key, VKMOE_MAX_SIZE, &layer->routed.width, error));
    VKMOE_TRY(read_experts(config, &layer->experts, error));
    const uint32_t most = layer->experts < VKMOE_MAX_TOP_K ? layer->experts : VKMOE_MAX_TOP_K;
    VKMOE_TRY(require_count(config, "num_experts_per_tok", most, &layer->top_k, error));
    return read_shared_width(config, traits, layer, error);
}

static vkmoe_status read_activation(const json_object *config, unsigned traits,
                                    vkmoe_description *layer, vkmoe_error *error) {
    static const char *const names[] = {"silu", "swish", NULL};
    unsigned name = 0;
    VKMOE_TRY(vkmoe_json_read_choice(config, "hidden_act", names, &name, error));
    VKMOE_TRY(vkmoe_json_read_choice(config, "activation_function", names, &name, error));
    if (!(traits & VKMOE_FAMILY_CLAMP_KEYS)) return VKMOE_OK;
    double clamp = layer->routed.clamp;
    VKMOE_TRY(vkmoe_json_read_real(config, "swiglu_limit", &clamp, error));
    VKMOE_TRY(vkmoe_clamp_convert("swiglu_limit", clamp, &layer->routed.clamp, error));
    layer->shared.clamp = layer->routed.clamp;
    return VKMOE_OK;
}

static vkmoe_status read_selection(const json_object *config, unsigned traits,
                                   vkmoe_description *layer, vkmoe_error *error) {
    enum { GREEDY, GROUP_LIMITED, BIASED };
    static const char *const methods[] = {"greedy", "group_limited_greedy", "noaux_tc", NULL};
    unsigned method = layer->selection_biased ? BIASED : GREEDY;
    VKMOE_TRY(vkmoe_json_read_choice(config, "topk_method", methods, &method, error));
    layer->selection_biased = method == BIASED;
    if (method == GREEDY || !(traits & VKMOE_FAMILY_GROUPS)) return VKMOE_OK;
    VKMOE_TRY(vkmoe_json_read_count(config, VKMOE_GROUP_BEST_KEY, &layer->group_best, error));
    VKMOE_TRY(require_count(config, "n_group", VKMOE_MAX_GROUPS, &layer->groups, error));
    if (layer->groups <= 1) return VKMOE_OK;
    return require_count(config, "topk_group", layer->groups, &layer->groups_kept, error);
}

static vkmoe_status read_routing(const json_object *config, const vkmoe_family *family,
                                 vkmoe_description *layer, vkmoe_error *error) {
    if (family->norm == VKMOE_NORM_IF_KEY)
        VKMOE_TRY(vkmoe_json_read_flag(config, "norm_topk_prob", &layer->normalize, error));
    if (!(family->traits & VKMOE_FAMILY_ROUTING_KEYS)) return VKMOE_OK;

    static const char *const scorings[] = {[VKMOE_SCORING_SOFTMAX] = "softmax",
                                           [VKMOE_SCORING_SIGMOID] = "sigmoid",
                                           [VKMOE_SCORING_SQRT_SOFTPLUS] = "sqrtsoftplus",
                                           NULL};
    unsigned scoring = layer->scoring;
    VKMOE_TRY(vkmoe_json_read_choice(config, "scoring_func", scorings, &scoring, error));
    layer->scoring = (vkmoe_scoring)scoring;
    double scale = 1;
    VKMOE_TRY(vkmoe_json_read_real(config, "routed_scaling_factor", &scale, error));
    VKMOE_TRY(vkmoe_scale_convert("routed_scaling_factor", scale, &layer->scale, error));
    return read_selection(config, family->traits, layer, error);
}

static vkmoe_status mark_hashed(const json_object *config, vkmoe_description *layer,
                                vkmoe_error *error) {
    return require_count(config, "vocab_size", VKMOE_MAX_HASH_ENTRIES, &layer->hash_rows, error);
}

/* transformers 5 saves this list in place of the counts of dense and hash layers. */
static vkmoe_status read_layer_types(const json_object *config, const json_object *list,
                                     vkmoe_outline *outline, vkmoe_error *error) {
    enum { DENSE, SPARSE, MOE, HASH };
    const bool may_hash = outline->family->traits & VKMOE_FAMILY_HASH;
    const char *const types[] = {"dense", "sparse", "moe", may_hash ? "hash_moe" : NULL, NULL};
    if (vkmoe_json_length(list) < outline->info.layers)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "mlp_layer_types must list all %u layers",
                          outline->info.layers);
    for (uint32_t i = 0; i < outline->info.layers; i++) {
        unsigned type = MOE;
        VKMOE_TRY(vkmoe_json_choose(json_object_array_get_idx(list, i), "one of mlp_layer_types",
                                    types, &type, error));
        if (type == DENSE) outline->layers[i].experts = 0;
        if (type == HASH) VKMOE_TRY(mark_hashed(config, &outline->layers[i], error));
    }
    return VKMOE_OK;
}

static vkmoe_status read_dense_list(const json_object *config, vkmoe_outline *outline,
                                    vkmoe_error *error) {
    json_object *list = vkmoe_json_member(config, "mlp_only_layers");
    bool valid = !list || json_object_is_type(list, json_type_array);
    for (size_t i = 0; valid && i < vkmoe_json_length(list); i++) {
        uint64_t index = 0;
        valid = vkmoe_json_to_count(json_object_array_get_idx(list, i), &index);
        if (valid && index < outline->info.layers) outline->layers[index].experts = 0;
    }
    if (valid) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                      "mlp_only_layers is %.60s, but must be a list of layer numbers",
                      vkmoe_json_show(list));
}

static vkmoe_status read_layer_kinds(const json_object *config, vkmoe_outline *outline,
                                     vkmoe_error *error) {
    const json_object *types = vkmoe_json_member(config, "mlp_layer_types");
    if (types) return read_layer_types(config, types, outline, error);

    uint32_t dense = 0, hashed = 0, frequency = 1, step = 1;
    VKMOE_TRY(vkmoe_json_read_count(config, "first_k_dense_replace", &dense, error));
    VKMOE_TRY(vkmoe_json_read_count(config, "moe_layer_freq", &frequency, error));
    VKMOE_TRY(vkmoe_json_read_count(config, "decoder_sparse_step", &step, error));
    if (outline->family->traits & VKMOE_FAMILY_HASH)
        VKMOE_TRY(vkmoe_json_read_count(config, "num_hash_layers", &hashed, error));
    if (!frequency || !step)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s is 0, but must be at least 1",
                          step ? "moe_layer_freq" : "decoder_sparse_step");
    for (uint32_t i = 0; i < outline->info.layers; i++) {
        if (i < dense || i % frequency || (i + 1) % step) outline->layers[i].experts = 0;
        if (i < hashed) VKMOE_TRY(mark_hashed(config, &outline->layers[i], error));
    }
    return read_dense_list(config, outline, error);
}

vkmoe_status vkmoe_config_read(json_object *config, vkmoe_outline *outline, vkmoe_error *error) {
    VKMOE_TRY(lift_text_config(config, error));
    VKMOE_TRY(find_family(config, &outline->family, error));
    const vkmoe_family *family = outline->family;
    VKMOE_TRY(add_defaults(config, family, error));
    vkmoe_description layer = vkmoe_family_describe(family);
    VKMOE_TRY(vkmoe_quantization_read(config, outline, &layer, error));
    VKMOE_TRY(read_shape(config, family->traits, &layer, error));
    VKMOE_TRY(read_activation(config, family->traits, &layer, error));
    VKMOE_TRY(read_routing(config, family, &layer, error));
    VKMOE_TRY(
        vkmoe_json_read_count(config, VKMOE_DRAFT_EXPERTS_KEY, &outline->draft_experts, error));
    VKMOE_TRY(vkmoe_json_read_count(config, VKMOE_DRAFT_TOP_K_KEY, &outline->draft_top_k, error));
    uint32_t layers = 0;
    VKMOE_TRY(require_count(config, "num_hidden_layers", VKMOE_MAX_LAYERS, &layers, error));
    VKMOE_TRY(vkmoe_outline_fill(outline, "num_hidden_layers", layers, &layer, error));
    return read_layer_kinds(config, outline, error);
}
