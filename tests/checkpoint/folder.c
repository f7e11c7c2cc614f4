/* Folders as downloads leave them: sharded, linked, partial or damaged. */
#include "checkpoint/fixture.h"

#include <sys/stat.h>
#include <unistd.h>

#define INDEX WEIGHTS ".index.json"
#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"

static void add_layer(void) {
    write_config("qwen3_moe", "");
    set_prefix("model.layers.0.mlp.");
    ADD("gate.weight", F32, EXPERTS, HIDDEN);
    add_experts("experts.%u.gate_proj.weight", "experts.%u.up_proj.weight",
                "experts.%u.down_proj.weight", F32);
}

static vkmoe_format described_format(void) {
    vkmoe_description layer;
    ASSERT_OK(vkmoe_checkpoint_describe(checkpoint, 0, &layer, &error));
    return layer.routed.gate_format;
}

START_TEST(any_file_names_the_folder) {
    static const char *const paths[] = {
        MODEL, MODEL "/", CONFIG, INDEX, MODEL "/1.safetensors", MODEL "/tokenizer.json"};
    add_layer();
    write_shards(3);
    write_json(MODEL "/tokenizer.json", "{}");
    for (size_t i = 0; i < VKMOE_COUNT(paths); i++) {
        ASSERT_OK(load_model(paths[i]));
        ck_assert_int_eq(described_format(), VKMOE_FORMAT_F32);
    }
    ck_assert_int_eq(chdir(MODEL), 0);
    ASSERT_OK(load_model("config.json"));
}

START_TEST(files_may_have_other_names) {
    add_layer();
    write_safetensors(MODEL "/layer.safetensors", 0, 1);
    ASSERT_OK(load_model(MODEL "/layer.safetensors"));
    write_json(MODEL "/other.json", "{'model_type': 'mixtral', " SHAPE "}");
    ASSERT_OK(open_model(MODEL "/other.json", NULL));
    ck_assert_str_eq(vkmoe_checkpoint_get_info(checkpoint)->family, "mixtral");
}

static vkmoe_format loaded_router(const char *path) {
    ASSERT_OK(load_model(path));
    return weights->router.format;
}

START_TEST(the_named_weights_are_those_that_run) {
    add_layer();
    write_shards(2);
    ADD("gate.weight", F16, EXPERTS, HIDDEN);
    write_safetensors(MODEL "/finetuned.safetensors", 0, 1);
    write_safetensors(MODEL "/no suffix", 0, 1);
    ck_assert_int_eq(loaded_router(MODEL "/finetuned.safetensors"), VKMOE_FORMAT_F16);
    ADD("gate.weight", BF16, EXPERTS, HIDDEN);
    write_safetensors(WEIGHTS, 0, 1);
    ck_assert_int_eq(loaded_router(MODEL), VKMOE_FORMAT_BF16);
    ck_assert_int_eq(loaded_router(WEIGHTS), VKMOE_FORMAT_BF16);
    ck_assert_int_eq(loaded_router(MODEL "/finetuned.safetensors"), VKMOE_FORMAT_F16);
    ck_assert_int_eq(loaded_router(MODEL "/no suffix"), VKMOE_FORMAT_F16);
    ck_assert_int_eq(loaded_router(MODEL "/1.safetensors"), VKMOE_FORMAT_F32);
    ck_assert(!rename(INDEX, MODEL "/other.json"));
    ck_assert_int_eq(loaded_router(MODEL "/other.json"), VKMOE_FORMAT_F32);
    ASSERT_REFUSED(load_model(MODEL "/0.safetensors"), VKMOE_ERROR_FILE, "is missing");
    write_json(MODEL "/finetuned.pt", "PK\x03\x04");
    ASSERT_REFUSED(load_model(MODEL "/finetuned.pt"), VKMOE_ERROR_UNSUPPORTED, "zip archive");
}

static const struct {
    const char *router, *other;
    vkmoe_status status;
    const char *words;
} partial_blocks[] = {
    {"model.layers.0.mlp.gate.weight", "model.layers.0.mlp.experts.0.gate_proj.qweight",
     VKMOE_ERROR_UNSUPPORTED,
     "unknown layout: vkmoe reads no tensor named model.layers.0.mlp.experts.0.gate_proj.q"},
    {"model.layers.0.mlp.router.weight", "lm_head.weight", VKMOE_ERROR_UNSUPPORTED,
     "mlp.router.weight"},
    {"h.0.ffn.gate.weight", "h.0.ffn.experts.w1", VKMOE_ERROR_UNSUPPORTED, "h.0.ffn.experts.w1"},
    {"model.layers.0.mlp.gate.weight", "model.layers.0.mlp.experts.3.up_proj.weight",
     VKMOE_ERROR_FILE, "incomplete"},
    {"model.layers.1.mlp.router.weight", "model.layers.0.mlp.experts.3.up_proj.weight",
     VKMOE_ERROR_FILE, "incomplete"},
};

