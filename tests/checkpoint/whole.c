/* Whole models: what their keys mean, how their tensors are viewed, and what is refused. */
#include "checkpoint/fixture.h"

#include <math.h>
#include <stdarg.h>
#include <unistd.h>

#define GGUF MODEL "/a.gguf"
#define NO_EXPERTS "'num_experts': null, 'num_experts_per_tok': null"
#define HEADS "'num_attention_heads': 4, 'num_key_value_heads': 2"
#define YARN "'type': 'yarn', 'factor': 4, 'original_max_position_embeddings': 64"
#define FOUR_LAYERS HEADS ", 'num_hidden_layers': 4, 'sliding_window': 9"

static const vkmoe_architecture *architecture;
static const vkmoe_model_weights *model;

static vkmoe_status describe(const char *path) {
    ASSERT_OK(open_model(path, NULL));
    return vkmoe_checkpoint_describe_model(checkpoint, &architecture, &error);
}

static vkmoe_status get(const char *path) {
    ASSERT_OK(open_model(path, NULL));
    return vkmoe_checkpoint_get_model(checkpoint, &model, &error);
}

static char line[512];

VKMOE_PRINTF(1) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line), format, arguments);
    va_end(arguments);
}

/* Heads and their sizes, the rotation, the scores' scale over the usual, and then the rest. */
static const char *attention_of(const vkmoe_architecture *m) {
    static const char *const scalings[] = {"", " linear", " llama3", " yarn"};
    static const char *const norms[] = {"", ", norm each", ", norm all"};
    const vkmoe_attention *a = &m->attention;
    const vkmoe_rope *rope = &a->rope;
    *line = 0;
    say("%u/%u of %u/%u", a->heads, a->kv_heads, a->key_size, a->value_size);
    if (a->latent) say(" from %u/%u", a->query_rank, a->latent);
    say(", %u %s %g%s", rope->size, rope->halves ? "halves" : "pairs", rope->base,
        scalings[rope->scaling]);
    if (rope->scaling) say(" %g", rope->factor);
    if (rope->original_context)
        say(" past %u %g-%g", rope->original_context, rope->slow, rope->fast);
    say("%s", rope->unrounded ? " unrounded" : "");
    if (rope->magnitude != 1) say(" x%.3f", rope->magnitude);
    const double scale = a->score_scale * sqrt(a->key_size);
    if (fabs(scale - 1) > 1e-6) say(", scores x%.3f", scale);
    say("%s%s", norms[a->head_norm], a->sinks ? ", sinks" : "");
    if (m->blocks->biased[VKMOE_PROJECTION_KEY]) say(", biased ");
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        if (m->blocks->biased[i]) say("%c", "dqkv??o"[i]);
    for (uint32_t i = 0; m->layers == 4 && i < 4; i++)
        say("%s %u", i ? "" : ", windows", m->blocks[i].window);
    return line;
}

