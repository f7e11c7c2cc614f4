/* GGUF files: each architecture's rules, split files, and damage. */
#include "checkpoint/fixture.h"

#include <unistd.h>

#define FILE_NAME MODEL "/a.gguf"
#define PART(number) MODEL "/a-0000" #number "-of-00003.gguf"
#define V3_KEYS "expert_gating_func=2 expert_weights_norm=1 expert_weights_scale=2.5 "

enum { BIAS = 1, SHARED = 2, SHARED_GATE = 4, HASH = 8, EXPERT_BIASES = 16, IMAGE_BIAS = 32 };

static void add_layer(unsigned extras) {
    set_prefix("blk.0.");
    ADD("ffn_norm.weight", F32, HIDDEN);
    ADD("attn_q.weight", IQ2_XS, 256);
    ADD("ffn_gate_exps.weight", Q8_0, EXPERTS, WIDTH, HIDDEN);
    ADD("ffn_up_exps.weight", F16, EXPERTS, WIDTH, HIDDEN);
    ADD("ffn_down_exps.weight", F32, EXPERTS, HIDDEN, WIDTH);
    ADD("ffn_gate_inp.weight", F32, EXPERTS, HIDDEN);
    if (extras & BIAS) ADD("exp_probs_b.bias", F32, EXPERTS);
    if (extras & IMAGE_BIAS) ADD("exp_probs_b_vl.bias", F32, EXPERTS);
    if (extras & SHARED_GATE) ADD("ffn_gate_inp_shexp.weight", F32, HIDDEN);
    if (extras & HASH) ADD("ffn_gate_tid2eid.weight", I32, VOCABULARY, TOP_K);
    if (extras & SHARED) {
        ADD("ffn_gate_shexp.weight", F32, 40, HIDDEN);
        ADD("ffn_up_shexp.weight", F32, 40, HIDDEN);
        ADD("ffn_down_shexp.weight", F32, HIDDEN, 40);
    }
    if (extras & EXPERT_BIASES) {
        ADD("ffn_gate_inp.bias", F32, EXPERTS);
        ADD("ffn_gate_exps.bias", F32, EXPERTS, WIDTH);
        ADD("ffn_up_exps.bias", F32, EXPERTS, WIDTH);
        ADD("ffn_down_exps.bias", F32, EXPERTS, HIDDEN);
    }
}

/* Puts the architecture before each key that has no scope. The first of two keys counts. */
static const char *keys_of(const char *architecture, const char *keys) {
    static char all[1024];
    char plain[512];
    snprintf(plain, sizeof plain,
             "%s block_count=1 embedding_length=64 expert_count=4 expert_used_count=2", keys);
    int length = snprintf(all, sizeof all, "general.architecture=%s", architecture);
    for (const char *key = strtok(plain, " "); key; key = strtok(NULL, " ")) {
        const bool scoped = strcspn(key, ".") < strcspn(key, "=");
        length += snprintf(all + length, sizeof all - length, " %s%s%s", scoped ? "" : architecture,
                           scoped ? "" : ".", key);
    }
    return all;
}

static const struct {
    const char *architecture, *keys;
    unsigned extras;
    const char *rules;
} architectures[] = {
    {"deepseek", "", SHARED, "softmax shared 40"},
    {"deepseek2", "expert_weights_scale=0.0", 0, "softmax"},
    {"deepseek2", "expert_gating_func=3", 0, "softmax norm"},
    {"deepseek2", "expert_group_count=2 expert_group_used_count=1", 0, "softmax 2/1 best 1"},
    {"deepseek2", "block_count=47 vocab_size=154880", BIAS, "sigmoid bias"},
    {"deepseek32", V3_KEYS "expert_group_count=2 expert_group_used_count=1", BIAS | SHARED,
     "sigmoid bias 2/1 best 2 norm x2.5 shared 40"},
    {"deepseek4", "expert_gating_func=4 hash_layer_count=1 swiglu_clamp_exp=10.0", HASH | SHARED,
     "softplus hash 5 shared 40 clamp 10"},
    {"deepseek41", "block_count=2 swiglu_clamp_exp=3.0,4.0 swiglu_clamp_shexp=5.0,6.0",
     BIAS | SHARED, "softplus bias shared 40 clamp 3 and 5"},
    {"deepseek41", "", BIAS | IMAGE_BIAS, "softplus bias"},
    {"deepseek4", "hash_layer_count=1", HASH | IMAGE_BIAS, "softplus hash 5"},
    {"deepseek2", "expert_weights_scale=2.446 expert_gating_func=2", BIAS, "sigmoid bias x2.446"},
    {"deepseek2", "expert_weights_scale=2.827 expert_gating_func=2", BIAS, "sigmoid bias x2.827"},
    {"glm4moe", "expert_weights_norm=1", BIAS, "sigmoid bias norm"},
    {"qwen2moe", "", SHARED | SHARED_GATE, "softmax gated 40"},
    {"olmoe", "", 0, "softmax"},
    {"qwen3moe", "", 0, "softmax norm"},
    {"granitemoe", "", 0, "softmax norm"},
    {"llama", "split.count=0", 0, "softmax norm"},
    {"gpt-oss", "", EXPERT_BIASES, "softmax norm clamp 7 gpt-oss"},
};

