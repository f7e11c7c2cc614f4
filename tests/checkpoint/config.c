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
    {"deepseek_v3", "'n_group': 2, 'topk_group': 2, 'norm_topk_prob': false", "sigmoid bias"},
    {"deepseek_v3", "'n_group': null, 'topk_group': null, 'n_shared_experts': null",
     "sigmoid bias norm"},
    {"deepseek_v32", "'n_group': 2.0, 'topk_group': 1e0, 'x': [0, Infinity, NaN]",
     "sigmoid bias 2/1 best 2 norm"},
    {"kimi_k2", "'n_group': 1, 'topk_group': 1, 'scoring_func': 'softmax'", "softmax bias norm"},
    {"glm4_moe", "'n_shared_experts': 1", "sigmoid bias norm shared 96"},
    {"deepseek_v4", "'n_shared_experts': 1, 'swiglu_limit': 3",
     "softplus bias norm shared 96 clamp 3"},
    {"deepseek_v4", "'num_hash_layers': 1", "softplus hash 5 norm clamp 10"},
    {"deepseek_v4", "'mlp_layer_types': ['hash_moe'], 'swiglu_limit': 0", "softplus hash 5 norm"},
    {"deepseek_v41", "'text_config': {'model_type': 'deepseek_v41_text', 'swiglu_limit': Infinity}",
     "softplus bias norm"},
    {"qwen2_moe", "'shared_expert_intermediate_size': 40", "softmax gated 40"},
    {"qwen3_moe", "'norm_topk_prob': true, 'routed_scaling_factor': 3", "softmax norm"},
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
               "{'model_type': '%s', 'text_config': {'n_shared_experts': 1, " SHAPE "}, %s}",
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
    {"'model_type': 'llama', 'num_experts': null, 'num_experts_per_tok': 0",
     VKMOE_ERROR_UNSUPPORTED, "dense model"},
    {"'first_k_dense_replace': 1", VKMOE_ERROR_UNSUPPORTED, "dense model"},
    {"'quantization_config': {'quant_method': 'gptq'}", VKMOE_ERROR_UNSUPPORTED, "gptq"},
    {"'text_config': {'quantization_config': {'quant_method': 'awq'}}", VKMOE_ERROR_UNSUPPORTED,
     "awq"},
    {"'quantization_config': {'quant_method': 'fp8', 'moe_quant_algo': 'NVFP4'}",
     VKMOE_ERROR_UNSUPPORTED, "NVFP4"},
    {"'quantization_config': {'quant_method': 'fp8'}", VKMOE_ERROR_UNSUPPORTED,
     "weight_block_size is null"},
    {"'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [0, 128]}",
     VKMOE_ERROR_UNSUPPORTED, "multiple of 8"},
    {"'quantization': {'bits': 4}", VKMOE_ERROR_UNSUPPORTED, "MLX"},
    {"'hidden_act': 'gelu'", VKMOE_ERROR_UNSUPPORTED,
     "hidden_act is \"gelu\"; vkmoe supports silu"},
    {"'topk_method': 'random'", VKMOE_ERROR_UNSUPPORTED, "noaux_tc"},
    {"'hidden_size': null", VKMOE_ERROR_FILE, "config.json: hidden_size is missing"},
    {"'hidden_size': 64.5", VKMOE_ERROR_FILE, "hidden_size is 64.5, but must be a whole"},
    {"'hidden_size': '64'", VKMOE_ERROR_FILE, "whole number"},
    {"'hidden_size': -64", VKMOE_ERROR_FILE, "whole number"},
    {"'hidden_size': 4294967360", VKMOE_ERROR_FILE, "whole number"},
    {"'num_hidden_layers': 4000000000", VKMOE_ERROR_UNSUPPORTED, "1 to 10000"},
    {"'num_experts_per_tok': 5", VKMOE_ERROR_UNSUPPORTED, "num_experts_per_tok is 5"},
    {"'n_routed_experts': 8", VKMOE_ERROR_FILE, "another key counts 8"},
    {"'n_shared_experts': 44739243", VKMOE_ERROR_UNSUPPORTED, "n_shared_experts"},
    {"'n_group': 2", VKMOE_ERROR_FILE, "topk_group is missing"},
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
    ck_assert_str_eq(rules_of(0), "sigmoid bias norm");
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
    tcase_add_test(tests, windows_text_is_read);
    tcase_add_test(tests, json_that_would_fill_memory_is_refused);
    tcase_add_test(tests, params_override_groups);
    return suite;
}