static const struct {
    const char *family, *keys, *attention;
} configs[] = {
    {"deepseek", HEADS ", 'rope_scaling': null", "4/2 of 16/16, 16 halves 10000"},
    {"deepseek_v2", "'q_lora_rank': null", "32/1 of 192/128 from 0/512, 64 pairs 10000"},
    {"deepseek_v2", "'rope_scaling': {" YARN ", 'mscale': 0.707, 'mscale_all_dim': 0.707}",
     "32/1 of 192/128 from 1536/512, 64 pairs 10000 yarn 4 past 64 1-32, scores x1.206"},
    {"deepseek_v3", "'n_group': 1, 'attention_bias': true, 'rope_interleave': false",
     "128/1 of 192/128 from 1536/512, 64 halves 10000, biased dko"},
    {"glm4_moe_lite", "'partial_rotary_factor': 1.0",
     "20/1 of 256/256 from 768/512, 64 pairs 10000"},
    {"glm4_moe", "'head_dim': 32, 'attention_bias': true, 'use_qk_norm': true",
     "96/8 of 32/32, 16 halves 10000, norm each, biased qkv"},
    {"glm4_moe", "'head_dim': 32, 'rope_parameters': {'partial_rotary_factor': 0.25}",
     "96/8 of 32/32, 8 halves 10000"},
    {"qwen2_moe", FOUR_LAYERS, "4/2 of 16/16, 16 halves 10000, biased qkv, windows 0 0 0 0"},
    {"qwen2_moe", FOUR_LAYERS ", 'use_sliding_window': true, 'max_window_layers': 2, 'qkv_bias': 0",
     "4/2 of 16/16, 16 halves 10000, windows 9 0 0 0"},
    {"qwen3_moe", FOUR_LAYERS ", 'use_sliding_window': true, 'max_window_layers': 2",
     "4/2 of 16/16, 16 halves 10000, norm each, windows 9 9 9 9"},
    {"qwen3_moe",
     HEADS ", 'rope_scaling': {'type': 'yarn', 'original_max_position_embeddings': 8192}",
     "4/2 of 16/16, 16 halves 10000 yarn 4 past 8192 1-32 x1.139, norm each"},
    {"mixtral", FOUR_LAYERS ", 'head_dim': null", "4/2 of 16/16, 16 halves 1e+06, windows 9 9 9 9"},
    {"mixtral",
     HEADS ", 'rope_theta': 5, 'rope_scaling': {}, 'rope_parameters': {" YARN
           ", 'rope_theta': 7, 'attention_factor': 2, 'beta_fast': 8, 'beta_slow': 0}",
     "4/2 of 16/16, 16 halves 7 yarn 4 past 64 1-8 x2.000"},
    {"olmoe", "'num_attention_heads': 4, 'clip_qkv': null",
     "4/4 of 16/16, 16 halves 10000, norm all"},
    {"granitemoe", HEADS, "4/2 of 16/16, 16 halves 10000, scores x4.000"},
    {"gpt_oss", "'num_hidden_layers': 4",
     "64/8 of 64/64, 64 halves 150000 yarn 32 past 4096 1-32 unrounded x1.347, sinks, biased qkvo, "
     "windows 128 0 128 0"},
    {"gpt_oss",
     FOUR_LAYERS ", 'rope_parameters': {'rope_type': 'default'}, 'layer_types': ['full_attention', "
                 "'sliding_attention', 'sliding_attention', 'full_attention']",
     "4/2 of 64/64, 64 halves 150000, sinks, biased qkvo, windows 0 9 9 0"},
    {"llama",
     NO_EXPERTS ", " HEADS ", 'rope_interleaved': false, 'rope_scaling': {'rope_type': 'llama3', "
                "'factor': 8, 'low_freq_factor': 1, 'high_freq_factor': 4}",
     "4/2 of 16/16, 16 halves 10000 llama3 8 past 2048 1-4"},
};

START_TEST(config_alone_gives_the_attention) {
    write_config(configs[_i].family, configs[_i].keys);
    ASSERT_OK(describe(MODEL));
    ck_assert_str_eq(attention_of(architecture), configs[_i].attention);
    ASSERT_REFUSED(get(MODEL), VKMOE_ERROR_FILE, "a config but no weights");
}

START_TEST(config_alone_gives_the_formats) {
    write_config("deepseek_v2", FP8_BLOCKS ", 'num_hidden_layers': 2, 'first_k_dense_replace': 1");
    ASSERT_OK(open_model(MODEL, &(vkmoe_checkpoint_params){.groups = 2, .groups_kept = 1}));
    ASSERT_OK(vkmoe_checkpoint_describe_model(checkpoint, &architecture, &error));
    const vkmoe_block *dense = architecture->blocks;
    ck_assert_int_eq(architecture->embedding_format, VKMOE_FORMAT_BF16);
    ck_assert_int_eq(dense->formats[VKMOE_PROJECTION_VALUE_UP], VKMOE_FORMAT_FP8);
    ck_assert_int_eq(dense->formats[VKMOE_PROJECTION_KEY_UP], VKMOE_FORMAT_F16);
    ck_assert_int_eq(dense->mlp.routed.down_format, VKMOE_FORMAT_FP8);
    ck_assert(dense->mlp.experts == 1 && dense->mlp.routed.width == WIDTH && !dense->mlp.groups);
    ck_assert(dense[1].mlp.experts == EXPERTS && dense[1].mlp.groups == 2);
}

