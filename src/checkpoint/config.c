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

static vkmoe_status find_family(vkmoe_json_keys *keys, const vkmoe_family **family,
                                vkmoe_error *error) {
    const char *name = vkmoe_json_read_text(keys, "model_type");
    VKMOE_TRY(keys->status);
    if (!name)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "model_type is missing, so this is no Hugging Face model's config");
    /* Unknown families spell and nest the count of their experts in many ways. */
    bool has_experts = false;
    json_c_visit(keys->object, 0, spot_experts, &has_experts);
    VKMOE_TRY(vkmoe_family_find(VKMOE_BY_MODEL_TYPE, name, has_experts, family, error));
    if (!has_experts || !((*family)->traits & VKMOE_FAMILY_DENSE)) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "model_type \"%s\" with experts is not a supported family", name);
}

uint32_t vkmoe_config_require(vkmoe_json_keys *keys, const char *key, uint32_t limit) {
    if (!vkmoe_json_member(keys->object, key))
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s is missing", key);
    const uint32_t count = vkmoe_json_read_count(keys, key, 1);
    if (count < 1 || count > limit)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED, "%s is %u, but must be from 1 to %u", key,
                        count, limit);
    return count;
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
static void add_defaults(vkmoe_json_keys *keys, const vkmoe_family *family) {
    json_object *config = keys->object;
    vkmoe_defaults given = *family->defaults;
    /* V4 has no dense layers, so this is another name for an expert's width. */
    if (family->traits & VKMOE_FAMILY_HASH)
        given.width = vkmoe_json_read_real(keys, "intermediate_size", given.width);
    const bool gated = family->traits & VKMOE_FAMILY_SHARED_GATE;
    /* Python takes None for false, and DeepSeek's code for no shared expert. */
    enum null_means { REFUSED, OFF, DEFAULT };
    const struct {
        const char *key;
        double value;
        enum null_means null;
    } rows[] = {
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
    for (size_t i = 0; i < VKMOE_COUNT(rows); i++) {
        if (rows[i].value == VKMOE_NO_DEFAULT || vkmoe_json_member(config, rows[i].key)) continue;
        const bool is_null = json_object_object_get_ex(config, rows[i].key, NULL);
        if (is_null && rows[i].null == OFF) continue;
        if (is_null && rows[i].null == REFUSED)
            VKMOE_KEEP_FAIL(
                keys, VKMOE_ERROR_FILE,
                "%s is null, with which transformers does not run the model either; give "
                "its value, or remove the key to mean %g",
                rows[i].key, rows[i].value);
        if (!vkmoe_json_set(config, rows[i].key, json_object_new_double(rows[i].value)))
            VKMOE_KEEP(keys, VKMOE_FAIL_MEMORY(keys->error));
    }
}

static uint32_t read_experts(vkmoe_json_keys *keys) {
    const char *const *names = vkmoe_expert_count_keys;
    uint32_t experts = 0;
    for (size_t i = 0; i < VKMOE_COUNT(vkmoe_expert_count_keys); i++) {
        if (!vkmoe_json_member(keys->object, names[i])) continue;
        const uint32_t count = vkmoe_config_require(keys, names[i], VKMOE_MAX_EXPERTS);
        if (experts && experts != count)
            VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE,
                            "%s is %u, but another key counts %u experts; remove the wrong one",
                            names[i], count, experts);
        experts = count;
    }
    if (!experts)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s, %s or %s is missing", names[0], names[1],
                        names[2]);
    return experts;
}

static uint32_t read_shared_width(vkmoe_json_keys *keys, unsigned traits, uint32_t routed_width) {
    if (traits & VKMOE_FAMILY_SHARED_GATE)
        return vkmoe_json_read_count(keys, "shared_expert_intermediate_size", 0);
    if (!(traits & VKMOE_FAMILY_SHARED)) return 0;
    const uint32_t count = vkmoe_json_read_count(keys, "n_shared_experts", 0);
    if ((uint64_t)count * routed_width > VKMOE_MAX_SIZE)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                        "n_shared_experts is %u, but their total width must be at most %u", count,
                        VKMOE_MAX_SIZE);
    return count * routed_width;
}

