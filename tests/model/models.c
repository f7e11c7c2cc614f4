#include "models.h"

enum { HIDDEN = 64, VOCABULARY = 101, WINDOW = 11 };

test_model model_with(vkmoe_attention attention, uint32_t layers, vkmoe_format format) {
    attention.norm_epsilon = 1e-2F;
    attention.score_scale = 0.9F / sqrtf((float)attention.key_size);
    attention.output_scale = 0.8F;
    test_model model = {.architecture = {.hidden = HIDDEN,
                                         .vocabulary = VOCABULARY,
                                         .layers = layers,
                                         .norm_epsilon = 1e-3F,
                                         .attention = attention,
                                         .embedding_format = format,
                                         .head_format = format,
                                         .embedding_scale = 1.25F,
                                         .logit_scale = 0.75F}};
    const vkmoe_format f16 = VKMOE_FORMAT_F16;
    const vkmoe_expert_description expert = {HIDDEN, f16, f16, f16, 0, false};
    const vkmoe_description dense = {.hidden = HIDDEN, .experts = 1, .top_k = 1, .routed = expert};
    vkmoe_description sparse = dense;
    sparse.experts = 8, sparse.top_k = 2, sparse.shared = expert, sparse.normalize = true;
    for (uint32_t layer = 0; layer < layers; layer++) {
        vkmoe_block *block = &model.blocks[layer];
        *block = (vkmoe_block){.mlp = layer ? sparse : dense, .window = layer % 2 ? WINDOW : 0};
        for (int i = 0; i < VKMOE_PROJECTION_COUNT; i++) block->formats[i] = format;
    }
    return model;
}

static test_model with_biases(test_model model) {
    for (uint32_t layer = 0; layer < model.architecture.layers; layer++)
        for (int i = 0; i < VKMOE_PROJECTION_COUNT; i++)
            model.blocks[layer].biased[i] =
                i != VKMOE_PROJECTION_KEY_UP && i != VKMOE_PROJECTION_VALUE_UP;
    return model;
}

test_model grouped_model(void) {
    const vkmoe_attention attention = {.heads = 4,
                                       .kv_heads = 2,
                                       .key_size = 32,
                                       .value_size = 16,
                                       .head_norm = VKMOE_HEAD_NORM_EACH,
                                       .sinks = true,
                                       .rope = {.size = 16, .halves = true, .base = 100}};
    return with_biases(model_with(attention, 2, VKMOE_FORMAT_F16));
}

test_model latent_model(void) {
    const vkmoe_attention attention = {.heads = 3,
                                       .kv_heads = 1,
                                       .key_size = 48,
                                       .value_size = 16,
                                       .latent = 64,
                                       .query_rank = 32,
                                       .rope = {.size = 16,
                                                .base = 100,
                                                .scaling = VKMOE_ROPE_YARN,
                                                .factor = 4,
                                                .original_context = 32,
                                                .fast = 4,
                                                .slow = 1,
                                                .magnitude = 1.1}};
    return with_biases(model_with(attention, 2, VKMOE_FORMAT_F16));
}

const vkmoe_architecture *architecture_of(test_model *model) {
    model->architecture.blocks = model->blocks;
    return &model->architecture;
}

vkmoe_model_weights *generate_model(test_model model) {
    vkmoe_error error;
    vkmoe_model_weights *weights;
    ASSERT_OK(vkmoe_model_weights_generate(architecture_of(&model), 1, &weights, &error));
    ASSERT_OK(vkmoe_model_weights_validate(weights, &error));
    return weights;
}

void random_ids(uint64_t seed, uint32_t vocabulary, int32_t *ids, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        ids[i] = (int32_t)((seed >> 33) % vocabulary);
    }
}

float *reference_logits(const vkmoe_model_weights *weights, const int32_t *ids, uint32_t count) {
    vkmoe_error error;
    float *logits = calloc((size_t)count * weights->architecture.vocabulary, sizeof *logits);
    ASSERT_OK(vkmoe_reference_run_model(weights, ids, count, logits, &error));
    return logits;
}

double row_error(const float *found, const float *expected, uint32_t columns) {
    double distance = 0, size = 0;
    for (uint32_t i = 0; i < columns; i++) {
        distance += pow((double)found[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return sqrt(distance / size);
}

void expect_close_logits(const float *found, const float *expected, uint32_t rows,
                         uint32_t columns) {
    uint32_t close = 0, near = 0, worst_row = 0;
    double worst = 0;
    for (uint32_t row = 0; row < rows; row++) {
        const size_t at = (size_t)row * columns;
        const double error = row_error(found + at, expected + at, columns);
        ck_assert_msg(isfinite(error), "row %u of %u is not finite", row, rows);
        close += error <= 5e-3, near += error <= 2e-2;
        if (error > worst) worst = error, worst_row = row;
    }
    ck_assert_msg(rows && 2 * close >= rows && 10 * near >= 9 * rows,
                  "of %u rows, %u are within 5e-3 and %u within 2e-2; row %u is off by %g", rows,
                  close, near, worst_row, worst);
}
