/* Layers described from config.json alone. */
#include "checkpoint/fixture.h"

#define GROUPS "'n_group': 2, 'topk_group': 1"

static const struct {
    const char *family, *keys, *rules;
} families[] = {
    {"deepseek", "'n_shared_experts': 2", "softmax shared 192"},
    {"deepseek", "'norm_topk_prob': true", "softmax norm"},
    {"deepseek_v2", GROUPS ", 'topk_method': 'greedy'", "softmax"},
    {"deepseek_v2", GROUPS ", 'topk_method': 'group_limited_greedy', 'routed_scaling_factor': 16",
     "softmax 2/1 best 1 x16"},
    {"deepseek_v2", "'norm_topk_prob': true", "softmax"},
    {"deepseek_v3", GROUPS ", 'routed_scaling_factor': 2.5", "sigmoid bias 2/1 best 2 norm x2.5"},
    {"deepseek_v3", "'n_group': 2, 'topk_group': 2, 'norm_topk_prob': false", "sigmoid bias x2.5"},
    {"deepseek_v3", "'n_group': 1, 'norm_topk_prob': null, 'n_shared_experts': null",
     "sigmoid bias x2.5"},
    {"deepseek_v32", "'n_group': 2.0, 'topk_group': 1e0, 'x': [0, Infinity, NaN]",
     "sigmoid bias 2/1 best 2 norm x2.5"},
    {"kimi_k2", "'n_group': 1, 'scoring_func': 'softmax'", "softmax bias norm x2.5"},
    {"glm4_moe", "'n_shared_experts': 1", "sigmoid bias norm shared 96"},
    {"glm4_moe_lite", "'n_shared_experts': 1", "sigmoid bias norm x1.8 shared 96"},
    {"glm4_moe", "'text_config': {'norm_topk_prob': null}", "sigmoid bias"},
    {"deepseek_v4", "'n_shared_experts': 1, 'swiglu_limit': 3",
     "softplus bias norm x1.5 shared 96 clamp 3"},
    {"deepseek_v4", "'num_hash_layers': null", "softplus hash 5 norm x1.5 clamp 10"},
    {"deepseek_v4", "'mlp_layer_types': ['hash_moe'], 'swiglu_limit': 0",
     "softplus hash 5 norm x1.5"},
    {"deepseek_v41", "'text_config': {'model_type': 'deepseek_v41_text', 'swiglu_limit': Infinity}",
     "softplus bias norm x1.5"},
    {"qwen2_moe", "'shared_expert_intermediate_size': 40", "softmax gated 40"},
    {"qwen3_moe", "'norm_topk_prob': true, 'routed_scaling_factor': 3", "softmax norm"},
    {"qwen2_moe", "'norm_topk_prob': null", "softmax gated 5632"},
    {"olmoe", "'moe_intermediate_size': null", "softmax"},
    {"mixtral", "'num_experts': null, 'num_local_experts': 4", "softmax norm"},
    {"granitemoe", "'activation_function': 'silu'", "softmax norm"},
    {"gpt_oss", "", "softmax norm clamp 7 gpt-oss"},
};

START_TEST(family_gives_its_rules) {
    write_config(families[_i].family, families[_i].keys);
    ASSERT_OK(open_model(MODEL, NULL));
    ck_assert(!vkmoe_checkpoint_get_info(checkpoint)->has_weights);
    ck_assert_str_eq(rules_of(0), families[_i].rules);
}

/* What transformers 5.17 builds from a config with these keys alone. */
static const struct {
    const char *family, *keys, *sizes, *rules;
} defaults[] = {
    {"deepseek_v2", ", 'num_experts_per_tok': 6", "32 layers, 0 lead, 4096 x 1407, 6 of 64",
     "softmax shared 2814"},
    {"deepseek_v3", "", "61 layers, 3 lead, 7168 x 2048, 8 of 256",
     "sigmoid bias 8/4 best 2 norm x2.5 shared 2048"},
    {"deepseek_v32", ", 'mlp_layer_types': null", "61 layers, 3 lead, 7168 x 2048, 8 of 256",
     "sigmoid bias 8/4 best 2 norm x2.5 shared 2048"},
    {"kimi_k2", ", 'num_local_experts': 32", "61 layers, 3 lead, 7168 x 2048, 8 of 32",
     "sigmoid bias 8/4 best 2 norm x2.5 shared 2048"},
    {"glm4_moe_lite", "", "47 layers, 1 lead, 2048 x 1536, 4 of 64",
     "sigmoid bias norm x1.8 shared 1536"},
    {"deepseek_v4", "", "43 layers, 3 lead, 4096 x 2048, 6 of 256",
     "softplus bias norm x1.5 shared 2048 clamp 10"},
    {"deepseek_v4", ", 'intermediate_size': 64", "43 layers, 3 lead, 4096 x 64, 6 of 256",
     "softplus bias norm x1.5 shared 64 clamp 10"},
    {"glm4_moe", "", "46 layers, 1 lead, 4096 x 1408, 8 of 128", "sigmoid bias norm shared 1408"},
    {"qwen2_moe", "", "24 layers, 0 lead, 2048 x 1408, 4 of 60", "softmax gated 5632"},
    {"qwen3_moe", "", "24 layers, 0 lead, 2048 x 768, 8 of 128", "softmax"},
    {"olmoe", "", "16 layers, 0 lead, 2048 x 2048, 8 of 64", "softmax"},
    {"mixtral", "", "32 layers, 0 lead, 4096 x 14336, 2 of 8", "softmax norm"},
    {"granitemoe", "", "32 layers, 0 lead, 4096 x 11008, 2 of 8", "softmax norm"},
    {"gpt_oss", "", "36 layers, 0 lead, 2880 x 2880, 4 of 128", "softmax norm clamp 7 gpt-oss"},
};

