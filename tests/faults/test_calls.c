/* Each allocation and each Vulkan call of each step fails in turn. A round starts from nothing, so
 * that what an earlier one left in a cache hides no call. */
#include "faults/injector.h"
#include "faults/settings.h"
#include "faults/steps.h"
#include "support/suite.h"
#include "util/error.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const placement PLACEMENTS[] = {{"one device", NULL, NULL},
                                       {"a quarter resident", NULL, "25%"},
                                       {"two members", "0,0", NULL},
                                       {"two members, a budget in bytes", "0,0", "40K"}};
static const char *const KINDS[] = {"once", "lasting", "device lost", "null pipeline"};

static vkmoe_error error;
static char folder[] = "faults-XXXXXX", round_name[256];
static struct { uint32_t rounds, of_heap, carried_on; } counts[FAULT_KINDS];

#define EXPECT(condition)                                                                          \
    ck_assert_msg(condition, "%s, at %s: not %s; \"%s\"", round_name,                              \
                  injector.failed ? injector.failed : "no fault", #condition, error.message)

static vkmoe_status take(const step *s, world *w) {
    *error.message = 0, w->batch.tokens = 0, w->figure = 0;
    injector.watching = true;
    const vkmoe_status status = s->take(w, &error);
    injector.watching = false;
    return status;
}

static void check_batch(const world *w) {
    vkmoe_verdict verdict = {.passed = true};
    if (w->batch.tokens) ASSERT_OK(vkmoe_reference_verify(w->weights, &w->batch, &verdict, &error));
    EXPECT(verdict.passed);
}

static vkmoe_status run_in_place(world *w, vkmoe_error *said) {
    return world_run_every_expert(w, EXPERTS / TOP_K, said);
}

static vkmoe_status run_streamed(world *w, vkmoe_error *said) {
    return world_run_every_expert(w, EXPERTS, said);
}

static void check_weights(world *w) {
    static const step CHECKS[] = {{.take = run_in_place}, {.take = run_streamed}};
    for (uint32_t i = 0; w->layer && i < (w->placement->budget ? 2 : 1); i++) {
        EXPECT(take(&CHECKS[i], w) == VKMOE_OK);
        check_batch(w);
    }
}

static void check_lost(world *w) {
    for (const step *s = STEPS; s < STEPS + STEP_COUNT; s++) {
        if (s->after < DEVICE || (s->after == LAYER && !w->layer)) continue;
        vkmoe_layer *layer = w->layer;
        const vkmoe_status status = take(s, w);
        ck_assert_msg(status == VKMOE_ERROR_DEVICE && strstr(error.message, "the device was lost"),
                      "%s, at %s: %s then gave \"%s\"", round_name, injector.failed, s->name,
                      error.message);
        w->layer = layer;
    }
}

/* Without the list of matrix shapes or a pipeline there are other kernels, a wait is tried again,
 * and a pipeline cache only saves time. */
static bool may_carry_on(const step *s, const world *w) {
    return s->carries_on || strstr(injector.failed, "MatrixProperties") ||
           (w->device && vkmoe_device_get_warning(w->device)) ||
           (injector.kind == FAULT_ONCE && injector.failed_waits);
}

static void check_aftermath(const step *s, world *w, vkmoe_status status, double figure) {
    const bool lost = injector.kind == FAULT_LOSS || injector.failed_waits > 1;
    if (status == VKMOE_OK) {
        EXPECT(!lost && may_carry_on(s, w) && !*error.message);
        counts[injector.kind].carried_on++;
    } else if (lost || injector.kind == FAULT_NO_PIPELINE) {
        EXPECT(status == VKMOE_ERROR_DEVICE || injector.kind == FAULT_LASTING);
        EXPECT(*error.message);
    } else {
        EXPECT(status == VKMOE_ERROR_MEMORY && strstr(error.message, "memory"));
    }
    if (lost && w->device) {
        check_lost(w);
        return;
    }
    if (status != VKMOE_OK) EXPECT(take(s, w) == VKMOE_OK);
    EXPECT(fabs(w->figure - figure) <= VKMOE_TOLERANCE * figure);
    check_batch(w);
    check_weights(w);
}

/* Returns whether the fault fell due. With none due, it finds the step's `figure`. */
static bool play(const placement *where, const step *s, fault_kind kind, uint32_t due,
                 double *figure) {
    static world w;
    w = (world){.placement = where, .folder = folder};
    injector = (struct injector){.kind = kind};
    snprintf(round_name, sizeof round_name, "%s, %s, %s, call %u", where->name, s->name,
             KINDS[kind], due);
    for (uint32_t i = 0; i < s->after; i++) EXPECT(take(&STEPS[i], &w) == VKMOE_OK);
    injector.due = due;
    const vkmoe_status status = take(s, &w);
    if (injector.failed) {
        injector.due = 0;
        check_aftermath(s, &w, status, *figure);
    } else {
        EXPECT(status == VKMOE_OK);
        check_batch(&w);
        if (!due) *figure = w.figure;
    }
    injector.watching = true;
    world_destroy(&w);
    injector.watching = false;
    ck_assert_msg(!injector.misuse, "%s: %s", round_name, injector.misuse);
    EXPECT(injector.held == 0);
    if (!injector.failed) return false;
    counts[kind].rounds++, counts[kind].of_heap += *injector.failed != 'v';
    return true;
}

START_TEST(every_call_fails_in_turn) {
    const placement *where = &PLACEMENTS[_i / STEP_COUNT];
    const step *s = &STEPS[_i % STEP_COUNT];
    double figure = 0;
    play(where, s, FAULT_ONCE, 0, &figure);
    uint32_t faults = 0;
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        for (uint32_t due = 1; (kind != FAULT_LASTING || is_thorough() || where->budget) &&
                               play(where, s, kind, due, &figure);
             due++)
            faults++;
    ck_assert_uint_gt(faults, 0);
}
END_TEST

static void make_folder(void) { ck_assert_ptr_nonnull(mkdtemp(folder)); }

/* A failed write must leave no temporary file. */
static void finish(void) {
    char pattern[sizeof folder + 2];
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    const size_t count = files.gl_pathc;
    for (size_t i = 0; i < count; i++) remove(files.gl_pathv[i]);
    globfree(&files);
    rmdir(folder);
    driver_close();
    for (uint32_t kind = 0; kind < FAULT_KINDS; kind++)
        printf("%s: %u faults, %u of them in the heap; carried on after %u\n", KINDS[kind],
               counts[kind].rounds, counts[kind].of_heap, counts[kind].carried_on);
    if (count > 2) exit(1);
}

Suite *test_suite(void) {
    setenv("CK_FORK", "no", 1); /* so that pipelines are compiled once */
    use_one_thread();
    Suite *suite = suite_create("faults");
    TCase *tests = tcase_create("calls");
    tcase_add_unchecked_fixture(tests, make_folder, finish);
    const size_t placements = VKMOE_COUNT(PLACEMENTS) - !is_thorough();
    tcase_add_loop_test(tests, every_call_fails_in_turn, 0, (int)(placements * STEP_COUNT));
    suite_add_tcase(suite, tests);
    return suite;
}
