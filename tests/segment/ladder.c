/* bench's shapes from the DeepSeekMoE paper against the sizes that its Table 2 gives. */
#include "common/shapes.h"
#include "support/suite.h"

#include <string.h>

enum { LAYERS = 9 };

static const struct {
    const char *name;
    uint32_t experts, top_k;
    double total_billions, active_billions;
} rungs[] = {
    {"2b-gshard", 16, 2, 1.89, 0.24},      {"2b-1+1of15", 15, 1, 1.89, 0.24},
    {"2b-1+3of31", 31, 3, 1.89, 0.24},     {"2b-1+7of63", 63, 7, 1.89, 0.24},
    {"2b-2+6of62", 62, 6, 1.89, 0.24},     {"2b-4+4of60", 60, 4, 1.89, 0.24},
    {"2b-gshard-x1.5", 16, 2, 2.83, 0.35}, {"2b-dense", 1, 1, 1.89 / 16, 0.12},
    {"2b-dense-x16", 1, 1, 1.89, 1.89},
};

static double billions(const vkmoe_description *layer, uint32_t experts) {
    return LAYERS * 3e-9 * layer->hidden * (experts * layer->routed.width + layer->shared.width);
}

START_TEST(a_rung_has_the_papers_sizes) {
    uint32_t shape = 0;
    while (shape_name(shape) && strcmp(shape_name(shape), rungs[_i].name) != 0) shape++;
    ck_assert_ptr_nonnull(shape_name(shape));
    vkmoe_description layer = shape_describe(shape);
    layer.routed.down_format = layer.shared.down_format = VKMOE_FORMAT_Q4_0;
    ck_assert_int_eq(vkmoe_description_validate(&layer, NULL), VKMOE_OK);
    ck_assert(layer.experts == rungs[_i].experts && layer.top_k == rungs[_i].top_k);
    ck_assert_double_eq_tol(billions(&layer, layer.experts) / rungs[_i].total_billions, 1, 0.025);
    ck_assert_double_eq_tol(billions(&layer, layer.top_k) / rungs[_i].active_billions, 1, 0.025);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ladder");
    TCase *tests = tcase_create("ladder");
    tcase_add_loop_test(tests, a_rung_has_the_papers_sizes, 0, sizeof rungs / sizeof rungs[0]);
    suite_add_tcase(suite, tests);
    return suite;
}
