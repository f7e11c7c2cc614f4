#include "checkpoint/config_whole.h"

#include "checkpoint/latent.h"

#include <math.h>
#include <string.h>

/* The defaults of every latent family. Their inner norms do not take the config's epsilon. */
enum { LATENT = 512, LATENT_ROPE_SIZE = 64 };
#define LATENT_EPSILON 1e-6F

enum { QWEN2_WINDOW_LAYERS = 28 };

/* Models that borrow a family's name bring these. NAN is neutral for no value. */
static const vkmoe_key_rule key_rules[] = {
    {"add_cross_attention", 0, 0},
    {"alibi", 0, 0},
    {"attention_chunk_size", 0, 0},
    {"attention_multiplier", VKMOE_WHOLE_MULTIPLIERS, NAN},
    {"attn_logit_softcapping", 0, NAN},
    {"attn_temperature_tuning", 0, 0},
    {"clip_qkv", 0, NAN},
    {"dim_model_base", 0, NAN},
    {"dual_chunk_attention_config", 0, NAN},
    {"embedding_multiplier", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"final_logit_softcapping", 0, NAN},
    {"full_attention_interval", 0, 1},
    {"index_topk", 0, NAN},
    {"is_causal", 0, 1},
    {"kv_lora_rank", VKMOE_WHOLE_LATENT, 0},
    {"linear_attn_config", 0, NAN},
    {"llama_4_scaling", 0, NAN},
    {"logit_scale", 0, 1},
    {"logits_scaling", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"mla_scale_kv_lora", 0, 0},
    {"mla_scale_q_lora", 0, 0},
    {"no_rope_layers", 0, NAN},
    {"per_layer_config", 0, NAN},
    {"query_pre_attn_scalar", 0, NAN},
    {"residual_multiplier", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"rope_interleave", VKMOE_WHOLE_LATENT, 0},
    {"rope_interleaved", 0, 0},
    {"rope_local_base_freq", 0, NAN},
    {"rotary_dim", 0, NAN},
    {"rotary_pct", 0, 1},
    {"scale_depth", 0, NAN},
    {"scale_emb", 0, 1},
    /* So Granite's residual multiplier, which only the routed experts take, meets no shared one. */
    {"shared_intermediate_size", 0, 0},
    {"sliding_window_pattern", 0, NAN},
    {"use_mla", VKMOE_WHOLE_LATENT, 0},
    {"use_qk_norm", VKMOE_WHOLE_GLM | VKMOE_WHOLE_NORM_EACH | VKMOE_WHOLE_NORM_ALL, 0},
};

static void refuse_key(vkmoe_json_keys *keys, const char *key, const vkmoe_family *family) {
    VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                    "%s is %.60s, which vkmoe does not support in a whole %s model", key,
                    vkmoe_json_show(vkmoe_json_member(keys->object, key)), family->name);
}

static void check_keys(vkmoe_json_keys *keys, const vkmoe_family *family) {
    for (const vkmoe_key_rule *rule = key_rules; rule < key_rules + VKMOE_COUNT(key_rules);
         rule++) {
        const json_object *value = vkmoe_json_member(keys->object, rule->name);
        if (!value || (family->whole_traits & rule->traits)) continue;
        const json_type type = json_object_get_type(value);
        const bool is_number =
            type == json_type_boolean || type == json_type_int || type == json_type_double;
        if (!is_number || json_object_get_double(value) != rule->neutral)
            refuse_key(keys, rule->name, family);
    }
}

/* Without a default, the key must be there. */
static uint32_t read_size(vkmoe_json_keys *keys, const char *key, uint32_t otherwise,
                          uint32_t limit) {
    if (otherwise && !vkmoe_json_member(keys->object, key)) return otherwise;
    return vkmoe_config_require(keys, key, limit);
}

/* A null is 0, where an absent key has a default. */
static uint32_t read_optional(vkmoe_json_keys *keys, const char *key, uint32_t otherwise) {
    return json_object_object_get_ex(keys->object, key, NULL) ? vkmoe_json_read_count(keys, key, 0)
                                                              : otherwise;
}

static float read_scale(vkmoe_json_keys *keys, const char *key, double otherwise) {
    const double value = vkmoe_json_read_real(keys, key, otherwise);
    float scale = 1;
    VKMOE_KEEP(keys, vkmoe_scale_convert(key, value, &scale, keys->error));
    return scale;
}