START_TEST(architecture_gives_its_rules) {
    add_layer(architectures[_i].extras);
    write_gguf("blob", keys_of(architectures[_i].architecture, architectures[_i].keys), 0, 1);
    ASSERT_OK(load_model("blob"));
    ck_assert_str_eq(rules_of(0), architectures[_i].rules);
    const vkmoe_expert_description *routed = &weights->description.routed;
    ck_assert(routed->width == WIDTH && routed->gate_format == VKMOE_FORMAT_Q8_0);
    ck_assert(routed->up_format == VKMOE_FORMAT_F16 && routed->down_format == VKMOE_FORMAT_F32);
}

START_TEST(lost_groups_are_never_guessed) {
    add_layer(BIAS);
    write_gguf(FILE_NAME, keys_of("deepseek2", V3_KEYS), 0, 1);
    ASSERT_REFUSED(load_model(FILE_NAME), VKMOE_ERROR_ARGUMENT, "config.json, or");
    ck_assert(strstr(error.message, "--groups none") && strstr(error.message, "groups_kept"));
    ASSERT_OK(open_model(FILE_NAME, &(vkmoe_checkpoint_params){.groups = 2, .groups_kept = 1}));
    ck_assert_str_eq(rules_of(0), "sigmoid bias 2/1 best 2 norm x2.5");
    ASSERT_OK(open_model(FILE_NAME, &(vkmoe_checkpoint_params){.groups = 1, .groups_kept = 1}));
    ck_assert_str_eq(rules_of(0), "sigmoid bias norm x2.5");
    write_gguf("kimi.gguf", keys_of("deepseek2", V3_KEYS "expert_count=384"), 0, 1);
    ASSERT_OK(open_model("kimi.gguf", NULL));
}

static const struct {
    const char *architecture, *keys;
    unsigned extras;
    vkmoe_status status;
    const char *words;
} refusals[] = {
    {"deepseek2", "expert_count=160", 0, VKMOE_ERROR_ARGUMENT, "config.json, or"},
    {"deepseek2", "expert_count=64 expert_gating_func=2", 0, VKMOE_ERROR_ARGUMENT,
     "config.json, or"},
    {"deepseek2", V3_KEYS "expert_count=256", 0, VKMOE_ERROR_ARGUMENT, "--groups 8,4"},
    {"glm4moe", "", BIAS | IMAGE_BIAS, VKMOE_ERROR_UNSUPPORTED, "exp_probs_b_vl"},
    {"deepseek2", "expert_count=160 expert_weights_scale=16.0", 0, VKMOE_ERROR_ARGUMENT,
     "--groups 8,3"},
    {"deepseek2", "expert_group_count=2", 0, VKMOE_ERROR_FILE, "used_count is missing"},
    {"deepseek2", "expert_gating_func=5", 0, VKMOE_ERROR_UNSUPPORTED, "gating_func is 5"},
    {"deepseek2", "expert_gating_func=3", BIAS, VKMOE_ERROR_UNSUPPORTED, "exp_probs_b"},
    {"deepseek2", "expert_shared_count=1", 0, VKMOE_ERROR_FILE, "shexp.weight is missing"},
    {"deepseek2", "block_count=2 leading_dense_block_count=1", 0, VKMOE_ERROR_ARGUMENT, "dense"},
    {"deepseek4", "block_count=3 swiglu_clamp_exp=1.0,2.0", 0, VKMOE_ERROR_FILE, "each layer"},
    {"deepseek4", "", HASH | BIAS, VKMOE_ERROR_UNSUPPORTED, "unknown tensor"},
    {"llama", "expert_count=0", 0, VKMOE_ERROR_UNSUPPORTED, "dense model"},
    {"llama", "expert_count=5", 0, VKMOE_ERROR_FILE, "must be [5, 64]"},
    {"llama", "expert_count=four", 0, VKMOE_ERROR_FILE, "expert_count must be one number"},
    {"llama", "expert_count=4.5", 0, VKMOE_ERROR_FILE, "whole number"},
    {"llama", "block_count=0", 0, VKMOE_ERROR_UNSUPPORTED, "1 to 10000"},
    {"llama", "general.alignment=0", 0, VKMOE_ERROR_FILE, "alignment"},
    {"llama", "split.count=2", 0, VKMOE_ERROR_FILE, "must end in -00001-of-00002.gguf"},
    {"granitemoe", "", SHARED, VKMOE_ERROR_UNSUPPORTED, "unknown tensor"},
    {"llama4", "", 0, VKMOE_ERROR_UNSUPPORTED, "not a supported family"},
};

START_TEST(bad_keys_are_refused) {
    add_layer(refusals[_i].extras);
    write_gguf(FILE_NAME, keys_of(refusals[_i].architecture, refusals[_i].keys), 0, 1);
    ASSERT_REFUSED(load_model(FILE_NAME), refusals[_i].status, refusals[_i].words);
}