START_TEST(unknown_layout_is_told_from_incomplete_weights) {
    write_config("qwen3_moe", "");
    ADD(partial_blocks[_i].router, F32, EXPERTS, HIDDEN);
    ADD(partial_blocks[_i].other, F32, 1);
    write_shards(1);
    ASSERT_REFUSED(load_model(MODEL), partial_blocks[_i].status, partial_blocks[_i].words);
    /* The index alone shows as much. */
    vkmoe_description layer;
    ck_assert(!remove(MODEL "/0.safetensors"));
    ASSERT_OK(open_model(MODEL, NULL));
    ck_assert_int_eq(vkmoe_checkpoint_describe(checkpoint, 0, &layer, &error),
                     partial_blocks[_i].status == VKMOE_ERROR_FILE ? VKMOE_OK
                                                                   : VKMOE_ERROR_UNSUPPORTED);
}

START_TEST(empty_shared_expert_adds_nothing) {
    add_layer();
    write_config("qwen2_moe", "'shared_expert_intermediate_size': 0");
    ADD("shared_expert.up_proj.weight", F32, 0);
    ADD("shared_expert_gate.weight", F32, 1, HIDDEN);
    write_shards(2);
    ASSERT_OK(load_model(MODEL));
    ck_assert_str_eq(rules_of(0), "softmax");
}

START_TEST(hub_cache_links_work) {
    add_layer();
    write_shards(1);
    ck_assert(!rename(CONFIG, "blob0") && !symlink("../blob0", CONFIG));
    ck_assert(!rename(MODEL "/0.safetensors", "blob1"));
    ck_assert(!symlink("../blob1", MODEL "/0.safetensors"));
    ASSERT_OK(load_model(CONFIG));
    ASSERT_OK(load_model(MODEL "/0.safetensors"));
}

START_TEST(other_shards_are_not_touched) {
    add_layer();
    set_prefix("");
    ADD("lm_head.weight", F32, 1);
    write_shards(14);
    write_json(MODEL "/13.safetensors", LFS_POINTER);
    ASSERT_OK(load_model(MODEL));
    const vkmoe_weights *again;
    ASSERT_OK(vkmoe_checkpoint_get_weights(checkpoint, 0, &again, &error));
    ck_assert_ptr_eq(again, weights);
}

START_TEST(missing_shards_still_describe) {
    add_layer();
    write_shards(2);
    ck_assert(!remove(MODEL "/1.safetensors"));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "1.safetensors: this shard is missing");
    ck_assert(vkmoe_checkpoint_get_info(checkpoint)->has_weights);
    ck_assert_int_eq(described_format(), VKMOE_FORMAT_BF16);
    ck_assert(!remove(MODEL "/0.safetensors"));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "0.safetensors: this shard is missing");
    ck_assert(!vkmoe_checkpoint_get_info(checkpoint)->has_weights);
    ck_assert_int_eq(described_format(), VKMOE_FORMAT_BF16);
}

START_TEST(damaged_shards_are_named) {
    const char *shard = MODEL "/1.safetensors";
    add_layer();
    write_shards(2);
    ck_assert(!truncate(shard, 9000));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "1.safetensors: the file is truncated");
    ck_assert(!truncate(shard, 20));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "truncated: its header");
    ck_assert(!truncate(shard, 0));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "empty");
    write_json(shard, LFS_POINTER);
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "git lfs pull");
    write_json(shard, "<!DOCTYPE html>");
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "not a safetensors file");
    write_safetensors(shard, 0, 2);
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "which the index puts there");
    ck_assert(!remove(shard) && !mkfifo(shard, 0600));
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "pipe");
}

START_TEST(folders_without_a_model_say_so) {
    ASSERT_REFUSED(load_model("nowhere"), VKMOE_ERROR_FILE, "nowhere: No such file");
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "no config.json");
    add_layer();
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "no weights");
    write_json(MODEL "/pytorch_model.bin", "PK");
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_UNSUPPORTED, "PyTorch .bin");
    write_json(INDEX, "{'weight_map': []}");
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "index.json: weight_map");
}

START_TEST(index_stays_in_its_folder) {
    static const char *const names[] = {"'../a'", "'b/../../a'", "'/a'", "'..\\\\a'",
                                        "'C:a'",  "''",          "null", "7"};
    add_layer();
    for (size_t i = 0; i < VKMOE_COUNT(names); i++) {
        write_json(INDEX, "{'weight_map': {'x': %s}}", names[i]);
        ASSERT_REFUSED(open_model(MODEL, NULL), VKMOE_ERROR_FILE, "no file inside");
    }
}

