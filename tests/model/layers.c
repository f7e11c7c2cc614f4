#include "layers.h"

vkmoe_description grouped_layer(vkmoe_format format, uint32_t size) {
    const vkmoe_expert_description expert = {size, format, format, format, 0, false};
    return (vkmoe_description){.hidden = size,
                               .experts = 16,
                               .top_k = 4,
                               .routed = expert,
                               .shared = expert,
                               .scoring = VKMOE_SCORING_SIGMOID,
                               .selection_biased = true,
                               .groups = 4,
                               .groups_kept = 2,
                               .group_best = 2,
                               .normalize = true,
                               .scale = 2.5F};
}

vkmoe_weights *generate_layer(const vkmoe_description *description, vkmoe_generate_params params) {
    vkmoe_error error;
    vkmoe_weights *weights;
    ASSERT_OK(vkmoe_weights_generate(description, &params, &weights, &error));
    ASSERT_OK(vkmoe_weights_validate(weights, &error));
    return weights;
}

vkmoe_matrix float_matrix(const float *values, uint32_t rows, uint32_t columns) {
    return (vkmoe_matrix){.data = values, .rows = rows, .columns = columns};
}

test_batch random_batch(const vkmoe_description *description, uint32_t tokens, uint32_t flags) {
    const size_t values = (size_t)tokens * description->hidden,
                 pairs = (size_t)tokens * description->top_k;
    test_batch made = {.input = calloc(values, sizeof(float)),
                       .token_ids = calloc(tokens, sizeof(int32_t))};
    vkmoe_values_generate(7, made.input, values);
    for (uint32_t t = 0; description->hash_rows && t < tokens; t++)
        made.token_ids[t] = (int32_t)(t % description->hash_rows);
    made.batch = (vkmoe_batch){tokens,
                               flags,
                               made.input,
                               made.token_ids,
                               calloc(values, sizeof(float)),
                               calloc(pairs, sizeof(int32_t)),
                               calloc(pairs, sizeof(float)),
                               NULL};
    return made;
}

void free_batch(test_batch *made) {
    free(made->input);
    free(made->token_ids);
    free(made->batch.output);
    free(made->batch.expert_ids);
    free(made->batch.expert_weights);
}

Suite *suite_with_case(const char *name, TCase **tests) {
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_set_timeout(*tests, 60);
    suite_add_tcase(suite, *tests);
    return suite;
}
