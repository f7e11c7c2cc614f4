/* What follows from an architecture, and that each refusal of a whole model says what is wrong. */
#include "model/architecture.h"
#include "layers.h"
#include "models.h"

#define BAD_MODEL(change, words)                                                                   \
    REFUSES(test_model, t, vkmoe_architecture_validate(architecture_of(&t), &error), change, words)
#define BAD_ENDS(change, words) BAD_MODEL(t.architecture.change, words)
#define BAD_ATTENTION(change, words) BAD_ENDS(attention.change, "attention: " words)
#define BAD_BLOCK(change, words) BAD_MODEL(t.blocks[1].change, "layer 1: " words)
#define BAD_WEIGHTS(change, words) REFUSES(model_views, v, validate_views(&v), change, words)
#define BAD_SAMPLING(change, words)                                                                \
    REFUSES(vkmoe_sampling, s, vkmoe_sampling_validate(&s, &error), change, words)

static vkmoe_error error;

/* DeepSeek-V3's and Qwen3-30B's, with the shapes of the tensors in their GGUF files. */
START_TEST(projections_have_the_shapes_of_real_models) {
    static const vkmoe_architecture MODELS[] = {
        {.hidden = 7168, .attention = {128, 1, 192, 128, 512, 1536, .rope.size = 64}},
        {.hidden = 2048, .attention = {32, 4, 128, 128, .rope.size = 128}}};
    static const vkmoe_projection_shape SHAPES[][VKMOE_PROJECTION_COUNT + 1] = {
        {{1, 1536, 7168},
         {1, 24576, 1536},
         {1, 576, 7168},
         {0},
         {128, 512, 128},
         {128, 128, 512},
         {1, 7168, 16384}},
        {{0}, {1, 4096, 2048}, {1, 512, 2048}, {1, 512, 2048}, {0}, {0}, {1, 2048, 4096}}};
    for (int i = 0; i <= VKMOE_PROJECTION_COUNT; i++) {
        const vkmoe_projection_shape shape =
            vkmoe_projection_get_shape(&MODELS[_i], (vkmoe_projection)i);
        ck_assert_mem_eq(&shape, &SHAPES[_i][i], sizeof shape);
    }
    ck_assert_uint_eq(vkmoe_cached_columns(&MODELS[_i].attention), _i ? 256 : 576);
}
END_TEST

START_TEST(the_ends) {
    const test_model valid = grouped_model();
    ASSERT_REFUSED(vkmoe_architecture_validate(NULL, &error), VKMOE_ERROR_ARGUMENT, "NULL");
    ASSERT_REFUSED(vkmoe_architecture_validate(&valid.architecture, &error), VKMOE_ERROR_ARGUMENT,
                   "blocks is NULL");
    BAD_ENDS(hidden = 60, "hidden is 60, but must be a multiple of 8 from 8 to 131072");
    BAD_ENDS(vocabulary = 0, "vocabulary is 0, but must be from 1 to 2097152");
    BAD_ENDS(layers = 1025, "layers is 1025, but must be from 1 to 1024");
    BAD_ENDS(norm_epsilon = 0, "norm_epsilon is 0, but must be finite and above 0");
    BAD_ENDS(embedding_scale = -1, "embedding_scale is -1");
    BAD_ENDS(logit_scale = INFINITY, "logit_scale is inf");
    BAD_ENDS(embedding_format = VKMOE_FORMAT_Q4_K,
             "multiple of 256, since embedding_format is q4_k");
    BAD_ENDS(head_format = VKMOE_FORMAT_COUNT, "head_format is");
    test_model tied = valid;
    tied.architecture.tied = true, tied.architecture.head_format = VKMOE_FORMAT_COUNT;
    ASSERT_OK(vkmoe_architecture_validate(architecture_of(&tied), &error));
    tied.architecture.next = &(vkmoe_extension){VKMOE_EXTENSION_SWITCHES, NULL};
    ASSERT_REFUSED(vkmoe_architecture_validate(&tied.architecture, &error), VKMOE_ERROR_UNSUPPORTED,
                   "the architecture");
}
END_TEST

