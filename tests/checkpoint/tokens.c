/* Tokens read from tensor files, and results written to them. */
#include "checkpoint/fixture.h"
#include "util/file.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <vkmoe/tokens.h>

#define NPY MODEL "/x.npy"
#define TENSORS MODEL "/x.safetensors"
#define HEADER(type, order, shape)                                                                 \
    "{'descr': '" type "', 'fortran_order': " order ", 'shape': (" shape "), }    \n"

static const vkmoe_description layer = {.hidden = 2, .experts = 4, .top_k = 1, .routed.width = 1};
static const float counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static void write_npy(int version, const char *header, const void *data, size_t size) {
    uint8_t bytes[512] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, strlen(header)};
    const size_t start = version == 1 ? 10 : 12;
    const size_t end = start + snprintf((char *)bytes + start, 256, "%s", header);
    memcpy(bytes + end, data, size);
    write_bytes(NPY, bytes, end + size);
}

static void check_counts_up(const char *path, uint32_t tokens) {
    vkmoe_batch batch = {0};
    ASSERT_OK(vkmoe_tokens_read(path, &layer, &batch, &error));
    ck_assert_uint_eq(batch.tokens, tokens);
    for (uint32_t i = 0; i < 2 * tokens; i++) ck_assert_float_eq(batch.input[i], counting[i]);
    vkmoe_tokens_free(&batch);
}

static void check_refused(const char *path, vkmoe_status status, const char *words) {
    vkmoe_batch batch = {0};
    ASSERT_REFUSED(vkmoe_tokens_read(path, &layer, &batch, &error), status, words);
    ck_assert(strstr(error.message, path) && !batch.input);
}

START_TEST(npy_in_every_form) {
    write_npy(1, HEADER("<f4", "False", "2, 3, 2"), counting, sizeof counting);
    check_counts_up(NPY, 6);
    const double fortran[] = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
    write_npy(2, HEADER("<f8", "True", "2, 3, 2"), fortran, sizeof fortran);
    check_counts_up(NPY, 6);
    const uint16_t halves[] = {0, 0x4000, 0x3c00, 0x4200};
    write_npy(3, HEADER("<f2", "True", "2, 2"), halves, sizeof halves);
    check_counts_up(NPY, 2);
    write_npy(1, "{\"shape\":(2,),\"fortran_order\":True,\"descr\":\"<f4\"}", counting, 8);
    check_counts_up(NPY, 1);
    write_npy(1, HEADER("<f4", "False", "0, 2"), counting, 0);
    check_counts_up(NPY, 0);
}

static const struct {
    const char *header;
    vkmoe_status status;
    const char *words;
} bad_headers[] = {
    {HEADER(">f4", "False", "2, 2"), VKMOE_ERROR_UNSUPPORTED, "'>f4'"},
    {HEADER("<i4", "False", "2, 2"), VKMOE_ERROR_UNSUPPORTED, "float32"},
    {HEADER("<f4", "False", "1, 4"), VKMOE_ERROR_FILE, "must be [tokens, 2]"},
    {HEADER("<f4", "False", "3, 2"), VKMOE_ERROR_FILE, "truncated"},
    {HEADER("<f4", "False", "1, 2"), VKMOE_ERROR_FILE, "8 bytes follow"},
    {HEADER("<f4", "False", "2305843009213693954, 2"), VKMOE_ERROR_FILE, "truncated"},
    {HEADER("<f4", "False", "-2, 2"), VKMOE_ERROR_FILE, "needs a shape"},
    {HEADER("<f4", "None", "2, 2"), VKMOE_ERROR_FILE, "fortran_order"},
    {HEADER("<f8", "False", "1, 2"), VKMOE_ERROR_FILE, "beyond float32"},
};

START_TEST(bad_npy_is_refused) {
    const double values[] = {1, 1e300};
    write_npy(1, bad_headers[_i].header, values, sizeof values);
    check_refused(NPY, bad_headers[_i].status, bad_headers[_i].words);
}

START_TEST(other_files_are_refused) {
    write_npy(1, HEADER("<f4", "False", "1, 2"), counting, 8);
    for (off_t size = 60; size >= 6; size--) {
        ck_assert(!truncate(NPY, size));
        check_refused(NPY, VKMOE_ERROR_FILE, "truncated");
    }
    write_json(NPY, "1, 2\n3, 4\n");
    check_refused(NPY, VKMOE_ERROR_FILE, "not a .npy");
    write_json("x.pt", "PK\3\4 and so on");
    check_refused("x.pt", VKMOE_ERROR_UNSUPPORTED, "zip archive");
    check_refused(MODEL, VKMOE_ERROR_FILE, "folder");
    ADD("x", F32, 1, 2);
    write_safetensors(TENSORS, 0, 1);
    check_refused(TENSORS, VKMOE_ERROR_FILE, "named input; the file has x");
}

START_TEST(bf16_among_other_tensors) {
    const uint16_t data[] = {0xffff, 0, 0x3f80, 0x4000, 0x4040};
    write_with_header(TENSORS,
                      "{'mask': {'dtype': 'BOOL', 'shape': [2], 'data_offsets': [0, 2]}, "
                      "'input': {'dtype': 'BF16', 'shape': [1, 2, 2], 'data_offsets': [2, 10]}}",
                      data, sizeof data);
    check_counts_up(TENSORS, 2);
}