static const struct {
    const char *record, *words;
} records[] = {
    {"'dtype': 'F32', 'shape': [2], 'data_offsets': [0, 4]", "span 4 bytes"},
    {"'dtype': 'F32', 'shape': [4294967296, 4294967296], 'data_offsets': [0, 0]", "span 0 bytes"},
    {"'dtype': 'F32', 'shape': [1], 'data_offsets': [8, 4]", "ascending"},
    {"'dtype': 'F32', 'shape': [-1], 'data_offsets': [0, 4]", "a shape"},
    {"'dtype': 'F32', 'shape': [1,1,1,1,1,1,1,1,1], 'data_offsets': [0, 4]", "at most 8"},
    {"'shape': [1], 'data_offsets': [0, 4]", "needs a dtype"},
    {"'dtype': 'F32', 'shape': [1], 'data_offsets': [1, 5]", "truncated"},
};

START_TEST(bad_record_is_refused) {
    char header[128];
    snprintf(header, sizeof header, "{'x': {%s}}", records[_i].record);
    add_layer();
    write_with_header(WEIGHTS, header, "four", 4);
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, records[_i].words);
}

static const struct {
    const char *name;
    stored_type type;
    uint32_t shape[3];
    vkmoe_status status;
    const char *words;
} misfits[] = {
    {"gate.wobble",
     F32,
     {1},
     VKMOE_ERROR_UNSUPPORTED,
     "unknown tensor, model.layers.0.mlp.gate.wo"},
    {"experts.4.up_proj.weight", F32, {1}, VKMOE_ERROR_UNSUPPORTED, "unknown tensor"},
    {"experts.2.up_proj.weight", F32, {HIDDEN, WIDTH}, VKMOE_ERROR_FILE, "must be [96, 64]"},
    {"experts.2.up_proj.weight", F16, {WIDTH, HIDDEN}, VKMOE_ERROR_UNSUPPORTED, "same type"},
    {"experts.0.up_proj.weight", I32, {WIDTH, HIDDEN}, VKMOE_ERROR_UNSUPPORTED, "is I32"},
    {"experts.0.up_proj.weight", FP4, {WIDTH, HIDDEN / 2}, VKMOE_ERROR_FILE, "is missing"},
    {"gate.weight", FP8, {EXPERTS, HIDDEN}, VKMOE_ERROR_UNSUPPORTED, "F32, F16 or BF16"},
};

START_TEST(misfit_tensor_is_refused) {
    add_layer();
    add_tensor(misfits[_i].name, misfits[_i].type, misfits[_i].shape);
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_REFUSED(load_model(MODEL), misfits[_i].status, misfits[_i].words);
}

START_TEST(granite_with_a_shared_mlp_is_refused) {
    write_config("granitemoe", "");
    set_prefix("model.layers.0.");
    ADD("block_sparse_moe.router.layer.weight", F32, EXPERTS, HIDDEN);
    ADD("block_sparse_moe.input_linear.weight", F32, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD("block_sparse_moe.output_linear.weight", F32, EXPERTS, HIDDEN, WIDTH);
    ADD("input_layernorm.weight", F32, HIDDEN);
    ADD("shared_mlp.input_linear.weight", F32, 2 * WIDTH, HIDDEN);
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_UNSUPPORTED, "shared_mlp.input_linear");
}

START_TEST(hash_table_names_real_experts) {
    add_layer();
    write_config("deepseek_v4", "'num_hash_layers': 1");
    ADD("gate.tid2eid", I64, VOCABULARY, TOP_K);
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(load_model(MODEL));
    size_t size;
    uint8_t *bytes = read_bytes(WEIGHTS, &size);
    bytes[size - 8] = EXPERTS;
    write_bytes(WEIGHTS, bytes, size);
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_FILE, "hash");
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("folder", &tests);
    tcase_add_test(tests, any_file_names_the_folder);
    tcase_add_test(tests, files_may_have_other_names);
    tcase_add_test(tests, the_named_weights_are_those_that_run);
    tcase_add_loop_test(tests, unknown_layout_is_told_from_incomplete_weights, 0,
                        VKMOE_COUNT(partial_blocks));
    tcase_add_test(tests, empty_shared_expert_adds_nothing);
    tcase_add_test(tests, hub_cache_links_work);
    tcase_add_test(tests, other_shards_are_not_touched);
    tcase_add_test(tests, missing_shards_still_describe);
    tcase_add_test(tests, damaged_shards_are_named);
    tcase_add_test(tests, folders_without_a_model_say_so);
    tcase_add_test(tests, index_stays_in_its_folder);
    tcase_add_loop_test(tests, bad_record_is_refused, 0, VKMOE_COUNT(records));
    tcase_add_loop_test(tests, misfit_tensor_is_refused, 0, VKMOE_COUNT(misfits));
    tcase_add_test(tests, granite_with_a_shared_mlp_is_refused);
    tcase_add_test(tests, hash_table_names_real_experts);
    return suite;
}