START_TEST(codebook_type_is_named) {
    add_layer(0);
    ADD("ffn_up_exps.weight", IQ2_XS, EXPERTS, WIDTH, HIDDEN);
    write_gguf(FILE_NAME, keys_of("llama", ""), 0, 1);
    ASSERT_REFUSED(load_model(FILE_NAME), VKMOE_ERROR_UNSUPPORTED, "is IQ2_XS");
}

START_TEST(any_part_opens_all) {
    add_layer(0);
    write_gguf(PART(1), keys_of("llama", "split.no=0 split.count=3 split.tensors.count=6"), 6, 1);
    write_gguf(PART(2), "split.no=1 split.count=3", 0, 2);
    ASSERT_REFUSED(load_model(PART(1)), VKMOE_ERROR_FILE, "part 3 of 3 is missing");
    write_gguf(PART(3), "split.no=1 split.count=3", 1, 2);
    ASSERT_REFUSED(load_model(PART(1)), VKMOE_ERROR_FILE, "unlike its name");
    write_gguf(PART(3), "split.no=2 split.count=3", 0, 2);
    ASSERT_REFUSED(load_model(PART(1)), VKMOE_ERROR_FILE, "two tensors named");
    write_gguf(PART(3), "split.no=2 split.count=3", 3, 2);
    ASSERT_REFUSED(load_model(PART(1)), VKMOE_ERROR_FILE, "the parts hold 5");
    write_gguf(PART(3), "split.no=2 split.count=3", 1, 2);
    ASSERT_OK(load_model(PART(1)));
    ASSERT_OK(load_model(PART(3)));
    ck_assert_str_eq(rules_of(0), "softmax norm");
}

START_TEST(every_truncation_is_refused) {
    size_t size;
    add_layer(0);
    write_gguf(FILE_NAME, keys_of("llama", ""), 0, 1);
    read_bytes(FILE_NAME, &size);
    for (size--; size >= 4; size -= size > 2000 ? 997 : 1) {
        ck_assert(!truncate(FILE_NAME, (off_t)size));
        ASSERT_REFUSED(load_model(FILE_NAME), VKMOE_ERROR_FILE, "truncated");
    }
}

/* A changed header may still be valid, but then every view must be inside the file. */
START_TEST(damaged_header_is_harmless) {
    size_t size, refused = 0;
    add_layer(0);
    write_gguf(FILE_NAME, keys_of("llama", ""), 0, 1);
    uint8_t *bytes = read_bytes(FILE_NAME, &size);
    for (size_t i = 0; i < 560; i++) {
        bytes[i] ^= 0xe0;
        write_bytes(FILE_NAME, bytes, size);
        bytes[i] ^= 0xe0;
        if (load_model(FILE_NAME) != VKMOE_OK) {
            ck_assert_msg(strstr(error.message, "a.gguf: "), "%s", error.message);
            refused++;
            continue;
        }
        float row[WIDTH];
        vkmoe_matrix_decode_row(&weights->experts[EXPERTS - 1].down, HIDDEN - 1, row);
    }
    ck_assert_uint_gt(refused, 400);
}

static bool list_value(void *listing, const vkmoe_key_value *value) {
    fprintf(listing, "%.*s %d/%d ", (int)value->key_bytes, value->key, (int)value->index,
            (int)value->count);
    if (value->text) fprintf(listing, "%.*s; ", (int)value->text_bytes, value->text);
    else fprintf(listing, "%g; ", value->number);
    return value->index < 1;
}

START_TEST(keys_are_visited_without_a_model) {
    char text[256] = "";
    FILE *listing = fmemopen(text, sizeof text, "w");
    write_gguf(FILE_NAME, "a.1=7 a.2=1.5,2.5,3.5 a.3=word", 0, 1);
    ASSERT_OK(vkmoe_gguf_visit_keys(FILE_NAME, list_value, listing, &error));
    write_bytes(FILE_NAME, "GGUF", 4);
    ck_assert_int_eq(vkmoe_gguf_visit_keys(FILE_NAME, list_value, listing, &error),
                     VKMOE_ERROR_FILE);
    fclose(listing);
    ck_assert_str_eq(text, "a.1 0/1 7; a.2 0/3 1.5; a.2 1/3 2.5; a.3 0/1 word; ");
    ck_assert_ptr_nonnull(strstr(error.message, "a.gguf: the file is truncated"));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("gguf", &tests);
    tcase_add_loop_test(tests, architecture_gives_its_rules, 0, VKMOE_COUNT(architectures));
    tcase_add_test(tests, lost_groups_are_never_guessed);
    tcase_add_loop_test(tests, bad_keys_are_refused, 0, VKMOE_COUNT(refusals));
    tcase_add_test(tests, codebook_type_is_named);
    tcase_add_test(tests, any_part_opens_all);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, damaged_header_is_harmless);
    tcase_add_test(tests, keys_are_visited_without_a_model);
    return suite;
}
