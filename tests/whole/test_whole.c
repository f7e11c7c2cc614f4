/* Whole models in the runtime. One program, so that its tests share their pipelines. */
#include "placement/members.h"
#include "whole/loaded.h"

static TCase *of_kernels(TCase *tests) {
    tcase_set_tags(tests, "kernels");
    return tests;
}

Suite *test_suite(void) {
    Suite *suite = rig_suite("whole");
    if (!suite) return NULL;
    add_kind_tests(of_kernels(rig_case(suite, "kinds")));
    add_shape_tests(rig_case(suite, "shapes"));
    add_sequence_tests(rig_case(suite, "sequences"));
    add_error_tests(rig_case(suite, "errors"));
    add_sampling_tests(rig_case(suite, "sampling"));
    add_placement_tests(members_case(suite, "placement"));
    return suite;
}