START_TEST(absent_keys_mean_what_they_do_in_transformers) {
    write_json(CONFIG, "{'model_type': '%s'%s}", defaults[_i].family, defaults[_i].keys);
    ASSERT_OK(open_model(MODEL, NULL));
    uint32_t lead = 0; /* dense or hashed */
    while (strstr(rules_of(lead), "dense") || strstr(rules_of(lead), "hash"))
        ck_assert_uint_lt(++lead, 10);
    vkmoe_description layer;
    ASSERT_OK(vkmoe_checkpoint_describe(checkpoint, lead, &layer, &error));
    char sizes[96];
    snprintf(sizes, sizeof sizes, "%u layers, %u lead, %u x %u, %u of %u",
             vkmoe_checkpoint_get_info(checkpoint)->layers, lead, layer.hidden, layer.routed.width,
             layer.top_k, layer.experts);
    ck_assert_str_eq(sizes, defaults[_i].sizes);
    ck_assert_str_eq(rules_of(lead), defaults[_i].rules);
}

static const struct {
    const char *keys, *layers;
} patterns[] = {
    {"'first_k_dense_replace': 3", "...MM"},
    {"'moe_layer_freq': 2", "M.M.M"},
    {"'decoder_sparse_step': 2", ".M.M."},
    {"'mlp_only_layers': [1, 4, 99]", "M.MM."},
    {"'mlp_layer_types': ['dense', 'sparse', 'moe', 'dense', 'sparse']", ".MM.M"},
};

START_TEST(dense_layers_are_found) {
    write_json(CONFIG, "{'model_type': 'qwen3_moe', " SHAPE ", 'num_hidden_layers': 5, %s}",
               patterns[_i].keys);
    ASSERT_OK(open_model(MODEL, NULL));
    for (uint32_t layer = 0; layer < 6; layer++) {
        ck_assert(vkmoe_checkpoint_is_moe(checkpoint, layer) ==
                  (patterns[_i].layers[layer] == 'M'));
        if (patterns[_i].layers[layer] == 'M') continue;
        ASSERT_REFUSED(vkmoe_checkpoint_get_weights(checkpoint, layer, &weights, &error),
                       VKMOE_ERROR_ARGUMENT, layer < 5 ? "is dense" : "layers 0 to 4");
    }
}

static const struct {
    const char *family, *keys;
    vkmoe_format routed, shared;
} formats[] = {
    {"deepseek_v3", "'torch_dtype': 'float32'", VKMOE_FORMAT_F32, VKMOE_FORMAT_F32},
    {"deepseek_v3", "'dtype': 'float16'", VKMOE_FORMAT_F16, VKMOE_FORMAT_F16},
    {"deepseek_v3", "'quantization_config': null", VKMOE_FORMAT_BF16, VKMOE_FORMAT_BF16},
    {"deepseek_v4", FP8_BLOCKS, VKMOE_FORMAT_FP8, VKMOE_FORMAT_FP8},
    {"deepseek_v4", FP8_BLOCKS ", 'expert_dtype': 'fp4'", VKMOE_FORMAT_FP4, VKMOE_FORMAT_FP8},
    {"deepseek_v41",
     "'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [32, 32], "
     "'expert_dtype': 'fp4'}",
     VKMOE_FORMAT_FP4, VKMOE_FORMAT_FP8},
    {"gpt_oss", "'quantization_config': {'quant_method': 'mxfp4'}", VKMOE_FORMAT_FP4, 0},
};