static void read_latent(vkmoe_json_keys *keys, const vkmoe_whole_defaults *defaults,
                        vkmoe_attention *a) {
    a->kv_heads = 1;
    a->latent = read_size(keys, "kv_lora_rank", LATENT, VKMOE_MAX_HEAD_SIZE);
    a->query_rank = read_optional(keys, "q_lora_rank", defaults->query_rank);
    a->rope.size = read_size(keys, "qk_rope_head_dim", LATENT_ROPE_SIZE, VKMOE_MAX_HEAD_SIZE);
    a->key_size = a->rope.size +
                  read_size(keys, "qk_nope_head_dim", defaults->head_size, VKMOE_MAX_HEAD_SIZE);
    a->value_size = read_size(keys, "v_head_dim", defaults->value_size, VKMOE_MAX_HEAD_SIZE);
    a->norm_epsilon = LATENT_EPSILON;
    /* transformers takes a null for false. */
    a->rope.halves = json_object_object_get_ex(keys->object, "rope_interleave", NULL) &&
                     !vkmoe_json_read_flag(keys, "rope_interleave", false);
}

static void read_grouped(vkmoe_json_keys *keys, const vkmoe_family *family, vkmoe_architecture *m) {
    const vkmoe_whole_defaults *defaults = family->whole_defaults;
    vkmoe_attention *a = &m->attention;
    a->kv_heads = read_optional(keys, "num_key_value_heads", defaults->kv_heads);
    if (!a->kv_heads) a->kv_heads = a->heads;
    a->key_size = read_optional(keys, "head_dim", defaults->head_size);
    if (!a->key_size && a->heads) a->key_size = m->hidden / a->heads;
    a->rope.size = a->value_size = a->key_size;
    a->norm_epsilon = m->norm_epsilon;
    if ((family->whole_traits & VKMOE_WHOLE_GLM) &&
        vkmoe_json_read_flag(keys, "use_qk_norm", false))
        a->head_norm = VKMOE_HEAD_NORM_EACH;
}

static void check_rope_keys(vkmoe_json_keys *keys, const vkmoe_family *family) {
    static const char *const known[] = {"rope_type",
                                        "type",
                                        "rope_theta",
                                        "partial_rotary_factor",
                                        "factor",
                                        "finetuned",
                                        "original_max_position_embeddings",
                                        "low_freq_factor",
                                        "high_freq_factor",
                                        "beta_fast",
                                        "beta_slow",
                                        "truncate",
                                        "attention_factor",
                                        "mscale",
                                        "mscale_all_dim"};
    json_object_iter member;
    json_object_object_foreachC(keys->object, member) {
        size_t i = 0;
        while (i < VKMOE_COUNT(known) && strcmp(member.key, known[i]) != 0) i++;
        if (i == VKMOE_COUNT(known) && member.val) refuse_key(keys, member.key, family);
    }
}

/* Here a 0 means the default too. */
static double read_turns(vkmoe_json_keys *keys, const char *key, double otherwise) {
    return vkmoe_json_read_real(keys, key, 0) != 0 ? read_scale(keys, key, 0) : otherwise;
}

static void read_yarn(vkmoe_json_keys *keys, vkmoe_rope *rope) {
    rope->fast = read_turns(keys, "beta_fast", 32);
    rope->slow = read_turns(keys, "beta_slow", 1);
    rope->unrounded = json_object_object_get_ex(keys->object, "truncate", NULL) &&
                      !vkmoe_json_read_flag(keys, "truncate", false);
    const double turned = vkmoe_json_read_real(keys, "mscale", 0),
                 all = vkmoe_json_read_real(keys, "mscale_all_dim", 0);
    const double magnitude = turned != 0 && all != 0 ? vkmoe_yarn_magnitude(rope->factor, turned) /
                                                           vkmoe_yarn_magnitude(rope->factor, all)
                                                     : vkmoe_yarn_magnitude(rope->factor, 1);
    rope->magnitude = read_scale(keys, "attention_factor", magnitude);
}

/* For a key with no default. */
static float require_scale(vkmoe_json_keys *keys, const char *key) {
    if (!vkmoe_json_member(keys->object, key))
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s is missing", key);
    return read_scale(keys, key, 1);
}