static void read_shape(vkmoe_json_keys *keys, unsigned traits, vkmoe_description *layer) {
    layer->hidden = vkmoe_config_require(keys, "hidden_size", VKMOE_MAX_SIZE);
    if (traits & VKMOE_FAMILY_DENSE) return;
    layer->routed.width =
        vkmoe_config_require(keys, vkmoe_config_width_key(traits), VKMOE_MAX_SIZE);
    layer->experts = read_experts(keys);
    const uint32_t most = layer->experts < VKMOE_MAX_TOP_K ? layer->experts : VKMOE_MAX_TOP_K;
    layer->top_k = vkmoe_config_require(keys, "num_experts_per_tok", most);
    layer->shared.width = read_shared_width(keys, traits, layer->routed.width);
}

/* The family decides the activation, since gpt-oss says "silu" too. */
static void read_activation(vkmoe_json_keys *keys, unsigned traits, vkmoe_description *layer) {
    static const char *const names[] = {"silu", "swish", NULL};
    vkmoe_json_read_choice(keys, "hidden_act", names, 0);
    vkmoe_json_read_choice(keys, "activation_function", names, 0);
    if (!(traits & VKMOE_FAMILY_CLAMP_KEYS)) return;
    const double clamp = vkmoe_json_read_real(keys, "swiglu_limit", layer->routed.clamp);
    VKMOE_KEEP(keys, vkmoe_clamp_convert("swiglu_limit", clamp, &layer->routed.clamp, keys->error));
    layer->shared.clamp = layer->routed.clamp;
}

static void read_selection(vkmoe_json_keys *keys, unsigned traits, vkmoe_description *layer) {
    enum { GREEDY, GROUP_LIMITED, BIASED };
    static const char *const methods[] = {"greedy", "group_limited_greedy", "noaux_tc", NULL};
    const unsigned usual = layer->selection_biased ? BIASED : GREEDY;
    const unsigned method = vkmoe_json_read_choice(keys, "topk_method", methods, usual);
    layer->selection_biased = method == BIASED;
    if (method == GREEDY || !(traits & VKMOE_FAMILY_GROUPS)) return;
    layer->group_best = vkmoe_json_read_count(keys, VKMOE_GROUP_BEST_KEY, 0);
    layer->groups = vkmoe_config_require(keys, "n_group", VKMOE_MAX_GROUPS);
    if (layer->groups > 1)
        layer->groups_kept = vkmoe_config_require(keys, "topk_group", layer->groups);
}

static void read_routing(vkmoe_json_keys *keys, const vkmoe_family *family,
                         vkmoe_description *layer) {
    if (family->norm == VKMOE_NORM_IF_KEY)
        layer->normalize = vkmoe_json_read_flag(keys, "norm_topk_prob", false);
    if (!(family->traits & VKMOE_FAMILY_ROUTING_KEYS)) return;

    static const char *const scorings[] = {[VKMOE_SCORING_SOFTMAX] = "softmax",
                                           [VKMOE_SCORING_SIGMOID] = "sigmoid",
                                           [VKMOE_SCORING_SQRT_SOFTPLUS] = "sqrtsoftplus",
                                           NULL};
    layer->scoring = vkmoe_json_read_choice(keys, "scoring_func", scorings, layer->scoring);
    const double scale = vkmoe_json_read_real(keys, "routed_scaling_factor", 1);
    VKMOE_KEEP(keys,
               vkmoe_scale_convert("routed_scaling_factor", scale, &layer->scale, keys->error));
    read_selection(keys, family->traits, layer);
}

static void mark_hashed(vkmoe_json_keys *keys, vkmoe_description *layer) {
    layer->hash_rows = vkmoe_config_require(keys, "vocab_size", VKMOE_MAX_HASH_ENTRIES);
}