START_TEST(granite_scales_only_the_models_copy_of_a_layer) {
    write_config("granitemoe", HEADS ", 'residual_multiplier': 0.25, 'logits_scaling': 8");
    ASSERT_OK(describe(MODEL));
    ASSERT_OK(vkmoe_checkpoint_describe_model(checkpoint, &architecture, &error));
    ck_assert(architecture->blocks->mlp.scale == 0.25F);
    ck_assert(architecture->attention.output_scale == 0.25F && architecture->logit_scale == 0.125F);
    ck_assert_str_eq(rules_of(0), "softmax norm");
}

#define UNSUPPORTED VKMOE_ERROR_UNSUPPORTED
#define DAMAGED VKMOE_ERROR_FILE

typedef struct refusal {
    const char *family, *keys;
    vkmoe_status status;
    const char *words;
} refusal;

static const refusal bad_configs[] = {
    {"deepseek_v32", "'n_group': 1", UNSUPPORTED, "config.json: deepseek_v32 has sparse attention"},
    {"deepseek_v4", "'a': 0", UNSUPPORTED, "sparse attention"},
    {"deepseek_v2", "'index_topk': 2048", UNSUPPORTED, "index_topk is 2048"},
    {"deepseek_v2", "'mlp_bias': true", UNSUPPORTED, "mlp_bias is true"},
    {"deepseek", "'num_attention_heads': null", DAMAGED, "num_attention_heads is missing"},
    {"olmoe", "'clip_qkv': 8.0", UNSUPPORTED, "clip_qkv is 8.0"},
    {"mixtral", "'attention_chunk_size': 8192", UNSUPPORTED, "attention_chunk_size"},
    {"mixtral", "'is_causal': false", UNSUPPORTED, "is_causal is false"},
    {"mixtral", "'layer_types': ['linear_attention']", UNSUPPORTED, "linear_attention"},
    {"mixtral", "'layer_types': []", DAMAGED, "must list all 1 layers"},
    {"mixtral", "'layer_types': ['sliding_attention']", DAMAGED, "sliding_window is not in use"},
    {"mixtral", "'rope_scaling': {'type': 'dynamic'}", UNSUPPORTED, "type is \"dynamic\""},
    {"mixtral", "'rope_scaling': {'type': 'linear'}", DAMAGED, "rope_scaling: factor is missing"},
    {"mixtral", "'rope_scaling': 2", DAMAGED, "must be an object"},
    {"mixtral", "'rope_parameters': {'mrope_section': [1]}", UNSUPPORTED, "mrope_section is [1]"},
    {"mixtral", "'rope_parameters': {'full_attention': {}}", UNSUPPORTED, "full_attention"},
    {"mixtral", "'rope_scaling': {" YARN ", 'attention_factor': 0}", DAMAGED, "must be positive"},
    {"mixtral", "'partial_rotary_factor': 0.5", UNSUPPORTED, "partial_rotary_factor is 0.5"},
    {"glm4_moe", "'partial_rotary_factor': NaN", UNSUPPORTED, "at most 1"},
    {"mixtral", "'head_dim': 20", UNSUPPORTED, "key_size is 20, but must be a multiple of 8"},
    {"mixtral", "'num_key_value_heads': 3", UNSUPPORTED, "must divide"},
    {"mixtral", "'num_attention_heads': 0", UNSUPPORTED, "num_attention_heads is 0"},
    {"mixtral", "'rms_norm_eps': 'small'", DAMAGED, "rms_norm_eps is \"small\""},
    {"qwen2_moe", "'residual_multiplier': 0.5", UNSUPPORTED, "residual_multiplier is 0.5"},
    {"granitemoe", "'residual_multiplier': 0", DAMAGED, "residual_multiplier is 0"},
    {"granitemoe", "'shared_intermediate_size': 8", UNSUPPORTED, "shared_intermediate_size"},
};

START_TEST(bad_config_leaves_the_layers_readable) {
    char keys[256];
    snprintf(keys, sizeof keys, HEADS ", %s", bad_configs[_i].keys);
    write_config(bad_configs[_i].family, keys);
    ASSERT_REFUSED(describe(MODEL), bad_configs[_i].status, bad_configs[_i].words);
    ck_assert_ptr_nonnull(strstr(error.message, MODEL));
    ck_assert_str_ne(rules_of(0), "dense");
}

static void write_latent(stored_type type, const char *keys) {
    char all[512];
    snprintf(all, sizeof all, LATENT_KEYS ", " FP8_BLOCKS "%s", keys);
    write_config("deepseek_v2", all);
    add_latent_model(type);
}

