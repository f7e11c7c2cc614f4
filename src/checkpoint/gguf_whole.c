/* The keys mean what they do to llama.cpp. */
#include "checkpoint/gguf_whole.h"

#include <math.h>
#include <string.h>

/* A name that ends in a dot stands for all keys that start so, and the first match counts. */
static const vkmoe_key_rule key_rules[] = {
    {"attention.head_count", VKMOE_WHOLE_EITHER, 0},
    {"attention.head_count_kv", VKMOE_WHOLE_EITHER, 0},
    {"attention.key_length", VKMOE_WHOLE_EITHER, 0},
    {"attention.value_length", VKMOE_WHOLE_EITHER, 0},
    {"attention.layer_norm_rms_epsilon", VKMOE_WHOLE_EITHER, 0},
    {"attention.layer_norm_epsilon", VKMOE_WHOLE_EITHER, 0}, /* of a norm that no family has */
    {"attention.key_length_mla", VKMOE_WHOLE_LATENT, 0},
    {"attention.value_length_mla", VKMOE_WHOLE_LATENT, 0},
    {"attention.q_lora_rank", VKMOE_WHOLE_LATENT, 0},
    {"attention.kv_lora_rank", VKMOE_WHOLE_LATENT, 0},
    {"attention.sliding_window", VKMOE_WHOLE_GPT_OSS, 0},
    {"attention.sliding_window_pattern", VKMOE_WHOLE_GPT_OSS, 0},
    {"attention.scale", VKMOE_WHOLE_MULTIPLIERS, 0},
    {"attention.causal", 0, 1},
    {"attention.", 0, 0},
    {"rope.dimension_count", VKMOE_WHOLE_EITHER, 0},
    {"rope.freq_base", VKMOE_WHOLE_EITHER, 0},
    {"rope.scale_linear", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.type", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.factor", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.original_context_length", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.finetuned", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.yarn_beta_fast", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.yarn_beta_slow", VKMOE_WHOLE_EITHER, 0},
    {"rope.scaling.yarn_log_multiplier", VKMOE_WHOLE_LATENT, 0},
    {"rope.scaling.yarn_ext_factor", 0, 1},
    {"rope.scaling.attn_factor", VKMOE_WHOLE_GROUPED, 1},
    {"rope.", 0, 0},
    {"embedding_scale", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"residual_scale", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"logit_scale", VKMOE_WHOLE_MULTIPLIERS, 1},
    {"attn_logit_softcapping", 0, 0},
    {"final_logit_softcapping", 0, 0},
    {"full_attention_interval", 0, 1},
    {"num_loops", 0, 1},
    {"use_parallel_residual", 0, 0},
    {"hyper_connection.", 0, 0},
    {"ssm.", 0, 0},
};

static const vkmoe_key_rule *find_rule(const vkmoe_gguf_keys *keys, vkmoe_bytes name) {
    const size_t scope = strlen(keys->scope);
    if (name.size <= scope || !vkmoe_bytes_start_with(name, keys->scope) || name.data[scope] != '.')
        return NULL;
    name = (vkmoe_bytes){name.data + scope + 1, name.size - scope - 1};
    for (const vkmoe_key_rule *rule = key_rules; rule < key_rules + VKMOE_COUNT(key_rules);
         rule++) {
        const size_t length = strlen(rule->name);
        if (vkmoe_bytes_start_with(name, rule->name) &&
            (name.size == length || rule->name[length - 1] == '.'))
            return rule;
    }
    return NULL;
}

static void refuse_key(vkmoe_gguf_keys *keys, const vkmoe_gguf_key *key) {
    VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                    "key %.*s has a value that vkmoe does not support in a whole %s model",
                    (int)(key->name.size < 200 ? key->name.size : 200),
                    (const char *)key->name.data, keys->scope);
}

static void check_keys(vkmoe_gguf_keys *keys, unsigned traits) {
    for (const vkmoe_gguf_key *key = keys->items; key < keys->items + keys->count; key++) {
        const vkmoe_key_rule *rule = find_rule(keys, key->name);
        if (!rule || (traits & rule->traits)) continue;
        /* What is not one number is not neutral. */
        vkmoe_gguf_keys quiet = {.status = VKMOE_OK};
        if (vkmoe_gguf_read_real(&quiet, key, 0, 1, NAN) != rule->neutral) refuse_key(keys, key);
    }
}