/* `original` is the original context where a key at the top of the config gives it. */
static void read_scaling(vkmoe_json_keys *keys, uint32_t original, vkmoe_architecture *m) {
    static const char *const types[] = {[VKMOE_ROPE_UNSCALED] = "default",
                                        [VKMOE_ROPE_LINEAR] = "linear",
                                        [VKMOE_ROPE_LLAMA3] = "llama3",
                                        [VKMOE_ROPE_YARN] = "yarn",
                                        NULL};
    vkmoe_attention *a = &m->attention;
    vkmoe_rope *rope = &a->rope;
    const char *type = vkmoe_json_member(keys->object, "rope_type") ? "rope_type" : "type";
    rope->scaling = vkmoe_json_read_choice(keys, type, types, VKMOE_ROPE_UNSCALED);
    if (rope->scaling == VKMOE_ROPE_UNSCALED) return;
    if (rope->scaling != VKMOE_ROPE_LINEAR)
        rope->original_context = original ? original
                                          : read_size(keys, "original_max_position_embeddings",
                                                      m->trained_context, UINT32_MAX);
    const bool is_yarn = rope->scaling == VKMOE_ROPE_YARN;
    rope->factor =
        is_yarn ? read_scale(keys, "factor", m->trained_context / fmax(rope->original_context, 1))
                : require_scale(keys, "factor");
    if (is_yarn) read_yarn(keys, rope);
    if (rope->scaling == VKMOE_ROPE_LLAMA3) {
        rope->fast = require_scale(keys, "high_freq_factor");
        rope->slow = require_scale(keys, "low_freq_factor");
    }
    if (!a->latent) return;
    const double all =
        vkmoe_yarn_magnitude(rope->factor, vkmoe_json_read_real(keys, "mscale_all_dim", 0));
    VKMOE_KEEP(keys, vkmoe_scale_convert("the scale that mscale_all_dim gives the scores",
                                         a->score_scale * all * all, &a->score_scale, keys->error));
}

/* Released configs have rope_scaling beside rope_theta. transformers 5 saves all in one object. */
static void read_rope(vkmoe_json_keys *keys, const vkmoe_family *family, vkmoe_architecture *m) {
    static const char PART[] = "partial_rotary_factor";
    const bool is_partial = family->whole_traits & VKMOE_WHOLE_GLM;
    const json_object *old = vkmoe_json_member(keys->object, "rope_scaling");
    const bool is_empty =
        json_object_is_type(old, json_type_object) && !json_object_object_length(old);
    const char *name = old && !is_empty ? "rope_scaling" : "rope_parameters";
    vkmoe_json_keys inner = {vkmoe_json_member(keys->object, name), keys->error, VKMOE_OK};
    if (inner.object && !json_object_is_type(inner.object, json_type_object))
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "%s is %.60s, but must be an object", name,
                        vkmoe_json_show(inner.object));
    vkmoe_rope *rope = &m->attention.rope;
    rope->base = vkmoe_json_read_real(keys, "rope_theta", family->whole_defaults->base);
    double part = vkmoe_json_read_real(keys, PART, is_partial ? 0.5 : 1);
    const uint32_t original = vkmoe_json_read_count(keys, "original_max_position_embeddings", 0);
    if (keys->status != VKMOE_OK) return;
    if (inner.object) {
        rope->base = vkmoe_json_read_real(&inner, "rope_theta", rope->base);
        part = vkmoe_json_read_real(&inner, PART, part);
        read_scaling(&inner, original, m);
        check_rope_keys(&inner, family);
        keys->status = vkmoe_file_blame(name, inner.status, keys->error);
    } else if (family->whole_traits & VKMOE_WHOLE_GPT_OSS) {
        *rope = (vkmoe_rope){rope->size,        true,
                             rope->base,        VKMOE_ROPE_YARN,
                             .factor = 32,      .original_context = 4096,
                             .fast = 32,        .slow = 1,
                             .unrounded = true, .magnitude = vkmoe_yarn_magnitude(32, 1)};
    }
    if (is_partial ? part > 0 && part <= 1 : part == 1) rope->size = (uint32_t)(rope->size * part);
    else
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED, "%s is %g, but must be %s in a %s model",
                        PART, part, is_partial ? "above 0 and at most 1" : "1", family->name);
}

static void read_windows(vkmoe_json_keys *keys, vkmoe_outline *outline) {
    static const char *const types[] = {"full_attention", "sliding_attention", NULL};
    const unsigned traits = outline->family->whole_traits;
    const uint32_t layers = outline->info.layers;
    const bool is_used =
        vkmoe_json_read_flag(keys, "use_sliding_window", !(traits & VKMOE_WHOLE_WINDOW_IF_KEY));
    const uint32_t window =
        is_used ? read_optional(keys, "sliding_window", outline->family->whole_defaults->window)
                : 0;
    const uint32_t step = traits & (VKMOE_WHOLE_QWEN2 | VKMOE_WHOLE_GPT_OSS) ? 2 : 1;
    const uint32_t end = traits & VKMOE_WHOLE_QWEN2
                             ? vkmoe_json_read_count(keys, "max_window_layers", QWEN2_WINDOW_LAYERS)
                             : layers;
    const json_object *list = vkmoe_json_member(keys->object, "layer_types");
    if (list && vkmoe_json_length(list) < layers)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "layer_types must list all %u layers", layers);
    for (uint32_t i = 0; keys->status == VKMOE_OK && i < layers; i++) {
        const bool slides = list ? vkmoe_json_choose(keys, json_object_array_get_idx(list, i),
                                                     "one of layer_types", types)
                                 : i % step == 0 && i < end;
        if (slides && list && !window)
            VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE,
                            "layer_types has sliding_attention, but sliding_window is not in use");
        outline->whole.blocks[i].window = slides ? window : 0;
    }
}