START_TEST(formats_are_implied) {
    write_json(CONFIG,
               "{'model_type': '%s', 'text_config': {" SHAPE
               ", 'n_shared_experts': 1, 'n_group': 1}, %s}",
               formats[_i].family, formats[_i].keys);
    vkmoe_description layer;
    ASSERT_OK(open_model(MODEL, NULL));
    ASSERT_OK(vkmoe_checkpoint_describe(checkpoint, 0, &layer, &error));
    ck_assert(layer.hidden == HIDDEN && layer.routed.width == WIDTH);
    ck_assert(layer.experts == EXPERTS && layer.top_k == TOP_K);
    ck_assert_int_eq(layer.routed.down_format, formats[_i].routed);
    ck_assert_int_eq(layer.shared.up_format, formats[_i].shared);
}

static const struct {
    const char *keys;
    vkmoe_status status;
    const char *words;
} refusals[] = {
    {"'model_type': 'llama4'", VKMOE_ERROR_UNSUPPORTED, "\"llama4\" is not a supported family"},
    {"'model_type': null", VKMOE_ERROR_FILE, "model_type is missing"},
    {"'model_type': 'qwen3', 'num_experts': null, 'num_experts_per_tok': 0",
     VKMOE_ERROR_UNSUPPORTED, "dense model"},
    {"'model_type': 'llama'", VKMOE_ERROR_UNSUPPORTED, "\"llama\" with experts is not a supported"},
    {"'quantization_config': {'quant_method': 'gptq'}", VKMOE_ERROR_UNSUPPORTED, "gptq"},
    {"'text_config': {'quantization_config': {'quant_method': 'awq'}}", VKMOE_ERROR_UNSUPPORTED,
     "awq"},
    {"'quantization_config': {'quant_method': 'fp8', 'moe_quant_algo': 'NVFP4'}",
     VKMOE_ERROR_UNSUPPORTED, "NVFP4"},
    {"'quantization_config': {'quant_method': 'fp8'}", VKMOE_ERROR_UNSUPPORTED,
     "weight_block_size is null"},
    {"'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [0, 128]}",
     VKMOE_ERROR_UNSUPPORTED, "multiple of 8"},
    {"'quantization_config': {'quant_method': 'compressed-tensors', 'format': 'nvfp4-pack'}",
     VKMOE_ERROR_UNSUPPORTED, "nvfp4"},
    {"'quantization': {'bits': 4}", VKMOE_ERROR_UNSUPPORTED, "MLX"},
    {"'hidden_act': 'gelu'", VKMOE_ERROR_UNSUPPORTED,
     "hidden_act is \"gelu\"; vkmoe supports silu"},
    {"'topk_method': 'random'", VKMOE_ERROR_UNSUPPORTED, "noaux_tc"},
    {"'hidden_size': null", VKMOE_ERROR_FILE, "config.json: hidden_size is null"},
    {"'n_group': null", VKMOE_ERROR_FILE, "n_group is null"},
    {"'routed_scaling_factor': null", VKMOE_ERROR_FILE, "remove the key to mean 2.5"},
    {"'model_type': 'deepseek', 'hidden_size': null", VKMOE_ERROR_FILE, "hidden_size is missing"},
    {"'model_type': 'deepseek_v2', 'topk_method': 'group_limited_greedy'", VKMOE_ERROR_FILE,
     "n_group is missing"},
    {"'hidden_size': 64.5", VKMOE_ERROR_FILE, "hidden_size is 64.5, but must be a whole"},
    {"'hidden_size': '64'", VKMOE_ERROR_FILE, "whole number"},
    {"'hidden_size': -64", VKMOE_ERROR_FILE, "whole number"},
    {"'hidden_size': 4294967360", VKMOE_ERROR_FILE, "whole number"},
    {"'num_hidden_layers': 4000000000", VKMOE_ERROR_UNSUPPORTED, "1 to 10000"},
    {"'num_experts_per_tok': 5", VKMOE_ERROR_UNSUPPORTED, "num_experts_per_tok is 5"},
    {"'n_routed_experts': 8", VKMOE_ERROR_FILE, "another key counts 8"},
    {"'n_shared_experts': 44739243", VKMOE_ERROR_UNSUPPORTED, "n_shared_experts"},
    {"'n_group': 2", VKMOE_ERROR_UNSUPPORTED, "topk_group is 4"},
    {"'norm_topk_prob': 'false'", VKMOE_ERROR_FILE, "true or false"},
    {"'routed_scaling_factor': 0", VKMOE_ERROR_FILE, "positive and finite"},
    {"'moe_layer_freq': 0", VKMOE_ERROR_FILE, "moe_layer_freq is 0"},
    {"'mlp_layer_types': []", VKMOE_ERROR_FILE, "all 1 layers"},
    {"'mlp_layer_types': ['hash_moe']", VKMOE_ERROR_UNSUPPORTED, "hash_moe"},
    {"'mlp_only_layers': 0", VKMOE_ERROR_FILE, "list of layer numbers"},
    {"'a':\n\n]", VKMOE_ERROR_FILE, "at line 3"},
    {"'a': {", VKMOE_ERROR_FILE, "truncated"},
    {"'a': 1} {", VKMOE_ERROR_FILE, "more follows"},
};