/* Here a 0 means the default too. */
static float read_scale(vkmoe_gguf_keys *keys, const char *name, double otherwise) {
    const double value = vkmoe_gguf_read_real(keys, vkmoe_gguf_find(keys, name), 0, 1, 0);
    float scale = (float)otherwise;
    if (value != 0) VKMOE_KEEP(keys, vkmoe_scale_convert(name, value, &scale, keys->error));
    return scale;
}

/* A file may give each layer a count of its own. */
static uint32_t read_heads(vkmoe_gguf_keys *keys, const char *name, uint32_t layers) {
    const vkmoe_gguf_key *key = vkmoe_gguf_find(keys, name);
    if (!key || key->count == 1) return vkmoe_gguf_require(keys, name);
    const double first = vkmoe_gguf_read_real(keys, key, 0, layers, 0);
    bool usable = first >= 1 && first <= VKMOE_MAX_HEADS && first == floor(first);
    for (uint32_t i = 1; i < layers; i++)
        usable &= vkmoe_gguf_read_real(keys, key, i, layers, 0) == first;
    if (!usable) refuse_key(keys, key);
    return usable ? (uint32_t)first : 0;
}

static void read_attention(vkmoe_gguf_keys *keys, unsigned traits, vkmoe_architecture *m) {
    static const char KV_HEADS[] = "attention.head_count_kv";
    vkmoe_attention *a = &m->attention;
    a->heads = read_heads(keys, "attention.head_count", m->layers);
    a->kv_heads =
        vkmoe_gguf_find(keys, KV_HEADS) ? read_heads(keys, KV_HEADS, m->layers) : a->heads;
    const uint32_t usual = a->heads ? m->hidden / a->heads : 0;
    a->key_size = vkmoe_gguf_read_count(keys, "attention.key_length", usual);
    a->value_size = vkmoe_gguf_read_count(keys, "attention.value_length", usual);
    a->rope.size = vkmoe_gguf_read_count(keys, "rope.dimension_count", a->key_size);
    a->norm_epsilon = m->norm_epsilon;
    if (traits & VKMOE_WHOLE_LATENT) {
        a->kv_heads = 1;
        a->latent = vkmoe_gguf_require(keys, "attention.kv_lora_rank");
        a->query_rank = vkmoe_gguf_read_count(keys, "attention.q_lora_rank", 0);
        /* Where a file has these, the other two lengths are those of the cache. */
        a->key_size = vkmoe_gguf_read_count(keys, "attention.key_length_mla", a->key_size);
        a->value_size = vkmoe_gguf_read_count(keys, "attention.value_length_mla", a->value_size);
    }
    a->score_scale = read_scale(keys, "attention.scale", 1 / sqrt(a->key_size));
}

/* DeepSeek moves YaRN's magnitude from the values that turn to the whole score. A file that scales
 * its positions in any other way has scores on which llama.cpp and transformers differ. */
static void read_latent_yarn(vkmoe_gguf_keys *keys, vkmoe_attention *a) {
    const double weight = 10 * read_scale(keys, "rope.scaling.yarn_log_multiplier", 0);
    if (a->rope.scaling != VKMOE_ROPE_YARN || weight == 0)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                        "%s.rope.scaling.factor is %g, but vkmoe scales latent attention only by "
                        "YaRN with a yarn_log_multiplier",
                        keys->scope, a->rope.factor);
    const double magnitude = vkmoe_yarn_magnitude(a->rope.factor, weight);
    a->rope.magnitude = 1;
    VKMOE_KEEP(keys, vkmoe_scale_convert("the scale that yarn_log_multiplier gives the scores",
                                         a->score_scale * magnitude * magnitude, &a->score_scale,
                                         keys->error));
}

