/* A file that changes while it is open: before a read, and in the middle of one. */
#include "checkpoint/fixture.h"
#include "lab/segment/convert.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <vkmoe/vkmoe.h>

#define SHARD MODEL "/1.safetensors"

/* Replacing a file does not change one that is mapped. */
typedef enum change { EMPTIED, CLIPPED, OVERWRITTEN, BACKDATED, MOVED, CHANGES, REPLACED } change;

static const char *const WORDS[] = {"cut short", "cut short", "changed",
                                    "changed",   "changed",   [REPLACED] = "replaced"};

static void apply(change how, const char *path) {
    size_t size;
    uint8_t *bytes = read_bytes(path, &size);
    struct stat before;
    ck_assert(!stat(path, &before));
    /* Some file systems' clocks tick only every 10 ms. */
    nanosleep(&(struct timespec){.tv_nsec = 11000000}, NULL);
    if (how == EMPTIED || how == CLIPPED) {
        ck_assert(!truncate(path, how == EMPTIED ? 0 : (off_t)size - 1));
    } else if (how == REPLACED) {
        write_bytes("other", bytes, size);
        ck_assert(!rename("other", path));
    } else {
        if (how == MOVED) ck_assert(!rename(path, "moved"));
        memset(bytes, 0x7f, size);
        write_bytes(how == MOVED ? "moved" : path, bytes, size);
        const struct timespec times[] = {before.st_atim, before.st_mtim};
        if (how == BACKDATED) ck_assert(!utimensat(AT_FDCWD, path, times, 0));
    }
}

static struct {
    const char *path;
    change how;
} planned;

static void interrupt(void) {
    if (planned.path) apply(planned.how, planned.path);
    planned.path = NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names, for the three ways of reading */
const uint8_t *__real_vkmoe_matrix_row(const vkmoe_matrix *matrix, uint32_t row);
const uint8_t *__wrap_vkmoe_matrix_row(const vkmoe_matrix *matrix, uint32_t row) {
    if (matrix->data == weights->experts[EXPERTS - 1].down.data) interrupt();
    return __real_vkmoe_matrix_row(matrix, row);
}

void __real_vkmoe_matrix_decode_row(const vkmoe_matrix *matrix, uint32_t row, float *values);
void __wrap_vkmoe_matrix_decode_row(const vkmoe_matrix *matrix, uint32_t row, float *values) {
    interrupt();
    __real_vkmoe_matrix_decode_row(matrix, row, values);
}

bool __real_vkmoe_converter_run(const vkmoe_converter *by, const uint8_t *in, size_t count,
                                uint8_t *out);
bool __wrap_vkmoe_converter_run(const vkmoe_converter *by, const uint8_t *in, size_t count,
                                uint8_t *out) {
    interrupt();
    return __real_vkmoe_converter_run(by, in, count, out);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Routes by a table, so that a changed file can name any expert. SHARD has that table, and the
 * last matrix to be loaded. */
static void write_model(void) {
    write_config("deepseek_v4", "'num_hash_layers': 1, 'n_shared_experts': 0");
    set_prefix("layers.0.ffn.");
    ADD("gate.weight", F32, EXPERTS, HIDDEN);
    ADD("gate.tid2eid", I32, VOCABULARY, TOP_K);
    add_experts("experts.%u.w1.weight", "experts.%u.w3.weight", "experts.%u.w2.weight", F32);
    write_shards(2);
}

static void open_and_plan(change how, const char *path) {
    write_model();
    ASSERT_OK(load_model(MODEL));
    planned.path = path, planned.how = how;
}

static void expect(vkmoe_status status, const char *path, const char *words) {
    char message[128];
    snprintf(message, sizeof message, "%s: the file was %s", path, words);
    ASSERT_REFUSED(status, VKMOE_ERROR_FILE, message);
}

static float input[HIDDEN] = {1}, output[HIDDEN], gates[TOP_K];
static int32_t ids[TOP_K];
static const vkmoe_batch batch = {1, 0, input, (const int32_t[]){1}, output, ids, gates, NULL};

START_TEST(the_reference_fails) {
    open_and_plan(_i, SHARD);
    expect(vkmoe_reference_run(weights, &batch, &error), SHARD, WORDS[_i]);
    expect(vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error), SHARD, WORDS[_i]);

    write_shards(2);
    ASSERT_OK(load_model(MODEL));
    ASSERT_OK(vkmoe_reference_run(weights, &batch, &error));
    planned.path = SHARD;
    vkmoe_verdict verdict;
    expect(vkmoe_reference_verify(weights, &batch, &verdict, &error), SHARD, WORDS[_i]);
    ck_assert(!verdict.passed);
}

START_TEST(loading_fails_in_either_memory) {
    const vkmoe_memory_params none = {{VKMOE_EXTENSION_MEMORY, NULL}, .budget = VKMOE_BUDGET_SHARE};
    const vkmoe_device_params params = {
        .disabled = ~0U, .unprobed = true, .next = _i ? &none.head : NULL};
    vkmoe_device *device;
    ASSERT_OK(vkmoe_device_open(&params, &device, &error));
    for (change how = 0; how < CHANGES; how++) {
        open_and_plan(how, SHARD);
        vkmoe_layer *layer;
        expect(vkmoe_layer_load(device, weights, NULL, &layer, &error), SHARD, WORDS[how]);
        ck_assert_ptr_null(layer);
    }
    vkmoe_device_close(device);
}

START_TEST(segmenting_leaves_nothing) {
    const char *const paths[] = {SHARD, MODEL "/tokenizer.json", CONFIG};
    const vkmoe_segment_params params = {.output = "out", .factor = 2};
    vkmoe_segment_result result;
    /* A config that has moved away is missing, like any file that is not yet read. */
    for (size_t i = 0; i < VKMOE_COUNT(paths) - (_i == MOVED); i++) {
        write_json(paths[1], "{}");
        open_and_plan(_i, paths[i]);
        expect(vkmoe_checkpoint_segment(checkpoint, &params, &result, &error), paths[i], WORDS[_i]);
        ck_assert(access("out", F_OK) && access("out.0.tmp", F_OK));
    }
}

START_TEST(a_shard_that_is_not_yet_open_counts_too) {
    write_model();
    ASSERT_OK(open_model(MODEL, NULL));
    apply(_i, SHARD);
    expect(vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error), SHARD, WORDS[_i]);
}