START_TEST(bad_config_is_refused) {
    write_config("deepseek_v3", refusals[_i].keys);
    ASSERT_REFUSED(open_model(MODEL, NULL), refusals[_i].status, refusals[_i].words);
    ck_assert_ptr_null(checkpoint);
}

static const struct {
    const char *name, *keys, *words;
} side_files[] = {
    {"hf_quant_config.json", "'quantization': {'quant_algo': 'NVFP4'}", "quant_algo is \"NVFP4\""},
    {"hf_quant_config.json",
     "'quant_algo': 'MIXED_PRECISION', 'quantized_layers': {'a': {'quant_algo': 'NVFP4'}}",
     "NVFP4"},
    {"quantize_config.json", "'bits': 4, 'desc_act': false", "GPTQ"},
    {"quant_config.json", "'w_bit': 4", "AWQ"},
};

START_TEST(quantisation_in_a_side_file_is_named) {
    char path[64];
    snprintf(path, sizeof path, MODEL "/%s", side_files[_i].name);
    write_config("qwen3_moe", "");
    write_json(path, "{'quantization': {'quant_algo': null, 'kv_cache_quant_algo': 'FP8'}}");
    ASSERT_OK(open_model(MODEL, NULL));
    write_json(path, "{%s}", side_files[_i].keys);
    ASSERT_REFUSED(open_model(CONFIG, NULL), VKMOE_ERROR_UNSUPPORTED, side_files[_i].words);
    ck_assert_ptr_nonnull(strstr(error.message, path));
}

START_TEST(windows_text_is_read) {
    write_json(CONFIG, "\xef\xbb\xbf{\r\n'model_type': 'mixtral',\r\n" SHAPE "\r\n}\r\n");
    ASSERT_OK(open_model(CONFIG, NULL));
    ck_assert_str_eq(rules_of(0), "softmax norm");
}

START_TEST(json_that_would_fill_memory_is_refused) {
    static char text[600000];
    memset(text, '{', sizeof text);
    write_bytes(CONFIG, text, sizeof text);
    ASSERT_REFUSED(open_model(MODEL, NULL), VKMOE_ERROR_FILE, "limits are 500000");
}

START_TEST(params_override_groups) {
    vkmoe_description layer;
    write_config("deepseek_v3", GROUPS);
    ASSERT_OK(open_model(MODEL, &(vkmoe_checkpoint_params){.groups = 1, .groups_kept = 1}));
    ck_assert_str_eq(rules_of(0), "sigmoid bias norm x2.5");
    ASSERT_REFUSED(open_model(MODEL, &(vkmoe_checkpoint_params){.groups = 2, .groups_kept = 3}),
                   VKMOE_ERROR_ARGUMENT, "groups_kept is 3");
    ASSERT_OK(open_model(MODEL, &(vkmoe_checkpoint_params){.groups = 3, .groups_kept = 1}));
    ASSERT_REFUSED(vkmoe_checkpoint_describe(checkpoint, 0, &layer, &error), VKMOE_ERROR_ARGUMENT,
                   "must divide");
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("config", &tests);
    tcase_add_loop_test(tests, family_gives_its_rules, 0, VKMOE_COUNT(families));
    tcase_add_loop_test(tests, dense_layers_are_found, 0, VKMOE_COUNT(patterns));
    tcase_add_loop_test(tests, formats_are_implied, 0, VKMOE_COUNT(formats));
    tcase_add_loop_test(tests, bad_config_is_refused, 0, VKMOE_COUNT(refusals));
    tcase_add_loop_test(tests, absent_keys_mean_what_they_do_in_transformers, 0,
                        VKMOE_COUNT(defaults));
    tcase_add_loop_test(tests, quantisation_in_a_side_file_is_named, 0, VKMOE_COUNT(side_files));
    tcase_add_test(tests, windows_text_is_read);
    tcase_add_test(tests, json_that_would_fill_memory_is_refused);
    tcase_add_test(tests, params_override_groups);
    return suite;
}
