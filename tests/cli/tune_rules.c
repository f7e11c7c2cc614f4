/* tune's search, on made-up times. Each knob takes 1 to 4, and is 2 by default. */
#include <string.h>

#include "support/suite.h"
#include "tune/search.h"
#include "tune/trial.h"

enum { USUAL = 2, FASTEST = 4, SEARCHES = 200 };

static struct {
    double gain;      /* of FASTEST in the knob for tiles, and of the mat-vec over tiles */
    double noise;     /* the largest share by which a time is longer */
    bool steady_gain; /* large batches meet no noise */
    double drift;     /* by which each time is shorter than the last */
    vkmoe_tuning stored;
    uint64_t random, timings;
} world;

bool chain_is_on_software(const chain *layers) { return (void)layers, false; }

const vkmoe_knob_info *vkmoe_knob_describe(vkmoe_knob knob) {
    static const vkmoe_knob_info INFO = {"knob", 4, {1, 2, 3, 4}};
    return (void)knob, &INFO;
}

vkmoe_status vkmoe_device_resolve_tuning(const vkmoe_device *device,
                                         const vkmoe_description *description,
                                         const vkmoe_tuning *asked, vkmoe_tuning *resolved,
                                         vkmoe_error *error) {
    (void)device, (void)description, (void)error;
    *resolved = asked ? *asked : world.stored;
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++)
        if (!resolved->knobs[knob]) resolved->knobs[knob] = USUAL;
    return VKMOE_OK;
}

vkmoe_status trial_check(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                         vkmoe_error *error) {
    (void)layers, (void)tuning, (void)tokens, (void)error;
    return VKMOE_OK;
}

vkmoe_status trial_time(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                        double *seconds, vkmoe_error *error) {
    vkmoe_tuning resolved;
    vkmoe_device_resolve_tuning(layers->device, NULL, tuning, &resolved, error);
    world.random = world.random * 6364136223846793005U + 1442695040888963407U;
    const bool quiet = world.steady_gain && tokens > FASTEST * 2;
    *seconds = 1 + (quiet ? 0 : world.noise * (double)(world.random >> 54) / 1024);
    *seconds /= 1 + world.drift * (double)world.timings++;
    if (resolved.knobs[VKMOE_KNOB_TILING] == FASTEST) *seconds /= world.gain;
    if (tokens <= resolved.knobs[VKMOE_KNOB_FEW_TOKENS]) *seconds /= world.gain;
    return VKMOE_OK;
}

static void start(void) { memset(&world, 0, sizeof world), world.gain = 1; }

static search_result search(void) {
    const chain layers = {.description = {.experts = 8, .top_k = 2}, .name = "made-up"};
    search_result found;
    vkmoe_error error;
    world.timings = 0;
    ASSERT_OK(search_knobs(&layers, &found, &error));
    return found;
}

static void expect_unchanged(const search_result *found) {
    ck_assert_mem_eq(found->tuning.knobs, world.stored.knobs, sizeof world.stored.knobs);
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++)
        ck_assert_double_eq(found->knobs[knob].speedup, 1);
}

START_TEST(a_quiet_device_shows_its_gains) {
    world.gain = 1.1, world.noise = 0.02;
    for (int i = 0; i < SEARCHES; i++) {
        const search_result found = search();
        for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
            const bool gains = knob == VKMOE_KNOB_TILING || knob == VKMOE_KNOB_FEW_TOKENS;
            ck_assert_uint_eq(found.tuning.knobs[knob], gains ? FASTEST : 0);
            ck_assert_double_eq_tol(found.knobs[knob].speedup, gains ? 1.09 : 1, 0.02);
            ck_assert(!found.knobs[knob].noisy);
        }
    }
}
END_TEST

START_TEST(noise_of_any_size_changes_nothing) {
    static const double NOISES[] = {0.05, 0.1, 0.3, 5};
    world.noise = NOISES[_i];
    for (int i = 0; i < SEARCHES; i++) {
        const search_result found = search();
        expect_unchanged(&found);
        if (world.noise > 1) ck_assert(found.knobs[VKMOE_KNOB_TILING].noisy);
    }
}
END_TEST

START_TEST(a_device_that_warms_up_changes_nothing) {
    world.drift = 0.01;
    const search_result found = search();
    expect_unchanged(&found);
}
END_TEST

START_TEST(a_busy_device_keeps_its_earlier_tuning_despite_a_steady_gain) {
    world.noise = 5, world.gain = 3.27, world.steady_gain = true;
    world.stored.knobs[VKMOE_KNOB_UP_THREADS] = 3, world.stored.knobs[VKMOE_KNOB_TILING] = 1;
    const search_result found = search();
    expect_unchanged(&found);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tune");
    TCase *tests = tcase_create("search");
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, a_quiet_device_shows_its_gains);
    tcase_add_loop_test(tests, noise_of_any_size_changes_nothing, 0, 4);
    tcase_add_test(tests, a_device_that_warms_up_changes_nothing);
    tcase_add_test(tests, a_busy_device_keeps_its_earlier_tuning_despite_a_steady_gain);
    suite_add_tcase(suite, tests);
    return suite;
}