static void read_rope(vkmoe_gguf_keys *keys, vkmoe_architecture *m) {
    vkmoe_rope *rope = &m->attention.rope;
    rope->base = read_scale(keys, "rope.freq_base", 1e4);
    rope->magnitude = read_scale(keys, "rope.scaling.attn_factor", 1);
    char type[32] = "linear";
    vkmoe_gguf_read_text(keys, "rope.scaling.type", type, sizeof type);
    if (strcmp(type, "none") == 0) return;
    const bool is_yarn = strcmp(type, "yarn") == 0;
    if (!is_yarn && strcmp(type, "linear") != 0)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                        "%s.rope.scaling.type is \"%s\"; vkmoe supports none, linear, yarn",
                        keys->scope, type);
    const double factor =
        read_scale(keys, "rope.scaling.factor", read_scale(keys, "rope.scale_linear", 1));
    if (factor == 1) return;
    rope->factor = factor;
    rope->scaling = is_yarn ? VKMOE_ROPE_YARN : VKMOE_ROPE_LINEAR;
    if (is_yarn) {
        rope->original_context =
            vkmoe_gguf_read_count(keys, "rope.scaling.original_context_length", 0);
        if (!rope->original_context) rope->original_context = m->trained_context;
        rope->fast = read_scale(keys, "rope.scaling.yarn_beta_fast", 32);
        rope->slow = read_scale(keys, "rope.scaling.yarn_beta_slow", 1);
        rope->magnitude *= vkmoe_yarn_magnitude(factor, 1);
    }
    if (m->attention.latent) read_latent_yarn(keys, &m->attention);
}

/* The last layer of each period has no window. With a period of 0, all have one. */
static void read_windows(vkmoe_gguf_keys *keys, vkmoe_whole_outline *whole) {
    const uint32_t window = vkmoe_gguf_require(keys, "attention.sliding_window");
    const uint32_t period = vkmoe_gguf_read_count(keys, "attention.sliding_window_pattern", 2);
    for (uint32_t i = 0; i < whole->architecture.layers; i++)
        whole->blocks[i].window = !period || (i + 1) % period ? window : 0;
}

static void read_multipliers(vkmoe_gguf_keys *keys, vkmoe_architecture *m) {
    /* In Granite, this key turns the rotation on and off. */
    static const char TURNS[] = "rope.scaling.finetuned";
    if (!vkmoe_gguf_read_count(keys, TURNS, 1)) refuse_key(keys, vkmoe_gguf_find(keys, TURNS));
    m->attention.output_scale = read_scale(keys, "residual_scale", 1);
    m->embedding_scale = read_scale(keys, "embedding_scale", 1);
    m->logit_scale = 1 / read_scale(keys, "logit_scale", 1);
}

static void read_model(vkmoe_gguf_keys *keys, unsigned traits, vkmoe_whole_outline *whole) {
    static const char EPSILON[] = "attention.layer_norm_rms_epsilon";
    vkmoe_architecture *m = &whole->architecture;
    m->trained_context = vkmoe_gguf_read_count(keys, "context_length", 0);
    m->norm_epsilon = read_scale(keys, EPSILON, 0);
    if (m->norm_epsilon == 0)
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE, "key %s.%s is missing or 0", keys->scope, EPSILON);
    m->tied = true; /* unless there is a head */
    read_attention(keys, traits, m);
    read_rope(keys, m);
    const uint32_t drafts = vkmoe_gguf_read_count(keys, "nextn_predict_layers", 0);
    if (drafts < m->layers) m->layers -= drafts;
    else
        VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_FILE,
                        "%s.nextn_predict_layers is %u, but must be below block_count, %u",
                        keys->scope, drafts, m->layers);
    if (traits & VKMOE_WHOLE_GPT_OSS) read_windows(keys, whole);
    if (traits & VKMOE_WHOLE_MULTIPLIERS) read_multipliers(keys, m);
}

void vkmoe_gguf_read_whole(vkmoe_gguf_keys keys, vkmoe_outline *outline) {
    keys.error = &outline->whole.problem;
    keys.status = vkmoe_outline_start_whole(outline, keys.error);
    check_keys(&keys, outline->family->whole_traits);
    read_model(&keys, outline->family->whole_traits, &outline->whole);
    outline->whole.status = keys.status;
}