START_TEST(grouped_attention) {
    const test_model valid = grouped_model();
    BAD_ATTENTION(heads = 0, "heads is 0, but must be from 1 to 1024");
    BAD_ATTENTION(kv_heads = 0, "kv_heads is 0, but must be from 1 to 4");
    BAD_ATTENTION(kv_heads = 3, "kv_heads is 3, but must divide the 4 heads");
    BAD_ATTENTION(key_size = 36, "key_size is 36, but must be a multiple of 8");
    BAD_ATTENTION(value_size = 1032,
                  "value_size is 1032, but must be a multiple of 8 from 8 to 1024");
    BAD_ATTENTION(query_rank = 32, "query_rank is 32");
    BAD_ATTENTION(head_norm = (vkmoe_head_norm)3, "head_norm is 3");
    BAD_ATTENTION(norm_epsilon = 0, "norm_epsilon is 0");
    BAD_ATTENTION(score_scale = NAN, "score_scale is");
    BAD_ATTENTION(output_scale = -2, "output_scale is -2");
    BAD_ATTENTION(rope.size = 40, "rope.size is 40, but must be a multiple of 8 from 8 to 32");
    BAD_ATTENTION(rope.base = 1, "rope.base is 1, but must be finite and above 1");
    BAD_ATTENTION(rope.scaling = VKMOE_ROPE_LINEAR, "rope.factor is 0");
}
END_TEST

START_TEST(latent_attention) {
    const test_model valid = latent_model();
    BAD_ATTENTION(kv_heads = 3, "kv_heads is 3, but must be from 1 to 1");
    BAD_ATTENTION(latent = 1016, "latent is 1016, but must be a multiple of 8 from 0 to 1008");
    BAD_ATTENTION(head_norm = VKMOE_HEAD_NORM_EACH, "head_norm is 1");
    BAD_ATTENTION(rope.size = 48, "rope.size is 48, but must be a multiple of 8 from 8 to 40");
    BAD_ATTENTION(rope.scaling = (vkmoe_rope_scaling)4, "rope.scaling is 4");
    BAD_ATTENTION(rope.magnitude = -1, "rope.magnitude is -1");
    BAD_ATTENTION(rope.original_context = 0, "rope.original_context is 0");
    BAD_ATTENTION(rope.slow = 0, "rope.slow is 0");
    BAD_ATTENTION(rope.fast = 0.5,
                  "rope.fast is 0.5, but must be finite and at least rope.slow, 1");
}
END_TEST

START_TEST(blocks) {
    const test_model valid = latent_model();
    BAD_BLOCK(mlp.top_k = 9, "top_k is 9");
    BAD_BLOCK(mlp.hidden = 32, "mlp.hidden is 32, but must be from 64 to 64");
    BAD_BLOCK(mlp.hash_rows = 5, "mlp.hash_rows is 5, but a whole model takes no hash routing");
    BAD_BLOCK(biased[VKMOE_PROJECTION_KEY_UP] = true, "the key_up projection: it is biased");
    BAD_BLOCK(formats[VKMOE_PROJECTION_OUTPUT] = VKMOE_FORMAT_Q8_0,
              "the output projection: a row is 48, but must be a multiple of 32");
    BAD_MODEL((t.architecture.attention.heads = 1024, t.architecture.attention.key_size = 256),
              "the query projection: it is 1 x 262144 x 32");
}
END_TEST

typedef struct model_views {
    vkmoe_model_weights ends;
    vkmoe_block_weights blocks[2];
    vkmoe_matrix key_up[3]; /* of layer 1, in latent attention */
} model_views;

static model_views views_of(const vkmoe_model_weights *weights) {
    model_views views = {.ends = *weights, .blocks = {weights->blocks[0], weights->blocks[1]}};
    const vkmoe_matrix *key_up = weights->blocks[1].projections[VKMOE_PROJECTION_KEY_UP];
    if (key_up) memcpy(views.key_up, key_up, sizeof views.key_up);
    return views;
}

static vkmoe_status validate_views(model_views *views) {
    views->ends.blocks = views->blocks;
    views->blocks[1].projections[VKMOE_PROJECTION_KEY_UP] = views->key_up;
    return vkmoe_model_weights_validate(&views->ends, &error);
}