START_TEST(tokens_and_biases_fail) {
    const vkmoe_description layer = {.hidden = HIDDEN, .experts = 1, .top_k = 1, .routed.width = 1};
    vkmoe_batch tokens = {0};
    ADD("input", F32, 2, HIDDEN);
    write_safetensors("tokens", 0, 1);
    planned.path = "tokens", planned.how = _i;
    expect(vkmoe_tokens_read("tokens", &layer, &tokens, &error), "tokens", WORDS[_i]);
    ck_assert_ptr_null(tokens.input);
    ASSERT_OK(vkmoe_bias_write("bias", TOP_K, gates, &error));
    planned.path = "bias";
    expect(vkmoe_bias_read("bias", TOP_K, gates, &error), "bias", WORDS[_i]);
}

START_TEST(a_host_that_reads_lost_weights_learns_of_it) {
    open_and_plan(EMPTIED, SHARD);
    vkmoe_matrix_decode_row(&weights->experts[EXPERTS - 1].down, 0, (float[WIDTH]){0});
    expect(vkmoe_weights_validate(weights, &error), SHARD, "cut short");
}

START_TEST(what_keeps_the_data_is_harmless) {
    open_and_plan(0, NULL);
    ck_assert(!chmod(SHARD, 0400) && !link(MODEL "/0.safetensors", "link"));
    ASSERT_OK(vkmoe_reference_run(weights, &batch, &error));
    apply(REPLACED, SHARD);
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error));
    ASSERT_OK(vkmoe_reference_run(weights, &batch, &error));
    ck_assert(!remove(SHARD) && !rename(MODEL, "moved") && !chdir("moved"));
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error));
    ASSERT_OK(vkmoe_reference_run(weights, &batch, &error));
}

START_TEST(shards_may_outnumber_descriptors) {
    write_model();
    write_shards(14);
    const int unused = dup(STDERR_FILENO);
    const struct rlimit few = {(rlim_t)unused + 4, (rlim_t)unused + 4};
    ck_assert(!setrlimit(RLIMIT_NOFILE, &few));
    ASSERT_OK(load_model(MODEL));
    ck_assert(!remove(MODEL "/13.safetensors"));
    expect(vkmoe_weights_validate(weights, &error), "13.safetensors", "moved or deleted");
}

static sigjmp_buf escape;

static void leave(int number) { siglongjmp(escape, number); }

static void fault_in_the_hosts_file(void) {
    const int file = open("own", O_RDWR | O_CREAT, 0600);
    const volatile char *data = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
    ck_assert_int_eq(*data, 1);
}

START_TEST(the_host_keeps_its_own_faults_and_its_handler) {
    struct sigaction action = {.sa_handler = leave};
    sigaction(SIGBUS, &action, NULL);
    open_and_plan(0, NULL);
    if (!sigsetjmp(escape, 1)) fault_in_the_hosts_file();
    apply(EMPTIED, SHARD);
    ck_assert_int_eq(*(const volatile char *)weights->hash_table, 0);
    vkmoe_checkpoint_close(checkpoint);
    checkpoint = NULL;
    sigaction(SIGBUS, NULL, &action);
    ck_assert(action.sa_handler == leave);
}

START_TEST(a_host_without_a_handler_dies_of_its_own) {
    signal(SIGBUS, SIG_DFL);
    open_and_plan(0, NULL);
    if (_i) raise(SIGBUS);
    else fault_in_the_hosts_file();
}

Suite *test_suite(void) {
    vkmoe_device_info devices[VKMOE_MAX_DEVICES];
    uint32_t count = 0;
    TCase *tests;
    Suite *suite = fixture_suite("changes", &tests);
    tcase_add_loop_test(tests, the_reference_fails, 0, CHANGES);
    if (vkmoe_devices_list(devices, &count, NULL) == VKMOE_OK && count)
        tcase_add_loop_test(tests, loading_fails_in_either_memory, 0, 2);
    else puts("loading is not tested, for lack of a Vulkan device");
    tcase_add_loop_test(tests, segmenting_leaves_nothing, 0, CHANGES);
    tcase_add_loop_test(tests, a_shard_that_is_not_yet_open_counts_too, 0, MOVED);
    tcase_add_loop_test(tests, a_shard_that_is_not_yet_open_counts_too, REPLACED, REPLACED + 1);
    tcase_add_loop_test(tests, tokens_and_biases_fail, 0, CHANGES);
    tcase_add_test(tests, a_host_that_reads_lost_weights_learns_of_it);
    tcase_add_test(tests, what_keeps_the_data_is_harmless);
    tcase_add_test(tests, shards_may_outnumber_descriptors);
    tcase_add_test(tests, the_host_keeps_its_own_faults_and_its_handler);
    tcase_add_loop_test_raise_signal(tests, a_host_without_a_handler_dies_of_its_own, SIGBUS, 0, 2);
    return suite;
}