START_TEST(hash_layer_takes_token_ids) {
    vkmoe_description hashed = layer;
    vkmoe_batch batch = {0};
    hashed.hash_rows = 3;
    ADD("input", F32, 3, 2);
    write_safetensors(TENSORS, 0, 1);
    ASSERT_REFUSED(vkmoe_tokens_read(TENSORS, &hashed, &batch, &error), VKMOE_ERROR_FILE,
                   "routes by token id");
    ADD("token_ids", I32, 2);
    write_safetensors(TENSORS, 0, 1);
    ASSERT_REFUSED(vkmoe_tokens_read(TENSORS, &hashed, &batch, &error), VKMOE_ERROR_FILE,
                   "one id a token");
    ADD("token_ids", I64, 1, 3);
    write_safetensors(TENSORS, 0, 1);
    ASSERT_OK(vkmoe_tokens_read(TENSORS, &hashed, &batch, &error));
    ck_assert(batch.token_ids[0] == 0 && batch.token_ids[1] == 1 && batch.token_ids[2] == 2);
    vkmoe_tokens_free(&batch);
    hashed.hash_rows = 2;
    ASSERT_REFUSED(vkmoe_tokens_read(TENSORS, &hashed, &batch, &error), VKMOE_ERROR_FILE,
                   "token_ids[2] is 2, but must be from 0 to 1");
}

#define IDS MODEL "/ids"
#define BYTES(text) (text), sizeof(text) - 1

static void check_ids(const char *path) {
    vkmoe_ids list;
    ASSERT_OK(vkmoe_ids_read(path, 100, &list, &error));
    ck_assert_uint_eq(list.count, 3);
    ck_assert(list.ids[0] == 7 && list.ids[1] == 0 && list.ids[2] == 99);
    vkmoe_ids_free(&list);
}

static void check_ids_refused(const char *path, vkmoe_status status, const char *words) {
    vkmoe_ids list;
    ASSERT_REFUSED(vkmoe_ids_read(path, 100, &list, &error), status, words);
    ck_assert(strstr(error.message, path) && !list.ids && !list.count);
}

static const struct {
    const char *text;
    size_t size;
    const char *refusal;
} id_texts[] = {
    {BYTES("7,0,99"), NULL},
    {BYTES("\xef\xbb\xbf 7\t0\r\n099\r\n"), NULL},
    {BYTES("[[7, 0,\n 99, ]]\n"), NULL},
    {BYTES("\xff\xfe\x37\0,\0\x30\0\r\0\n\0\x39\0\x39\0"), NULL},
    {BYTES("\xff\xfe\x37\0\x39"), "line 1, column 1: '7?' is not an id"},
    {BYTES("\xff\xfe\x37\x01"), "'?' is not an id"},
    {BYTES("\xef\xbb\xbf\x31,\r\n2, 100"), "line 2, column 4: '100' is outside the vocabulary"},
    {BYTES("18446744073709551617"), "whose ids are 0 to 99"},
    {BYTES("1,,2"), "column 3: ',' is not an id"},
    {BYTES("1 -2"), "'-2' is not an id"},
    {BYTES("1.0e+00"), "'1.0e+00' is not an id"},
    {BYTES("1\0002 \x1b"), "'1?2' is not an id"},
    {BYTES("[1, 2"), "column 6: a ']' is missing"},
    {BYTES("[[1], [2]]"), "column 5: ',' does not belong to one list"},
    {BYTES("1] 2"), "column 2: ']' does not belong"},
    {BYTES(" []\n"), "there are no ids"},
};

START_TEST(ids_as_text) {
    write_bytes(IDS, id_texts[_i].text, id_texts[_i].size);
    if (id_texts[_i].refusal) check_ids_refused(IDS, VKMOE_ERROR_FILE, id_texts[_i].refusal);
    else check_ids(IDS);
}

START_TEST(ids_as_tensors) {
    const int64_t wide[] = {7, 0, 99, 100};
    write_npy(1, HEADER("<i8", "False", "1, 3"), wide, 3 * sizeof *wide);
    check_ids(NPY);
    write_npy(1, HEADER("<i8", "False", "4,"), wide, sizeof wide);
    check_ids_refused(NPY, VKMOE_ERROR_FILE, "token_ids[3] is 100, but must be from 0 to 99");
    write_npy(1, HEADER("<i8", "False", "2, 2"), wide, sizeof wide);
    check_ids_refused(NPY, VKMOE_ERROR_FILE, "must be one row");
    write_npy(1, HEADER("<f8", "False", "4,"), wide, sizeof wide);
    check_ids_refused(NPY, VKMOE_ERROR_UNSUPPORTED, "int32 or int64");
    ADD("x", I32, 2);
    write_safetensors(TENSORS, 0, 1);
    check_ids_refused(TENSORS, VKMOE_ERROR_FILE, "a tensor named token_ids");

    static const float logits[2 * 100];
    ASSERT_OK(vkmoe_logits_write(TENSORS, (int32_t[]){7, 0, 99}, 3, logits, 100, &error));
    check_ids(TENSORS);
    ASSERT_REFUSED(vkmoe_logits_write(TENSORS, (int32_t[]){7, 0}, 2, NULL, 100, &error),
                   VKMOE_ERROR_ARGUMENT, "the logits");
}