START_TEST(expansions_are_split_by_head) {
    const stored_type type = _i ? FP8 : BF16;
    write_latent(type, "");
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(describe(MODEL));
    ASSERT_OK(vkmoe_checkpoint_get_model(checkpoint, &model, &error));
    ck_assert_ptr_eq(architecture, &model->architecture);
    ASSERT_OK(vkmoe_checkpoint_get_model(checkpoint, &model, &error));
    const vkmoe_matrix *keys = model->blocks->projections[VKMOE_PROJECTION_KEY_UP],
                       *values = model->blocks->projections[VKMOE_PROJECTION_VALUE_UP];
    ck_assert_int_eq(keys->format, type == FP8 ? VKMOE_FORMAT_F16 : VKMOE_FORMAT_BF16);
    ck_assert_int_eq(values->format, type == FP8 ? VKMOE_FORMAT_FP8 : VKMOE_FORMAT_BF16);
    set_prefix("model.layers.0.self_attn.kv_b_proj.");
    for (uint32_t i = 0; i < 2 * 40 * 32; i++) {
        const uint32_t row = i / 32, column = i % 32, head = row / 40, within = row % 40;
        const float scale = type == FP8 ? stored_value("weight_scale_inv", row / 64) : 1;
        float found[32];
        if (within < 24) vkmoe_matrix_decode_row(&keys[head], column, found);
        else vkmoe_matrix_decode_row(&values[head], within - 24, found);
        ck_assert_float_eq(found[within < 24 ? within : column], stored_value("weight", i) * scale);
    }
}

START_TEST(dense_model_has_no_layers_to_run) {
    write_latent(F32, "");
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(get(MODEL));
    float router[HIDDEN];
    vkmoe_matrix_decode_row(&model->blocks->mlp.router, 0, router);
    for (uint32_t i = 0; i < HIDDEN; i++) ck_assert(router[i] == 0);
    ASSERT_REFUSED(load_model(MODEL), UNSUPPORTED, "this is a dense model");
}

/* One more tensor, or one in place of another. Without words, it changes nothing. */
static const struct {
    const char *name;
    stored_type type;
    uint32_t rows;
    vkmoe_status status;
    const char *words;
} changes[] = {
    {"model.layers.0.self_attn.o_proj.bias", F32, 1, UNSUPPORTED, "unknown tensor"},
    {"model.layers.0.self_attn.k_norm.weight", F32, 1, UNSUPPORTED, "unknown tensor"},
    {"model.layers.0.mlp.up_proj.bias", F32, 1, UNSUPPORTED, "unknown tensor"},
    {"model.norm.bias", F32, 1, UNSUPPORTED, "unknown tensor"},
    {"lm_head.bias", F32, 1, UNSUPPORTED, "unknown tensor"},
    {"lm_head.weight", F32, 6, DAMAGED, "must be [5, 64]"},
    {"model.layers.0.self_attn.q_proj.weight", F32, 63, DAMAGED, "must be [64, 64]"},
    {"model.layers.0.input_layernorm.weight", I32, 1, UNSUPPORTED, "F32, F16 or BF16"},
    {"model.layers.0.self_attn.rotary_emb.inv_freq", F32, 1, VKMOE_OK, NULL},
    {"model.layers.1.eh_proj.weight", F32, 1, VKMOE_OK, NULL},
    {"vision_tower.weight", F32, 1, VKMOE_OK, NULL},
};

START_TEST(tensor_is_read_or_refused) {
    write_latent(F32, "");
    ADD(changes[_i].name, changes[_i].type, changes[_i].rows, HIDDEN);
    write_safetensors(WEIGHTS, 0, 1);
    ck_assert_int_eq(describe(MODEL), changes[_i].status);
    ck_assert_int_eq(get(MODEL), changes[_i].status);
    if (!changes[_i].words) return;
    const char *const parts[] = {WEIGHTS, changes[_i].name, changes[_i].words};
    for (size_t i = 0; i < VKMOE_COUNT(parts); i++)
        ck_assert_msg(strstr(error.message, parts[i]), "%s", error.message);
}