/* Attention and dense layers are stored as a shared expert is, and the ends as a router is. */
static void read_blocks(vkmoe_json_keys *keys, vkmoe_outline *outline) {
    const vkmoe_family *family = outline->family;
    const unsigned traits = family->whole_traits;
    vkmoe_whole_outline *whole = &outline->whole;
    vkmoe_architecture *m = &whole->architecture;
    const vkmoe_format format = outline->layers[0].shared.gate_format;
    m->embedding_format = m->head_format = outline->layers[0].router_format;
    vkmoe_formats_set(&whole->dense, format);
    whole->dense.biased = vkmoe_json_read_flag(keys, "mlp_bias", false);
    if (whole->dense.biased && !(family->traits & VKMOE_FAMILY_DENSE))
        refuse_key(keys, "mlp_bias", family);

    const bool biased =
        vkmoe_json_read_flag(keys, traits & VKMOE_WHOLE_QWEN2 ? "qkv_bias" : "attention_bias",
                             traits & (VKMOE_WHOLE_QWEN2 | VKMOE_WHOLE_GPT_OSS));
    const bool is_latent = traits & VKMOE_WHOLE_LATENT;
    vkmoe_block block = {
        .biased = {[VKMOE_PROJECTION_QUERY_DOWN] = biased && m->attention.query_rank,
                   [VKMOE_PROJECTION_QUERY] = biased && !is_latent,
                   [VKMOE_PROJECTION_KEY] = biased,
                   [VKMOE_PROJECTION_VALUE] = biased && !is_latent,
                   [VKMOE_PROJECTION_OUTPUT] =
                       biased && !(traits & (VKMOE_WHOLE_QWEN2 | VKMOE_WHOLE_GLM))}};
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        if (vkmoe_projection_get_shape(m, i).count)
            block.formats[i] =
                i == VKMOE_PROJECTION_KEY_UP ? vkmoe_latent_key_format(format) : format;
    for (uint32_t i = 0; i < m->layers; i++) {
        whole->blocks[i] = block;
        if (!outline->layers[i].experts)
            whole->dense.width = read_size(keys, "intermediate_size",
                                           family->whole_defaults->dense_width, VKMOE_MAX_SIZE);
    }
}

static void read_model(vkmoe_json_keys *keys, const vkmoe_family *family, vkmoe_architecture *m) {
    const vkmoe_whole_defaults *defaults = family->whole_defaults;
    vkmoe_attention *a = &m->attention;
    m->vocabulary = read_size(keys, "vocab_size", defaults->vocabulary, VKMOE_MAX_VOCABULARY);
    m->trained_context = vkmoe_json_read_count(keys, "max_position_embeddings", defaults->context);
    m->norm_epsilon = read_scale(keys, "rms_norm_eps", defaults->epsilon);
    m->tied = vkmoe_json_read_flag(keys, "tie_word_embeddings", false);
    a->heads = read_size(keys, "num_attention_heads", defaults->heads, VKMOE_MAX_HEADS);
    if (family->whole_traits & VKMOE_WHOLE_LATENT) read_latent(keys, defaults, a);
    else read_grouped(keys, family, m);
    a->score_scale = 1 / sqrtf((float)a->key_size);
    if (!(family->whole_traits & VKMOE_WHOLE_MULTIPLIERS)) return;
    a->score_scale = read_scale(keys, "attention_multiplier", 1);
    a->output_scale = read_scale(keys, "residual_multiplier", 1);
    m->embedding_scale = read_scale(keys, "embedding_multiplier", 1);
    m->logit_scale = 1 / read_scale(keys, "logits_scaling", 1);
}

void vkmoe_config_read_whole(json_object *config, vkmoe_outline *outline) {
    vkmoe_whole_outline *whole = &outline->whole;
    whole->status = vkmoe_outline_start_whole(outline, &whole->problem);
    if (whole->status != VKMOE_OK) return;
    vkmoe_json_keys keys = {config, &whole->problem, VKMOE_OK};
    check_keys(&keys, outline->family);
    read_model(&keys, outline->family, &whole->architecture);
    read_rope(&keys, outline->family, &whole->architecture);
    read_blocks(&keys, outline);
    read_windows(&keys, outline);
    whole->status = keys.status;
}
