/* What needs no device: budgets as text, the placement table, and the estimate. */
#include "support/suite.h"
#include "util/error.h"

#include <math.h>
#include <string.h>
#include <vkmoe/placement.h>

#define GIB (1ULL << 30)
#define FP8(size)                                                                                  \
    { size, VKMOE_FORMAT_FP8, VKMOE_FORMAT_FP8, VKMOE_FORMAT_FP8, 0, false }

static vkmoe_error error;
static const vkmoe_description V3 = {.hidden = 7168,
                                     .experts = 256,
                                     .top_k = 8,
                                     .routed = FP8(2048),
                                     .shared = FP8(2048),
                                     .groups = 8,
                                     .groups_kept = 4,
                                     .group_best = 2};
static uint32_t homes[VKMOE_MAX_EXPERTS];

START_TEST(budgets_are_read) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } SIZES[] = {{"12G", 12 * GIB}, {"12gb", 12 * GIB}, {"1.5 GiB", 3 * GIB / 2},
                 {"512M", GIB / 2}, {"1T", GIB << 10},  {".5k", 512},
                 {"77B", 77}};
    vkmoe_memory_params params;
    for (size_t i = 0; i < VKMOE_COUNT(SIZES); i++) {
        ASSERT_OK(vkmoe_memory_parse(SIZES[i].text, &params, &error));
        ck_assert(params.budget == VKMOE_BUDGET_BYTES && params.bytes == SIZES[i].bytes);
    }
    ASSERT_OK(vkmoe_memory_parse("12.5%", &params, &error));
    ck_assert(params.budget == VKMOE_BUDGET_SHARE && params.share == 0.125);
    static const char *const WRONG[] = {"",       "12",        "G",    "-1G",  "101%",
                                        "1,5G",   "1e3M",      "12GG", "12iB", "nan%",
                                        "1.2.3G", "99999999T", "."};
    for (size_t i = 0; i < VKMOE_COUNT(WRONG); i++)
        ASSERT_REFUSED(vkmoe_memory_parse(WRONG[i], &params, &error), VKMOE_ERROR_ARGUMENT,
                       "such as 12G");
}
END_TEST

static uint32_t count_at(uint32_t place) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < V3.experts; i++) count += homes[i] == place;
    return count;
}

START_TEST(groups_stay_whole_in_proportion_to_memory) {
    const uint64_t memory[] = {24 * GIB, 8 * GIB, 16 * GIB, 16 * GIB};
    ASSERT_OK(vkmoe_homes_choose(&V3, memory, 4, NULL, homes, &error));
    for (uint32_t i = 0; i < 4; i++) ck_assert_uint_eq(count_at(i), 4 * (memory[i] / GIB));
    ASSERT_OK(vkmoe_homes_choose(&V3, memory, 3, NULL, homes, &error));
    for (uint32_t i = 0; i < V3.experts; i++) ck_assert_uint_eq(homes[i], homes[i / 32 * 32]);
}
END_TEST

static double imbalance(const double *loads, uint32_t places) {
    double sums[64] = {0}, most = 0, all = 0;
    for (uint32_t i = 0; i < V3.experts; i++)
        most = fmax(most, sums[homes[i]] += loads[i]), all += loads[i];
    return most * places / all;
}

START_TEST(loads_are_evened_out) {
    static const struct {
        uint32_t groups, places;
        double bound;
    } WAYS[] = {{0, 8, 1.001}, {8, 2, 1.01}, {8, 4, 1.01}, {2, 16, 1.51}};
    const uint32_t places = WAYS[_i].places;
    vkmoe_description layer = V3;
    layer.groups = WAYS[_i].groups, layer.groups_kept = 1;
    uint64_t memory[64];
    double loads[256];
    for (uint32_t i = 0; i < places; i++) memory[i] = GIB;
    for (uint32_t i = 0; i < V3.experts; i++) loads[i] = i;
    ASSERT_OK(vkmoe_homes_choose(&layer, memory, places, NULL, homes, &error));
    ck_assert_double_gt(imbalance(loads, places), WAYS[_i].bound + 0.3);
    ASSERT_OK(vkmoe_homes_choose(&layer, memory, places, loads, homes, &error));
    ck_assert_double_lt(imbalance(loads, places), WAYS[_i].bound);
    for (uint32_t i = 0; i < places; i++) ck_assert_uint_eq(count_at(i), V3.experts / places);
    for (uint32_t i = 0; layer.groups == 2 && i < V3.experts; i++)
        ck_assert_uint_eq(homes[i] / 8, i / 128);
    loads[9] = NAN;
    ASSERT_REFUSED(vkmoe_homes_choose(&layer, memory, places, loads, homes, &error),
                   VKMOE_ERROR_ARGUMENT, "loads[9]");
}
END_TEST

START_TEST(a_model_is_sized_from_descriptions) {
    const vkmoe_description layers[] = {V3, V3, V3, V3};
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&V3);
    vkmoe_memory_params budget;
    vkmoe_fit fits[2];
    ASSERT_OK(vkmoe_memory_parse("12G", &budget, &error));
    ASSERT_OK(vkmoe_fit_estimate(layers, 4, &budget, NULL, 1, fits, &error));
    ck_assert_uint_eq(fits->fixed_bytes + fits->resident_bytes + fits->host_bytes,
                      4 * sizes.total_bytes);
    ck_assert_uint_eq(fits->resident_experts, (12 * GIB - fits->fixed_bytes) / sizes.expert_bytes);
    const vkmoe_room rooms[] = {{8 * GIB, 20 * GIB}, {8 * GIB, 20 * GIB}};
    ASSERT_REFUSED(vkmoe_fit_estimate(layers, 4, NULL, rooms, 2, fits, &error), VKMOE_ERROR_MEMORY,
                   "member 1: the weights need");
    ck_assert_uint_eq(fits[1].experts, 512);
    ASSERT_OK(vkmoe_fit_estimate(layers, 3, NULL, rooms, 2, fits, &error));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("placement tables");
    TCase *tests = tcase_create("tables");
    tcase_add_test(tests, budgets_are_read);
    tcase_add_test(tests, groups_stay_whole_in_proportion_to_memory);
    tcase_add_loop_test(tests, loads_are_evened_out, 0, 4);
    tcase_add_test(tests, a_model_is_sized_from_descriptions);
    suite_add_tcase(suite, tests);
    return suite;
}