START_TEST(missing_tensor_is_named) {
    write_latent(F32, ", 'attention_bias': true");
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_REFUSED(get(MODEL), DAMAGED,
                   MODEL ": tensor model.layers.0.self_attn.kv_a_proj_with_mqa.bias is missing");
    write_latent(F32, ", 'tie_word_embeddings': false");
    ASSERT_REFUSED(get(MODEL), DAMAGED, "tensor lm_head.weight is missing");
}

START_TEST(head_that_is_there_is_not_tied) {
    write_latent(F32, "");
    ADD("lm_head.weight", F16, VOCABULARY, HIDDEN);
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(get(MODEL));
    ck_assert(!model->architecture.tied && model->head.format == VKMOE_FORMAT_F16);
}

START_TEST(missing_shard_leaves_the_config) {
    write_latent(F32, "");
    write_shards(2);
    ASSERT_OK(describe(MODEL));
    ck_assert_int_eq(architecture->embedding_format, VKMOE_FORMAT_F32);
    ck_assert_int_eq(unlink(MODEL "/1.safetensors"), 0);
    ASSERT_OK(describe(MODEL));
    ck_assert_int_eq(architecture->embedding_format, VKMOE_FORMAT_BF16);
    ASSERT_REFUSED(get(MODEL), DAMAGED, "1.safetensors: this shard is missing");
}

START_TEST(file_that_changes_is_named) {
    write_latent(FP8, "");
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(describe(MODEL));
    ck_assert_int_eq(truncate(WEIGHTS, 8), 0);
    ASSERT_REFUSED(vkmoe_checkpoint_get_model(checkpoint, &model, &error), DAMAGED, WEIGHTS);
}

/* One layer of grouped attention, and a second, without tensors, that predicts a further token. */
static void write_grouped(const char *family, const char *more) {
    char all[512], keys[2048];
    snprintf(all, sizeof all,
             "%s block_count=2 nextn_predict_layers=1 embedding_length=64 expert_count=4 "
             "expert_used_count=2 expert_group_count=1 context_length=128 attention.head_count=4 "
             "attention.head_count_kv=2,2 attention.layer_norm_rms_epsilon=0.001",
             more);
    int length = snprintf(keys, sizeof keys, "general.architecture=%s", family);
    for (const char *key = strtok(all, " "); key; key = strtok(NULL, " "))
        length += snprintf(keys + length, sizeof keys - length, " %s.%s", family, key);
    set_prefix("");
    ADD("token_embd.weight", Q8_0, VOCABULARY, HIDDEN);
    ADD("output_norm.weight", F32, HIDDEN);
    set_prefix("blk.0.");
    ADD("attn_norm.weight", F32, HIDDEN);
    ADD("attn_q.weight", Q8_0, HIDDEN, HIDDEN);
    ADD("attn_k.weight", F16, 32, HIDDEN);
    ADD("attn_k.bias", F32, 32);
    ADD("attn_v.weight", F16, 32, HIDDEN);
    ADD("attn_output.weight", F16, HIDDEN, HIDDEN);
    ADD("ffn_norm.weight", F32, HIDDEN);
    ADD("ffn_gate_inp.weight", F32, EXPERTS, HIDDEN);
    ADD("ffn_gate_up_exps.weight", F16, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD("ffn_down_exps.weight", F16, EXPERTS, HIDDEN, WIDTH);
    write_gguf(GGUF, keys, 0, 1);
}

static const struct {
    const char *keys, *rope;
} ggufs[] = {
    {"attention.causal=1 attention.clamp_kqv=0.0", "10000"},
    {"rope.scale_linear=2.0 rope.freq_base=50.0", "50 linear 2"},
    {"rope.scaling.type=none rope.scaling.factor=2.0", "10000"},
    {"rope.scaling.type=yarn rope.scaling.factor=4.0 rope.scaling.attn_factor=2.0",
     "10000 yarn 4 past 128 1-32 x2.277"},
};

START_TEST(gguf_gives_the_attention) {
    char expected[128];
    snprintf(expected, sizeof expected, "4/2 of 16/16, 16 pairs %s, biased k", ggufs[_i].rope);
    write_grouped("llama", ggufs[_i].keys);
    ASSERT_OK(get(GGUF));
    const vkmoe_architecture *m = &model->architecture;
    ck_assert_str_eq(attention_of(m), expected);
    ck_assert(m->layers == 1 && m->tied && m->vocabulary == VOCABULARY);
    ck_assert_int_eq(m->blocks->formats[VKMOE_PROJECTION_QUERY], VKMOE_FORMAT_Q8_0);
}

static const refusal bad_ggufs[] = {
    {"deepseek32", "", UNSUPPORTED, "sparse attention"},
    {"deepseek2", "", DAMAGED, "deepseek2.attention.kv_lora_rank is missing"},
    {"deepseek2", "attention.kv_lora_rank=32 rope.scaling.factor=2.0", UNSUPPORTED, "only by YaRN"},
    {"olmoe", "attention.clamp_kqv=8.0", UNSUPPORTED, "key olmoe.attention.clamp_kqv"},
    {"olmoe", "", DAMAGED, "tensor blk.0.attn_q_norm.weight is missing"},
    {"llama", "attention.temperature_scale=0.1", UNSUPPORTED, "temperature_scale"},
    {"llama", "attention.causal=0", UNSUPPORTED, "attention.causal"},
    {"llama", "rope.dimension_sections=8,8", UNSUPPORTED, "dimension_sections"},
    {"llama", "rope.scaling.type=longrope", UNSUPPORTED, "\"longrope\""},
    {"llama", "residual_scale=0.5", UNSUPPORTED, "residual_scale"},
    {"llama", "attention.head_count=4,2", UNSUPPORTED, "head_count has"},
    {"llama", "nextn_predict_layers=2", DAMAGED, "must be below block_count"},
    {"llama", "attention.head_count=0", UNSUPPORTED, "heads is 0"},
    {"llama", "attention.head_count_kv=4", DAMAGED, "blk.0.attn_k.weight is F16 [32, 64]"},
    {"llama", "attention.layer_norm_rms_epsilon=0.0", DAMAGED, "epsilon is missing or 0"},
    {"granitemoe", "rope.scaling.finetuned=0", UNSUPPORTED, "finetuned"},
};

START_TEST(bad_gguf_leaves_the_layers_readable) {
    write_grouped(bad_ggufs[_i].family, bad_ggufs[_i].keys);
    ASSERT_REFUSED(get(GGUF), bad_ggufs[_i].status, bad_ggufs[_i].words);
    ck_assert_ptr_nonnull(strstr(error.message, GGUF));
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error));
}

