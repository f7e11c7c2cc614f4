/* Attention of each kind and of awkward sizes, on every path, with each position judged. */
#include "faults/settings.h"
#include "whole/loaded.h"

/* Tiles from the start and from an odd position, the mat-vec, and single tokens, at a short context
 * and at one that is split. Then sequences of unequal lengths share steps of each size. */
static void check_paths(test_model model, uint32_t step_tokens) {
    for (uint32_t i = 1; i < model.architecture.layers; i++)
        model.blocks[i].mlp = model.blocks[0].mlp;
    loaded l = load(generate_model(model), (vkmoe_model_capacity){.step_tokens = step_tokens});
    static const uint32_t ENDS_AND_CHUNKS[][2] = {{3, 1},     {18, 5},  {21, 1},
                                                  {291, 135}, {299, 8}, {302, 1}};
    for (size_t i = 0; i < VKMOE_COUNT(ENDS_AND_CHUNKS); i++)
        feed_to(&l, 1, ENDS_AND_CHUNKS[i][0], ENDS_AND_CHUNKS[i][1]);
    static const uint32_t COUNTS[][SEQUENCES] = {{37, 1, 20}, {1, 1, 1}, {2, 3, 1}};
    for (size_t i = 0; i < VKMOE_COUNT(COUNTS); i++) {
        const vkmoe_feed feeds[] = {next_feed(&l, 2, COUNTS[i][2]), next_feed(&l, 0, COUNTS[i][0]),
                                    next_feed(&l, 1, COUNTS[i][1])};
        ASSERT_OK(vkmoe_model_feed(l.model, feeds, SEQUENCES, &error));
    }
    expect_sequence(&l, 1, 307);
    expect_sequence(&l, 0, 40);
    expect_sequence(&l, 2, 22);
    unload(&l);
}

START_TEST(grouped_and_latent) { check_paths(_i ? latent_model() : grouped_model(), 0); }
END_TEST

#define HEADS(count, kv_count, size) .heads = (count), (kv_count), (size), (size)

static const vkmoe_attention SHAPES[] = {
    {HEADS(20, 1, 16), .rope = {.size = 16, .base = 100}},
    {HEADS(6, 2, 48), .head_norm = VKMOE_HEAD_NORM_ALL, .rope = {.size = 24, true, 100}},
    {HEADS(2, 2, 256), .head_norm = VKMOE_HEAD_NORM_EACH, .sinks = true,
     .rope = {.size = 256, true, 1e4}},
    /* The last three are for thorough runs: sizes that are no multiple of 16, another head size,
     * and the latent of real models, which takes a minute to compile. */
    {.heads = 2,
     1,
     40,
     24,
     .latent = 56,
     .query_rank = 24,
     .sinks = true,
     .rope = {.size = 8, true, 100}},
    {HEADS(4, 2, 80), .head_norm = VKMOE_HEAD_NORM_EACH, .rope = {.size = 80, .base = 100}},
    {.heads = 20, 1, 96, 16, .latent = 512, .rope = {.size = 64, .base = 1e4}},
};

/* Steps of 8 tokens take the attention of a prompt, and spare the compiling of tiles. */
START_TEST(sizes_and_groups_of_heads) {
    check_paths(model_with(SHAPES[_i], 2, VKMOE_FORMAT_F16), is_thorough() ? 0 : 8);
}
END_TEST

/* As in files that keep some matrices at a higher precision. */
START_TEST(formats_differ_within_and_between_layers) {
    test_model model = grouped_model();
    model.architecture.tied = true, model.architecture.embedding_format = VKMOE_FORMAT_Q4_0;
    model.blocks[0].formats[VKMOE_PROJECTION_VALUE] = VKMOE_FORMAT_Q8_0;
    model.blocks[1].biased[VKMOE_PROJECTION_KEY] = false;
    check_paths(model, 0);
}
END_TEST

void add_kind_tests(TCase *tests) { tcase_add_loop_test(tests, grouped_and_latent, 0, 2); }

void add_shape_tests(TCase *tests) {
    tcase_add_loop_test(tests, sizes_and_groups_of_heads, 0,
                        (int)VKMOE_COUNT(SHAPES) - 3 * !is_thorough());
    tcase_add_test(tests, formats_differ_within_and_between_layers);
}
