/* What a key means where config.json lacks it: the defaults of transformers 5.17. */
#include "checkpoint/config.h"

#include <string.h>

enum {
    LAYERS,
    HIDDEN,
    WIDTH,
    EXPERTS,
    TOP_K,
    SHARED,
    DENSE,
    GROUPS,
    KEPT,
    SCALE,
    NORM,
    HASHED,
    VOCABULARY,
    CLAMP,
    COLUMNS
};

/* NO: the family has no such key, or no default for it. */
#define NO (-1)

/* transformers runs Kimi-K2 as V3. It has no V4.1, which takes V4's rules but has no hash layers,
 * and no DeepSeekMoE, whose own code leaves everything off. */
static const struct row {
    const char *families[3];
    double values[COLUMNS];
} rows[] = {
    /* clang-format off */
    /* In the order of the enum. Qwen2's SHARED is a width, and the others' a count. */
    {{"deepseek_v2"}, {32, 4096,  1407,  64, NO,    2,  0, NO, NO,   1, NO, NO,     NO, NO}},
    {{"deepseek_v3", "deepseek_v32", "kimi_k2"},
                      {61, 7168,  2048, 256,  8,    1,  3,  8,  4, 2.5,  1, NO,     NO, NO}},
    {{"deepseek_v4"}, {43, 4096,  2048, 256,  6,    1, NO, NO, NO, 1.5, NO,  3, 129280, 10}},
    {{"deepseek_v41", "deepseek_v41_text"},
                      {NO,   NO,    NO,  NO, NO,    1, NO, NO, NO, 1.5, NO, NO,     NO, 10}},
    {{"glm4_moe"},    {46, 4096,  1408, 128,  8,    1,  1,  1,  1,   1,  1, NO,     NO, NO}},
    {{"qwen2_moe"},   {24, 2048,  1408,  60,  4, 5632, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    {{"qwen3_moe"},   {24, 2048,   768, 128,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    {{"olmoe"},       {16, 2048,  2048,  64,  8,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    {{"mixtral"},     {32, 4096, 14336,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    {{"granitemoe"},  {32, 4096, 11008,   8,  2,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    {{"gpt_oss"},     {36, 2880,  2880, 128,  4,   NO, NO, NO, NO,  NO, NO, NO,     NO, NO}},
    /* clang-format on */
};

static const struct row *find_row(const vkmoe_family *family) {
    for (const struct row *row = rows; row < rows + VKMOE_COUNT(rows); row++)
        for (size_t i = 0; i < VKMOE_COUNT(row->families) && row->families[i]; i++)
            if (strcmp(row->families[i], family->name) == 0) return row;
    return NULL;
}

const char *vkmoe_config_experts_key(const json_object *config, const vkmoe_family *family) {
    for (size_t i = 0; i < VKMOE_COUNT(vkmoe_expert_count_keys); i++)
        if (vkmoe_json_member(config, vkmoe_expert_count_keys[i]))
            return vkmoe_expert_count_keys[i];
    if (family->traits & VKMOE_FAMILY_ROUTING_KEYS) return "n_routed_experts";
    return family->norm == VKMOE_NORM_ALWAYS ? "num_local_experts" : "num_experts";
}

static vkmoe_status complete(json_object *config, const char *key, int column, double value,
                             vkmoe_error *error) {
    if (value == NO || vkmoe_json_member(config, key)) return VKMOE_OK;
    if (column != HASHED && json_object_object_get_ex(config, key, NULL)) {
        /* Python takes None for false, and DeepSeek's code for no shared expert. */
        if (column == NORM || column == SHARED) return VKMOE_OK;
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s is null, with which transformers does not run the model either; give "
                          "its value, or remove the key to mean %g",
                          key, value);
    }
    json_object *number = json_object_new_double(value);
    if (number && !json_object_object_add(config, key, number)) return VKMOE_OK;
    json_object_put(number);
    return VKMOE_FAIL_MEMORY(error);
}

vkmoe_status vkmoe_config_complete(json_object *config, const vkmoe_family *family,
                                   vkmoe_error *error) {
    const struct row *row = find_row(family);
    const char *const keys[COLUMNS] = {
        [LAYERS] = "num_hidden_layers",
        [HIDDEN] = "hidden_size",
        [WIDTH] = vkmoe_config_width_key(family->traits),
        [EXPERTS] = vkmoe_config_experts_key(config, family),
        [TOP_K] = "num_experts_per_tok",
        [SHARED] = family->traits & VKMOE_FAMILY_SHARED_GATE ? "shared_expert_intermediate_size"
                                                             : "n_shared_experts",
        [DENSE] = "first_k_dense_replace",
        [GROUPS] = "n_group",
        [KEPT] = "topk_group",
        [SCALE] = "routed_scaling_factor",
        [NORM] = "norm_topk_prob",
        [HASHED] = "num_hash_layers",
        [VOCABULARY] = "vocab_size",
        [CLAMP] = "swiglu_limit",
    };
    for (int column = 0; row && column < COLUMNS; column++) {
        double value = row->values[column];
        /* V4 has no dense layers, so this is another name for an expert's width. */
        if (column == WIDTH && (family->traits & VKMOE_FAMILY_HASH))
            VKMOE_TRY(vkmoe_json_read_real(config, "intermediate_size", &value, error));
        VKMOE_TRY(complete(config, keys[column], column, value, error));
    }
    return VKMOE_OK;
}