START_TEST(null_arguments_are_refused) {
    write_config("mixtral", HEADS);
    ASSERT_OK(describe(MODEL));
    const vkmoe_status null = VKMOE_ERROR_ARGUMENT;
    ASSERT_REFUSED(vkmoe_checkpoint_describe_model(NULL, &architecture, &error), null, "NULL");
    ASSERT_REFUSED(vkmoe_checkpoint_describe_model(checkpoint, NULL, &error), null, "NULL");
    ASSERT_REFUSED(vkmoe_checkpoint_get_model(NULL, &model, &error), null, "NULL");
    ASSERT_REFUSED(vkmoe_checkpoint_get_model(checkpoint, NULL, &error), null, "NULL");
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("whole", &tests);
    tcase_add_loop_test(tests, config_alone_gives_the_attention, 0, VKMOE_COUNT(configs));
    tcase_add_test(tests, config_alone_gives_the_formats);
    tcase_add_test(tests, granite_scales_only_the_models_copy_of_a_layer);
    tcase_add_loop_test(tests, bad_config_leaves_the_layers_readable, 0, VKMOE_COUNT(bad_configs));
    tcase_add_loop_test(tests, expansions_are_split_by_head, 0, 2);
    tcase_add_test(tests, dense_model_has_no_layers_to_run);
    tcase_add_loop_test(tests, tensor_is_read_or_refused, 0, VKMOE_COUNT(changes));
    tcase_add_test(tests, missing_tensor_is_named);
    tcase_add_test(tests, head_that_is_there_is_not_tied);
    tcase_add_test(tests, missing_shard_leaves_the_config);
    tcase_add_test(tests, file_that_changes_is_named);
    tcase_add_loop_test(tests, gguf_gives_the_attention, 0, VKMOE_COUNT(ggufs));
    tcase_add_loop_test(tests, bad_gguf_leaves_the_layers_readable, 0, VKMOE_COUNT(bad_ggufs));
    tcase_add_test(tests, null_arguments_are_refused);
    return suite;
}
