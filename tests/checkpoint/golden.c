/* The golden cases, loaded and run by the CPU reference, against what transformers returned. */
#include "checkpoint/fixture.h"
#include "checkpoint/store.h"
#include "util/json.h"

#include <math.h>
#include <vkmoe/reference.h>
#include <vkmoe/tokens.h>

static const char *const cases[] = {
    "deepseek-v3-negative-bias",
    "deepseek-v4-fp4-hash",
    "qwen2-moe",
    "gguf-gpt-oss",
    "gguf-v2-q4_0",
    "gguf-v2-q5_k",
    "gguf-v3-q2_k-q3_k",
};

static void load_case(const char *name) {
    char path[1024];
    json_object *settings;
    snprintf(path, sizeof path, "%s/%s/case.json", CASES, name);
    ASSERT_OK(vkmoe_json_load(path, &settings, &error));
    vkmoe_json_keys keys = {settings, &error, VKMOE_OK};
    const char *model = vkmoe_json_read_text(&keys, "model");
    const uint32_t layer = vkmoe_json_read_count(&keys, "layer", 0);
    ASSERT_OK(keys.status);
    snprintf(path, sizeof path, "%s/%s/%s", CASES, name, model);
    json_object_put(settings);
    ASSERT_OK(open_model(path, NULL));
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, layer, &weights, &error));
}

static const void *row_of(const vkmoe_tensor_file *file, const char *name, size_t token) {
    const vkmoe_tensor *tensor = vkmoe_tensor_file_find(file, name);
    ck_assert(tensor && token < tensor->shape.sizes[0]);
    return tensor->data + token * tensor->shape.sizes[1] * 4;
}

static void check_token(const vkmoe_tensor_file *golden, const vkmoe_batch *batch, size_t token) {
    const uint32_t hidden = weights->description.hidden, top_k = weights->description.top_k;
    const float *output = row_of(golden, "output", token);
    double distance = 0, norm = 0;
    for (uint32_t i = 0; i < hidden; i++) {
        distance += pow(batch->output[token * hidden + i] - output[i], 2);
        norm += pow(output[i], 2);
    }
    ck_assert_double_lt(sqrt(distance / norm), 1e-5);

    const int32_t *ids = row_of(golden, "expert_ids", token);
    const float *expert_weights = row_of(golden, "expert_weights", token);
    for (uint32_t i = 0; i < top_k; i++) {
        uint32_t slot = 0;
        while (slot < top_k && batch->expert_ids[token * top_k + slot] != ids[i]) slot++;
        ck_assert_uint_lt(slot, top_k);
        ck_assert_float_eq_tol(batch->expert_weights[token * top_k + slot], expert_weights[i],
                               1e-4F * expert_weights[i]);
    }
}

START_TEST(case_matches_transformers) {
    char path[1024];
    load_case(cases[_i]);
    snprintf(path, sizeof path, "%s/%s/case.safetensors", CASES, cases[_i]);
    vkmoe_batch batch = {0};
    ASSERT_OK(vkmoe_tokens_read(path, &weights->description, &batch, &error));
    ck_assert_uint_gt(batch.tokens, 0);
    batch.output = calloc(batch.tokens, weights->description.hidden * sizeof(float));
    batch.expert_ids = calloc(batch.tokens, weights->description.top_k * sizeof(int32_t));
    batch.expert_weights = calloc(batch.tokens, weights->description.top_k * sizeof(float));
    ASSERT_OK(vkmoe_reference_run(weights, &batch, &error));

    vkmoe_tensor_file golden = {.path = path};
    ASSERT_OK(vkmoe_store_open_file(&golden, NULL, &error));
    for (size_t token = 0; token < batch.tokens; token++) check_token(&golden, &batch, token);
    vkmoe_tensor_file_close(&golden);
    free(batch.output);
    free(batch.expert_ids);
    free(batch.expert_weights);
    vkmoe_tokens_free(&batch);
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("golden", &tests);
    tcase_add_loop_test(tests, case_matches_transformers, 0, VKMOE_COUNT(cases));
    return suite;
}