/* transformers 5 saves this list in place of the counts of dense and hash layers. */
static void read_layer_types(vkmoe_json_keys *keys, const json_object *list,
                             vkmoe_outline *outline) {
    enum { DENSE, SPARSE, MOE, HASH };
    const bool may_hash = outline->family->traits & VKMOE_FAMILY_HASH;
    const char *const types[] = {"dense", "sparse", "moe", may_hash ? "hash_moe" : NULL, NULL};
    if (vkmoe_json_length(list) < outline->info.layers)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "mlp_layer_types must list all %u layers",
                        outline->info.layers);
    for (uint32_t i = 0; keys->status == VKMOE_OK && i < outline->info.layers; i++) {
        json_object *name = json_object_array_get_idx(list, i);
        const unsigned type = vkmoe_json_choose(keys, name, "one of mlp_layer_types", types);
        if (type == DENSE) outline->layers[i].experts = 0;
        if (type == HASH) mark_hashed(keys, &outline->layers[i]);
    }
}

static void read_dense_list(vkmoe_json_keys *keys, vkmoe_outline *outline) {
    json_object *list = vkmoe_json_member(keys->object, "mlp_only_layers");
    bool valid = !list || json_object_is_type(list, json_type_array);
    for (size_t i = 0; valid && i < vkmoe_json_length(list); i++) {
        uint64_t index = 0;
        valid = vkmoe_json_to_count(json_object_array_get_idx(list, i), &index);
        if (valid && index < outline->info.layers) outline->layers[index].experts = 0;
    }
    if (!valid)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE,
                        "mlp_only_layers is %.60s, but must be a list of layer numbers",
                        vkmoe_json_show(list));
}

static void read_layer_counts(vkmoe_json_keys *keys, vkmoe_outline *outline) {
    const bool may_hash = outline->family->traits & VKMOE_FAMILY_HASH;
    const uint32_t dense = vkmoe_json_read_count(keys, "first_k_dense_replace", 0);
    const uint32_t frequency = vkmoe_json_read_count(keys, "moe_layer_freq", 1);
    const uint32_t step = vkmoe_json_read_count(keys, "decoder_sparse_step", 1);
    const uint32_t hashed = may_hash ? vkmoe_json_read_count(keys, "num_hash_layers", 0) : 0;
    if (!frequency || !step)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s is 0, but must be at least 1",
                        step ? "moe_layer_freq" : "decoder_sparse_step");
    for (uint32_t i = 0; keys->status == VKMOE_OK && i < outline->info.layers; i++) {
        if (i < dense || i % frequency || (i + 1) % step) outline->layers[i].experts = 0;
        if (i < hashed) mark_hashed(keys, &outline->layers[i]);
    }
    read_dense_list(keys, outline);
}

vkmoe_status vkmoe_config_read(json_object *config, vkmoe_outline *outline, vkmoe_error *error) {
    vkmoe_json_keys keys = {config, error, VKMOE_OK};
    VKMOE_TRY(lift_text_config(config, error));
    VKMOE_TRY(find_family(&keys, &outline->family, error));
    const vkmoe_family *family = outline->family;
    if (family->defaults) add_defaults(&keys, family);
    vkmoe_description layer = vkmoe_family_describe(family);
    VKMOE_KEEP(&keys, vkmoe_quantization_read(config, outline, &layer, error));
    read_shape(&keys, family->traits, &layer);
    read_activation(&keys, family->traits, &layer);
    read_routing(&keys, family, &layer);
    outline->draft_experts = vkmoe_json_read_count(&keys, VKMOE_DRAFT_EXPERTS_KEY, 0);
    outline->draft_top_k = vkmoe_json_read_count(&keys, VKMOE_DRAFT_TOP_K_KEY, 0);
    const uint32_t layers = vkmoe_config_require(&keys, "num_hidden_layers", VKMOE_MAX_FILE_LAYERS);
    VKMOE_KEEP(&keys, vkmoe_outline_fill(outline, "num_hidden_layers", layers, &layer, error));
    const json_object *types = vkmoe_json_member(config, "mlp_layer_types");
    if (types) read_layer_types(&keys, types, outline);
    else read_layer_counts(&keys, outline);
    return keys.status;
}