static vkmoe_status write_results(const char *path, uint32_t tokens) {
    int32_t ids[] = {3, 2, 1};
    const vkmoe_batch batch = {.tokens = tokens,
                               .output = (float *)counting,
                               .expert_ids = ids,
                               .expert_weights = (float *)counting + 9};
    return vkmoe_results_write(path, &layer, &batch, &error);
}

START_TEST(results_are_written) {
    size_t size;
    ASSERT_OK(write_results(NPY, 0));
    check_counts_up(NPY, 0);
    ASSERT_OK(write_results(NPY, 3));
    check_counts_up(NPY, 3);

    ASSERT_OK(write_results(TENSORS, 1));
    const uint8_t *bytes = read_bytes(TENSORS, &size);
    const char *header =
        "{\"output\":{\"dtype\":\"F32\",\"shape\":[1,2],\"data_offsets\":[0,8]},"
        "\"expert_ids\":{\"dtype\":\"I32\",\"shape\":[1,1],\"data_offsets\":[8,12]},"
        "\"expert_weights\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[12,16]}}";
    const uint32_t data[] = {0, 0x3f800000, 3, 0x41100000};
    ck_assert(bytes[0] % 8 == 0 && size == 8 + bytes[0] + sizeof data);
    ck_assert_mem_eq(bytes + 8, header, strlen(header));
    ck_assert_mem_eq(bytes + 8 + bytes[0], data, sizeof data);
}

START_TEST(failed_write_keeps_the_old_file) {
    ASSERT_OK(write_results(NPY, 1));
    struct rlimit usual;
    ck_assert(!getrlimit(RLIMIT_FSIZE, &usual) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    /* Check reports through a file, so nothing is asserted under the limit. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){140, usual.rlim_max});
    const vkmoe_status status = write_results(NPY, 3);
    setrlimit(RLIMIT_FSIZE, &usual);
    ASSERT_REFUSED(status, VKMOE_ERROR_FILE, "x.npy: cannot write");
    check_counts_up(NPY, 1);
    glob_t files;
    ck_assert(!glob(MODEL "/*", 0, NULL, &files) && files.gl_pathc == 1);
    globfree(&files);
    ASSERT_REFUSED(write_results("nowhere/x.npy", 1), VKMOE_ERROR_FILE, "cannot create");
    ASSERT_REFUSED(write_results(MODEL, 1), VKMOE_ERROR_FILE, "cannot write");
}

START_TEST(writing_follows_a_link) {
    ASSERT_OK(write_results(NPY, 1));
    ck_assert(!symlink(NPY, "link.npy"));
    ASSERT_OK(write_results("link.npy", 2));
    check_counts_up(NPY, 2);
}

static const char *keep_unless_equal(const vkmoe_file_start *file, const void *text) {
    return file->size == strlen(text) && !strcmp(file->text, text) ? NULL : "another text";
}

START_TEST(guard_lets_only_judged_files_go) {
    const vkmoe_file_guard guard = {"--to", {NULL, "read"}, keep_unless_equal, "old"};
    write_bytes("earlier", "old", 3);
    write_bytes("read", "old", 3);
    write_bytes("other", "older", 5);
    ck_assert(!symlink("read", "soft") && !link("read", "hard"));
    ASSERT_OK(vkmoe_file_may_replace("absent", &guard, &error));
    ASSERT_OK(vkmoe_file_may_replace("earlier", &guard, &error));
    static const char *const kept[][2] = {
        {"other", "--to will not replace other, which is another text"},
        {"read", "the input"},
        {"soft", "the input"},
        {"hard", "the input"},
        {MODEL, "not a regular file"}};
    for (size_t i = 0; i < VKMOE_COUNT(kept); i++)
        ASSERT_REFUSED(vkmoe_file_may_replace(kept[i][0], &guard, &error), VKMOE_ERROR_FILE,
                       kept[i][1]);
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("tokens", &tests);
    tcase_add_test(tests, npy_in_every_form);
    tcase_add_loop_test(tests, ids_as_text, 0, VKMOE_COUNT(id_texts));
    tcase_add_test(tests, ids_as_tensors);
    tcase_add_loop_test(tests, bad_npy_is_refused, 0, VKMOE_COUNT(bad_headers));
    tcase_add_test(tests, other_files_are_refused);
    tcase_add_test(tests, bf16_among_other_tensors);
    tcase_add_test(tests, hash_layer_takes_token_ids);
    tcase_add_test(tests, results_are_written);
    tcase_add_test(tests, failed_write_keeps_the_old_file);
    tcase_add_test(tests, writing_follows_a_link);
    tcase_add_test(tests, guard_lets_only_judged_files_go);
    return suite;
}
