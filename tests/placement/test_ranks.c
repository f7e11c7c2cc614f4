/* libvkmoe-mpi, as a shared library on three ranks. */
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <vkmoe/mpi.h>
#include <vkmoe/vkmoe.h>

enum { TOKENS = 23, HIDDEN = 16, TOP_K = 3, EXPERTS = 12 };
static const vkmoe_description LAYER = {
    .hidden = HIDDEN, .experts = EXPERTS, .top_k = TOP_K, .routed.width = 8, .shared.width = 8};

static vkmoe_error error;
static int rank;
static vkmoe_device *device;
static vkmoe_weights *weights;
static vkmoe_mpi_layer *layer;
static float input[TOKENS * HIDDEN], output[TOKENS * HIDDEN], expert_weights[TOKENS * TOP_K];
static int32_t ids[TOKENS * TOP_K];

/* Rank 1 has no tokens. */
static vkmoe_batch batch_of(uint32_t flags) {
    vkmoe_values_generate((uint64_t)rank, input, TOKENS * HIDDEN);
    return (vkmoe_batch){
        rank == 1 ? 0 : TOKENS - 5 * rank, flags, input, NULL, output, ids, expert_weights, NULL};
}

static void check(const vkmoe_batch *batch) {
    vkmoe_verdict verdict;
    memset(output, 0xff, sizeof output);
    ASSERT_OK(vkmoe_mpi_layer_run(layer, batch, &error));
    ASSERT_OK(vkmoe_reference_verify(weights, batch, &verdict, &error));
    ck_assert_msg(verdict.passed, "rank %d is off by %g", rank, verdict.error);
}

START_TEST(rounds_flags_and_traffic) {
    const vkmoe_mpi_params params = {.round_tokens = rank ? 0 : 5};
    ASSERT_OK(vkmoe_mpi_layer_load(MPI_COMM_WORLD, device, weights, &params, &layer, &error));
    for (uint32_t i = 0; i < vkmoe_device_count_members(device); i++)
        ck_assert_uint_eq(vkmoe_device_get_fit(vkmoe_device_get_member(device, i)).experts,
                          EXPERTS / 3 / vkmoe_device_count_members(device));
    vkmoe_batch batch = batch_of(VKMOE_FORWARD_RESIDUAL);
    check(&batch);
    uint64_t rows = 0;
    for (size_t token = 0; token < batch.tokens; token++) {
        bool reached[3] = {false};
        for (size_t k = 0; k < TOP_K; k++)
            reached[vkmoe_mpi_layer_get_homes(layer)[ids[token * TOP_K + k]]] = true;
        rows += reached[(rank + 1) % 3] + reached[(rank + 2) % 3];
    }
    const vkmoe_mpi_traffic traffic = vkmoe_mpi_layer_get_traffic(layer);
    ck_assert(traffic.rounds == 5 && traffic.sent_tokens == rows);
    ck_assert_uint_eq(traffic.sent_bytes, rows * (4 * HIDDEN + 8 * TOP_K));
    ck_assert_uint_eq(traffic.returned_bytes, rows * 4 * HIDDEN);

    const vkmoe_batch in_place = {batch.tokens, batch.flags, input, .output = input};
    ASSERT_OK(vkmoe_mpi_layer_run(layer, &in_place, &error));
    ck_assert_mem_eq(input, output, sizeof(float) * batch.tokens * HIDDEN);
    batch = batch_of(rank ? VKMOE_FORWARD_ROUTE_ONLY : VKMOE_FORWARD_NO_SHARED);
    check(&batch);
    ids[0] = -1, ids[1] = EXPERTS;
    batch = batch_of(VKMOE_FORWARD_GIVEN_ROUTING);
    check(&batch);
    vkmoe_mpi_layer_destroy(layer);
}
END_TEST

START_TEST(one_ranks_mistake_reaches_all) {
    ASSERT_OK(vkmoe_mpi_layer_load(MPI_COMM_WORLD, device, weights, NULL, &layer, &error));
    vkmoe_batch batch = batch_of(0);
    if (rank == 2) batch.input = NULL;
    ASSERT_REFUSED(vkmoe_mpi_layer_run(layer, &batch, &error), VKMOE_ERROR_ARGUMENT,
                   "rank 2: batch->input is NULL");
    const vkmoe_switches switches = {{VKMOE_EXTENSION_SWITCHES, NULL}, .top_k = 2};
    batch = batch_of(0);
    batch.next = rank ? NULL : &switches.head;
    ASSERT_REFUSED(vkmoe_mpi_layer_run(layer, &batch, &error), VKMOE_ERROR_ARGUMENT,
                   "top_k is 2 on one rank and 3 on another");
    batch.next = NULL;
    check(&batch);
    vkmoe_mpi_layer_destroy(layer);
}
END_TEST

START_TEST(ranks_must_load_the_same_layer) {
    static const char *const DIFFERENCES[] = {"description", "router", "placement"};
    vkmoe_weights other = *weights;
    const uint32_t homes[EXPERTS] = {0};
    const vkmoe_placement_params placement = {{VKMOE_EXTENSION_PLACEMENT, NULL}, .homes = homes};
    vkmoe_mpi_params params = {0};
    if (rank == 1 && _i == 0) other.description.normalize = true;
    if (rank == 1 && _i == 1) other.router.data = input;
    if (rank == 1 && _i == 2) params.layer.next = &placement.head;
    ASSERT_REFUSED(vkmoe_mpi_layer_load(MPI_COMM_WORLD, device, &other, &params, &layer, &error),
                   VKMOE_ERROR_ARGUMENT, "rank 1: its layer has another");
    ck_assert(strstr(error.message, DIFFERENCES[_i]) && !layer);
}
END_TEST

static void finish(void) {
    vkmoe_weights_destroy(weights);
    vkmoe_device_close(device);
    MPI_Finalize();
}

/* Each rank has two members, and rank 2 a budget. */
Suite *test_suite(void) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setenv("CK_FORK", "no", 1);
    const vkmoe_memory_params half = {
        {VKMOE_EXTENSION_MEMORY, NULL}, VKMOE_BUDGET_SHARE, .share = 0.5};
    const vkmoe_device_params one = {getenv("VKMOE_TEST_DEVICE"),
                                     .next = rank == 2 ? &half.head : NULL},
                              members[] = {one, one};
    if (vkmoe_device_open_members(members, 2, &device, &error) != VKMOE_OK ||
        vkmoe_weights_generate(&LAYER, NULL, &weights, &error) != VKMOE_OK)
        MPI_Abort(MPI_COMM_WORLD, 1);
    atexit(finish);
    Suite *suite = suite_create("ranks");
    TCase *tests = tcase_create("ranks");
    tcase_add_test(tests, rounds_flags_and_traffic);
    tcase_add_test(tests, one_ranks_mistake_reaches_all);
    tcase_add_loop_test(tests, ranks_must_load_the_same_layer, 0, 3);
    suite_add_tcase(suite, tests);
    return suite;
}
