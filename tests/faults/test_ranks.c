/* On the last rank, each allocation and Vulkan call of a load and a run fails in turn. Every rank
 * must then return its error, and none may be left waiting. */
#include "faults/injector.h"
#include "faults/settings.h"
#include "faults/steps.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/mpi.h>

static vkmoe_error error;
static int rank, ranks;
static world w;

static vkmoe_status load_and_run(void) {
    vkmoe_mpi_layer *layer;
    w.batch = (vkmoe_batch){.tokens = 2,
                            .input = w.input + rank * HIDDEN,
                            .output = w.output,
                            .expert_ids = w.expert_ids,
                            .expert_weights = w.expert_weights};
    memset(w.output, 0xff, sizeof w.output);
    injector.watching = true;
    vkmoe_status status =
        vkmoe_mpi_layer_load(MPI_COMM_WORLD, w.device, w.weights, NULL, &layer, &error);
    if (status == VKMOE_OK) status = vkmoe_mpi_layer_run(layer, &w.batch, &error);
    vkmoe_mpi_layer_destroy(layer);
    injector.watching = false;
    return status;
}

/* A failed check would leave the other ranks waiting. */
static void require(bool condition, uint32_t due) {
    if (condition) return;
    fprintf(stderr, "rank %d, call %u: \"%s\"\n", rank, due, error.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static bool play(uint32_t due) {
    static const placement ALONE = {0};
    w = (world){.placement = &ALONE};
    injector = (struct injector){.watching = true};
    for (uint32_t i = 0; i < DEVICE; i++) require(STEPS[i].take(&w, &error) == VKMOE_OK, due);
    injector.due = rank == ranks - 1 ? due : 0;
    const vkmoe_status status = load_and_run();
    /* A wait is tried again, and another kernel stands in for one that could not be built. */
    int failed[] = {injector.failed != NULL,
                    injector.failed_waits || vkmoe_device_get_warning(w.device)};
    MPI_Bcast(failed, 2, MPI_INT, ranks - 1, MPI_COMM_WORLD);
    injector.due = 0;
    if (failed[0] && !failed[1]) {
        char blame[32];
        snprintf(blame, sizeof blame, "rank %d: ", ranks - 1);
        require(status == VKMOE_ERROR_MEMORY && strstr(error.message, blame), due);
        require(load_and_run() == VKMOE_OK, due);
    } else {
        require(status == VKMOE_OK, due);
    }
    vkmoe_verdict verdict;
    require(!vkmoe_reference_verify(w.weights, &w.batch, &verdict, &error) && verdict.passed, due);
    world_destroy(&w);
    require(!injector.held && !injector.misuse, due);
    return failed[0];
}

START_TEST(every_rank_learns_of_a_fault) {
    uint32_t faults = 0;
    while (play(faults + 1)) faults++;
    ck_assert_uint_gt(faults, 50);
    if (!rank) printf("%u faults on the last of %d ranks\n", faults, ranks);
}
END_TEST

static void finish(void) {
    driver_close();
    MPI_Finalize();
}

Suite *test_suite(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    setenv("CK_FORK", "no", 1);
    use_one_thread();
    Suite *suite = suite_create("faults on ranks");
    TCase *tests = tcase_create("ranks");
    tcase_add_unchecked_fixture(tests, NULL, finish);
    tcase_add_test(tests, every_rank_learns_of_a_fault);
    suite_add_tcase(suite, tests);
    return suite;
}
