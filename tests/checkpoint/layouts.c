/* Every way of storing experts yields views of the right stored values. */
#include "checkpoint/fixture.h"

/* Where a view's weight (r, c) lies in a tensor, and its scale in another. */
typedef struct place {
    const char *name; /* may take the expert's number */
    uint32_t first_row, row_step, rows_each;
    bool transposed;
    const char *scales;
    uint32_t block_rows, block_columns;
} place;

static float expected_at(place at, const vkmoe_matrix *view, uint32_t expert, size_t row,
                         size_t column) {
    char name[64];
    const size_t stack = at.rows_each ? expert : 0;
    row = at.first_row + row * (at.row_step ? at.row_step : 1);
    snprintf(name, sizeof name, at.name, expert);
    const float value = stored_value(
        name, stack * at.rows_each * view->columns +
                  (at.transposed ? column * at.rows_each + row : row * view->columns + column));
    if (!at.scales) return value;
    const size_t down = (at.rows_each + at.block_rows - 1) / at.block_rows;
    const size_t across = (view->columns + at.block_columns - 1) / at.block_columns;
    snprintf(name, sizeof name, at.scales, expert);
    return value * stored_value(name, (stack * down + row / at.block_rows) * across +
                                          column / at.block_columns);
}

static void check_view(const vkmoe_matrix *view, uint32_t expert, place at) {
    float values[2 * WIDTH];
    ck_assert_uint_gt(view->rows, 0);
    for (uint32_t row = 0; row < view->rows; row++) {
        vkmoe_matrix_decode_row(view, row, values);
        for (uint32_t column = 0; column < view->columns; column++)
            if (values[column] != expected_at(at, view, expert, row, column))
                ck_abort_msg("%s differs in expert %u at %u, %u", at.name, expert, row, column);
    }
}

static void check_experts(place gate, place up, place down) {
    for (uint32_t i = 0; i < EXPERTS; i++) {
        check_view(&weights->experts[i].gate, i, gate);
        check_view(&weights->experts[i].up, i, up);
        check_view(&weights->experts[i].down, i, down);
    }
}

/* `whole` has the names of the fused tensor, and `down` those of the other. */
static void check_fused(place whole, bool interleaved, place down) {
    whole.rows_each = 2 * WIDTH;
    whole.row_step = interleaved ? 2 : 1;
    down.rows_each = HIDDEN;
    place up = whole;
    up.first_row = interleaved ? 1 : WIDTH;
    check_experts(whole, up, down);
}

static void load_folder(const char *family, const char *keys, const char *router) {
    ADD(router, F32, EXPERTS, HIDDEN);
    write_config(family, keys);
    write_safetensors(WEIGHTS, 0, 1);
    ASSERT_OK(load_model(MODEL));
    check_view(&weights->router, 0, (place){.name = router});
}

static void load_gguf(stored_type router) {
    ADD("ffn_gate_inp.weight", router, EXPERTS, HIDDEN);
    write_gguf("a.gguf",
               "general.architecture=llama llama.block_count=1 llama.embedding_length=64 "
               "llama.expert_count=4 llama.expert_used_count=2",
               0, 1);
    ASSERT_OK(load_model("a.gguf"));
    ck_assert_int_eq(weights->router.format, VKMOE_FORMAT_F32);
    check_view(&weights->router, 0, (place){.name = "ffn_gate_inp.weight"});
}

static const struct {
    const char *family, *prefix, *router, *gate, *up, *down;
} separate[] = {
    {"qwen3_moe", "model.layers.0.mlp.", "gate.weight", "experts.%u.gate_proj.weight",
     "experts.%u.up_proj.weight", "experts.%u.down_proj.weight"},
    {"mixtral", "model.layers.0.block_sparse_moe.", "gate.weight", "experts.%u.w1.weight",
     "experts.%u.w3.weight", "experts.%u.w2.weight"},
    {NULL, "blk.0.", NULL, "ffn_gate.%u.weight", "ffn_up.%u.weight", "ffn_down.%u.weight"},
};

START_TEST(tensors_for_each_expert) {
    set_prefix(separate[_i].prefix);
    add_experts(separate[_i].gate, separate[_i].up, separate[_i].down, F32);
    if (separate[_i].family) load_folder(separate[_i].family, "", separate[_i].router);
    else load_gguf(F32);
    check_experts((place){.name = separate[_i].gate}, (place){.name = separate[_i].up},
                  (place){.name = separate[_i].down});
}

static const struct {
    const char *family, *prefix, *router, *gate_up, *down;
} fused[] = {
    {"olmoe", "model.layers.0.mlp.", "gate.weight", "experts.gate_up_proj", "experts.down_proj"},
    {"mixtral", "model.layers.0.mlp.", "gate.weight", "experts.gate_up_proj", "experts.down_proj"},
    {"granitemoe", "model.layers.0.block_sparse_moe.", "router.layer.weight", "input_linear.weight",
     "output_linear.weight"},
    {"granitemoe", "model.layers.0.block_sparse_moe.", "router.weight", "experts.gate_up_proj",
     "experts.down_proj"},
    {NULL, "blk.0.", NULL, "ffn_gate_up_exps.weight", "ffn_down_exps.weight"},
};

