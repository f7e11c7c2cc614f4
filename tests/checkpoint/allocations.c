/* Each allocation fails in turn: an error each time, with nothing leaked or left on the disk.
 * Those inside json-c and libc are stood in for by failing the calls that make them. */
#include "checkpoint/fixture.h"

#include <dirent.h>
#include <errno.h>
#include <json.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vkmoe/segment.h>
#include <vkmoe/tokens.h>

#define OUTPUTS "outputs"
#define GGUF_PART(number) MODEL "/m-0000" #number "-of-00002.gguf"

static long countdown; /* the call that brings it to 0 fails */
static long mappings;

static bool fails(void) {
    if (!countdown || --countdown) return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters { return fails() ? failure : __real_##name arguments; }

typedef json_object *json;
typedef const char *text;
WRAP(void *, malloc, NULL, (size_t a), (a))
WRAP(void *, calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(void *, realloc, NULL, (void *a, size_t b), (a, b))
WRAP(char *, realpath, NULL, (text a, char *b), (a, b))
WRAP(FILE *, fopen, NULL, (text a, text b), (a, b))
WRAP(FILE *, fdopen, NULL, (int a, text b), (a, b))
WRAP(DIR *, opendir, NULL, (text a), (a))
WRAP(json_tokener *, json_tokener_new, NULL, (void), ())
WRAP(json, json_object_new_object, NULL, (void), ())
WRAP(json, json_object_new_array_ext, NULL, (int a), (a))
WRAP(json, json_object_new_boolean, NULL, (json_bool a), (a))
WRAP(json, json_object_new_double, NULL, (double a), (a))
WRAP(json, json_object_new_int, NULL, (int32_t a), (a))
WRAP(json, json_object_new_int64, NULL, (int64_t a), (a))
WRAP(json, json_object_new_uint64, NULL, (uint64_t a), (a))
WRAP(json, json_object_new_string, NULL, (text a), (a))
WRAP(int, json_object_array_add, -1, (json a, json b), (a, b))
WRAP(int, json_object_object_add, -1, (json a, text b, json c), (a, b, c))
WRAP(text, json_object_to_json_string_ext, NULL, (json a, int b), (a, b))

void *__real_mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset) {
    if (fails()) return MAP_FAILED;
    mappings++;
    return __real_mmap(at, bytes, access, flags, file, offset);
}

int __real_munmap(void *at, size_t bytes);
int __wrap_munmap(void *at, size_t bytes) {
    mappings--;
    return __real_munmap(at, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

/* Exact without glibc's thread cache. Under ASan it stays 0, and leaks are reported at the end. */
static size_t heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static int first_free_descriptor(void) {
    const int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static void fail_in_turn(const char *what, vkmoe_status (*job)(const char *), const char *path) {
    for (long call = 1;; call++) {
        ck_assert_int_eq(mkdir(OUTPUTS, 0700), 0);
        const int descriptor = first_free_descriptor();
        const size_t before = heap_bytes();
        mappings = 0;
        countdown = call;
        const vkmoe_status status = job(path);
        const bool failed = !countdown;
        countdown = 0;
        const size_t after = heap_bytes();
        ck_assert_msg(status == (failed ? VKMOE_ERROR_MEMORY : VKMOE_OK), "call %ld: %d, %s", call,
                      status, error.message);
        ck_assert_msg(after == before && !mappings, "call %ld leaks: %s", call, error.message);
        ck_assert_int_eq(first_free_descriptor(), descriptor);
        if (failed) {
            ck_assert_msg(!rmdir(OUTPUTS), "call %ld leaves files: %s", call, error.message);
            continue;
        }
        ck_assert_int_gt(call, 1);
        printf("%s: %ld failures\n", what, call - 1);
        fflush(stdout);
        rename(OUTPUTS, what);
        return;
    }
}

static vkmoe_status load(const char *path) {
    vkmoe_checkpoint *opened;
    VKMOE_TRY(vkmoe_checkpoint_open(path, NULL, &opened, &error));
    vkmoe_description description;
    vkmoe_status status = vkmoe_checkpoint_describe(opened, 0, &description, &error);
    if (status == VKMOE_OK && vkmoe_checkpoint_get_info(opened)->has_weights)
        status = vkmoe_checkpoint_get_weights(opened, 0, &weights, &error);
    vkmoe_checkpoint_close(opened);
    return status;
}

static vkmoe_status load_whole(const char *path) {
    vkmoe_checkpoint *opened;
    VKMOE_TRY(vkmoe_checkpoint_open(path, NULL, &opened, &error));
    const vkmoe_architecture *architecture;
    const vkmoe_model_weights *model;
    vkmoe_status status = vkmoe_checkpoint_describe_model(opened, &architecture, &error);
    if (status == VKMOE_OK) status = vkmoe_checkpoint_get_model(opened, &model, &error);
    vkmoe_checkpoint_close(opened);
    return status;
}

static vkmoe_status segment(const char *path) {
    vkmoe_checkpoint *opened;
    VKMOE_TRY(vkmoe_checkpoint_open(path, NULL, &opened, &error));
    const vkmoe_segment_params params = {.output = OUTPUTS "/cut", .factor = 2};
    vkmoe_segment_result result;
    const vkmoe_status status = vkmoe_checkpoint_segment(opened, &params, &result, &error);
    vkmoe_checkpoint_close(opened);
    return status;
}

static void write_folder(void) {
    write_json(CONFIG, "{'dtype': 'float16', 'text_config': {'model_type': 'deepseek_v2', %s}}",
               SHAPE);
    write_json(MODEL "/tokenizer.json", "{}");
    write_json(MODEL "/hf_quant_config.json", "{}");
    set_prefix("model.layers.0.mlp.");
    ADD("gate.weight", F32, EXPERTS, HIDDEN);
    ADD("experts.gate_up_proj", F16, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD("experts.down_proj", F16, EXPERTS, HIDDEN, WIDTH);
}

START_TEST(in_one_file) {
    write_folder();
    fail_in_turn("loading a config", load, MODEL);
    write_safetensors(WEIGHTS, 0, 1);
    fail_in_turn("loading one file", load, MODEL);
    fail_in_turn("segmenting one file", segment, MODEL);
}
END_TEST

START_TEST(in_shards) {
    write_folder();
    write_shards(2);
    fail_in_turn("loading shards", load, CONFIG);
    fail_in_turn("loading by a shard", load, MODEL "/1.safetensors");
    fail_in_turn("segmenting shards", segment, MODEL);
}
END_TEST

START_TEST(in_a_whole_model) {
    write_config("deepseek_v2", LATENT_KEYS ", " FP8_BLOCKS);
    add_latent_model(FP8);
    write_shards(2);
    fail_in_turn("loading a whole model", load_whole, MODEL);
}
END_TEST

START_TEST(in_a_split_gguf) {
    set_prefix("blk.0.ffn_");
    ADD("gate_inp.weight", F32, EXPERTS, HIDDEN);
    ADD("gate_up_exps.weight", F16, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD("down_exps.weight", F16, EXPERTS, HIDDEN, WIDTH);
    write_gguf(GGUF_PART(1),
               "general.architecture=olmoe olmoe.block_count=1 olmoe.embedding_length=64 "
               "olmoe.expert_count=4 olmoe.expert_used_count=2 split.count=2 split.no=0",
               0, 2);
    write_gguf(GGUF_PART(2), "split.count=2 split.no=1", 1, 2);
    fail_in_turn("loading a GGUF", load, GGUF_PART(2));
    fail_in_turn("segmenting a GGUF", segment, GGUF_PART(1));
}
END_TEST

static vkmoe_status copy_tokens(const char *path) {
    const bool is_npy = strstr(path, ".npy");
    const vkmoe_description layer = {
        HIDDEN, EXPERTS, 1, {.width = WIDTH}, .hash_rows = is_npy ? 0 : VOCABULARY};
    vkmoe_batch batch = {0};
    VKMOE_TRY(vkmoe_tokens_read(path, &layer, &batch, &error));
    batch.output = batch.expert_weights = (float *)batch.input;
    batch.expert_ids = (int32_t *)batch.token_ids;
    const vkmoe_status status =
        vkmoe_results_write(is_npy ? OUTPUTS "/a.npy" : OUTPUTS "/a", &layer, &batch, &error);
    vkmoe_tokens_free(&batch);
    return status;
}

START_TEST(in_token_files) {
    ADD("input", F32, 3, HIDDEN);
    ADD("token_ids", I64, 3);
    write_safetensors("tokens", 0, 1);
    fail_in_turn("reading and writing safetensors", copy_tokens, "tokens");
    float values[HIDDEN] = {0};
    const vkmoe_description layer = {HIDDEN, EXPERTS, 1, .routed.width = WIDTH};
    ASSERT_OK(vkmoe_results_write("a.npy", &layer, &(vkmoe_batch){1, .output = values}, &error));
    fail_in_turn("reading and writing .npy", copy_tokens, "a.npy");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("allocations", &tests);
    tcase_add_test(tests, in_one_file);
    tcase_add_test(tests, in_shards);
    tcase_add_test(tests, in_a_whole_model);
    tcase_add_test(tests, in_a_split_gguf);
    tcase_add_test(tests, in_token_files);
    return suite;
}