START_TEST(views) {
    vkmoe_model_weights *weights = generate_model(grouped_model());
    model_views valid = views_of(weights);
    BAD_WEIGHTS(v.ends.embedding.rows = 100,
                "embedding is 100 x 64, but the description needs 101");
    BAD_WEIGHTS(v.ends.head.data = NULL, "head.data is NULL");
    BAD_WEIGHTS(v.ends.final_norm.format = VKMOE_FORMAT_Q8_0, "final_norm.format is q8_0");
    BAD_WEIGHTS(v.ends.rope_divisors = v.ends.final_norm, "rope_divisors is 1 x 64");
    BAD_WEIGHTS(v.blocks[0].attention_norm.columns = 8, "layer 0: attention_norm is 1 x 8");
    BAD_WEIGHTS(v.blocks[1].mlp_norm.data = NULL, "layer 1: mlp_norm.data is NULL");
    BAD_WEIGHTS(v.blocks[1].key_norm.columns = 64,
                "key_norm is 1 x 64, but the description needs 1 x 32");
    BAD_WEIGHTS(v.ends.architecture.attention.head_norm = VKMOE_HEAD_NORM_ALL,
                "query_norm is 1 x 32, but the description needs 1 x 128");
    BAD_WEIGHTS(v.blocks[1].sinks.data = NULL, "layer 1: sinks.data is NULL");
    BAD_WEIGHTS(v.blocks[1].projections[VKMOE_PROJECTION_VALUE] = NULL,
                "layer 1: the value projection: it is NULL");
    BAD_WEIGHTS(v.blocks[1].biases[VKMOE_PROJECTION_KEY].data = NULL,
                "layer 1: the key projection: bias.data is NULL");
    BAD_WEIGHTS(v.blocks[1].mlp = v.blocks[0].mlp,
                "layer 1: mlp is not of the block's description");
    BAD_WEIGHTS(v.blocks[1].mlp.router.data = NULL, "layer 1: router.data is NULL");
    vkmoe_model_weights_destroy(weights);

    weights = generate_model(latent_model());
    valid = views_of(weights);
    BAD_WEIGHTS(v.key_up[2].rows = 32, "layer 1: the key_up projection: matrix is 32 x 32");
    BAD_WEIGHTS(v.blocks[0].query_norm.data = NULL, "layer 0: query_norm.data is NULL");
    weights->blocks = NULL;
    ASSERT_REFUSED(vkmoe_model_weights_validate(weights, &error), VKMOE_ERROR_ARGUMENT,
                   "blocks is NULL");
    vkmoe_model_weights_destroy(weights);
}
END_TEST

#define DIFFERS(change)                                                                            \
    do {                                                                                           \
        test_model t = valid;                                                                      \
        t.change;                                                                                  \
        ck_assert(!vkmoe_architectures_equal(architecture_of(&t), &valid.architecture));           \
    } while (0)

START_TEST(equality_reaches_every_part) {
    test_model valid = latent_model(), same = valid;
    ck_assert(vkmoe_architectures_equal(architecture_of(&valid), architecture_of(&same)));
    DIFFERS(architecture.layers = 1);
    DIFFERS(architecture.logit_scale = 2);
    DIFFERS(architecture.attention.sinks = true);
    DIFFERS(architecture.attention.rope.unrounded = true);
    DIFFERS(blocks[1].window = 3);
    DIFFERS(blocks[1].biased[VKMOE_PROJECTION_OUTPUT] = false);
    DIFFERS(blocks[1].mlp.top_k = 1);
}
END_TEST

START_TEST(sampling_and_ids) {
    const vkmoe_sampling valid = {1.1F, 8, 0.7F, 40, 1, 1, 5};
    ASSERT_OK(vkmoe_sampling_validate(&valid, &error));
    BAD_SAMPLING(s.repetition_penalty = -1, "repetition_penalty is -1");
    BAD_SAMPLING(s.temperature = INFINITY, "temperature is inf");
    BAD_SAMPLING(s.top_p = 1.5F, "top_p is 1.5, but must be from 0 to 1");
    BAD_SAMPLING(s.min_p = NAN, "min_p is");
    const int32_t ids[] = {-1, 0, 9, 10};
    ASSERT_OK(vkmoe_ids_validate(ids, 1, 3, 10, &error));
    ASSERT_REFUSED(vkmoe_ids_validate(ids, 0, 3, 10, &error), VKMOE_ERROR_ARGUMENT, "ids[0] is -1");
    ASSERT_REFUSED(vkmoe_ids_validate(ids, 1, 4, 10, &error), VKMOE_ERROR_ARGUMENT,
                   "ids[3] is 10, but the vocabulary has ids 0 to 9");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("architecture", &tests);
    tcase_add_loop_test(tests, projections_have_the_shapes_of_real_models, 0, 2);
    tcase_add_test(tests, the_ends);
    tcase_add_test(tests, grouped_attention);
    tcase_add_test(tests, latent_attention);
    tcase_add_test(tests, blocks);
    tcase_add_test(tests, views);
    tcase_add_test(tests, equality_reaches_every_part);
    tcase_add_test(tests, sampling_and_ids);
    return suite;
}