START_TEST(fused_tensors) {
    set_prefix(fused[_i].prefix);
    ADD(fused[_i].gate_up, F32, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD(fused[_i].down, F32, EXPERTS, HIDDEN, WIDTH);
    if (fused[_i].family) load_folder(fused[_i].family, "", fused[_i].router);
    else load_gguf(Q8_0);
    check_fused((place){.name = fused[_i].gate_up}, false, (place){.name = fused[_i].down});
}

static place scaled(const char *name, const char *scales, uint32_t block_rows) {
    return (place){.name = name, .scales = scales, .block_rows = block_rows, .block_columns = 32};
}

/* The up half starts in the middle of a block of scales. */
START_TEST(fused_fp8) {
    const stored_type type = (stored_type[]){F32, F16, BF16}[_i];
    set_prefix("model.layers.0.mlp.");
    ADD("experts.gate_up_proj", FP8, EXPERTS, 2 * WIDTH, HIDDEN);
    ADD("experts.gate_up_proj_scale_inv", type, EXPERTS, 3, 2);
    ADD("experts.down_proj", FP8, EXPERTS, HIDDEN, WIDTH);
    ADD("experts.down_proj_scale_inv", type, EXPERTS, 1, 3);
    load_folder("qwen3_moe", FP8_BLOCKS, "gate.weight");
    check_fused(scaled("experts.gate_up_proj", "experts.gate_up_proj_scale_inv", 64), false,
                scaled("experts.down_proj", "experts.down_proj_scale_inv", 64));

    write_config("qwen3_moe", "");
    ASSERT_REFUSED(load_model(MODEL), VKMOE_ERROR_UNSUPPORTED, "weight_block_size");
}

static const struct {
    const char *family, *prefix;
    stored_type type, scale_type;
} v4[] = {
    {"deepseek_v4", "layers.0.ffn.", FP8, F32},
    {"deepseek_v4", "model.layers.0.ffn.", FP8, E8M0},
    {"deepseek_v41_text", "layers.0.ffn.", FP4, E8M0},
};

START_TEST(v4_experts) {
    const uint32_t rows = v4[_i].type == FP4 ? 1 : 64;
    set_prefix(v4[_i].prefix);
    add_experts("experts.%u.w1.weight", "experts.%u.w3.weight", "experts.%u.w2.weight",
                v4[_i].type);
    for (int i = 0; i < 3 * EXPERTS; i++) {
        char name[32];
        snprintf(name, sizeof name, "experts.%d.w%d.scale", i / 3, i % 3 + 1);
        if (i % 3 == 1) ADD(name, v4[_i].scale_type, HIDDEN / rows, WIDTH / 32);
        else ADD(name, v4[_i].scale_type, (WIDTH + rows - 1) / rows, HIDDEN / 32);
    }
    ADD("gate.bias", F32, EXPERTS);
    if (v4[_i].type == FP4) ADD("gate.bias_vl", F32, EXPERTS);
    load_folder(v4[_i].family, FP8_BLOCKS, "gate.weight");
    check_view(&weights->selection_bias, 0, (place){.name = "gate.bias"});
    check_experts(scaled("experts.%u.w1.weight", "experts.%u.w1.scale", rows),
                  scaled("experts.%u.w3.weight", "experts.%u.w3.scale", rows),
                  scaled("experts.%u.w2.weight", "experts.%u.w2.scale", rows));
}

static void load_gpt_oss(void) {
    ADD("experts.gate_up_proj_bias", F32, EXPERTS, 2 * WIDTH);
    ADD("experts.down_proj_bias", F32, EXPERTS, HIDDEN);
    ADD("router.bias", F32, EXPERTS);
    load_folder("gpt_oss", "", "router.weight");
    check_view(&weights->router_bias, 0, (place){.name = "router.bias"});
    for (uint32_t i = 0; i < EXPERTS; i++) {
        const vkmoe_expert *expert = &weights->experts[i];
        check_view(&expert->down_bias, i, (place){"experts.down_proj_bias", .rows_each = 1});
        place pairs = {"experts.gate_up_proj_bias", .rows_each = 2, .transposed = true};
        check_view(&expert->gate_bias, i, pairs);
        pairs.first_row = 1;
        check_view(&expert->up_bias, i, pairs);
    }
}

START_TEST(gpt_oss_unquantised_is_transposed) {
    set_prefix("model.layers.0.mlp.");
    ADD("experts.gate_up_proj", F32, EXPERTS, HIDDEN, 2 * WIDTH);
    ADD("experts.down_proj", F32, EXPERTS, WIDTH, HIDDEN);
    load_gpt_oss();
    check_fused((place){"experts.gate_up_proj", .transposed = true}, true,
                (place){"experts.down_proj", .transposed = true});
}

START_TEST(gpt_oss_mxfp4) {
    set_prefix("model.layers.0.mlp.");
    ADD("experts.gate_up_proj_blocks", FP4, EXPERTS, 2 * WIDTH, HIDDEN / 32, 16);
    ADD("experts.gate_up_proj_scales", E8M0, EXPERTS, 2 * WIDTH, HIDDEN / 32);
    ADD("experts.down_proj_blocks", FP4, EXPERTS, HIDDEN, WIDTH / 32, 16);
    ADD("experts.down_proj_scales", E8M0, EXPERTS, HIDDEN, WIDTH / 32);
    load_gpt_oss();
    check_fused(scaled("experts.gate_up_proj_blocks", "experts.gate_up_proj_scales", 1), true,
                scaled("experts.down_proj_blocks", "experts.down_proj_scales", 1));
}

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = fixture_suite("layouts", &tests);
    tcase_add_loop_test(tests, tensors_for_each_expert, 0, VKMOE_COUNT(separate));
    tcase_add_loop_test(tests, fused_tensors, 0, VKMOE_COUNT(fused));
    tcase_add_loop_test(tests, fused_fp8, 0, 3);
    tcase_add_loop_test(tests, v4_experts, 0, VKMOE_COUNT(v4));
    tcase_add_test(tests, gpt_oss_unquantised_is_transposed);
    tcase_add_test(tests, gpt_oss_mxfp4);
    return suite;
}
