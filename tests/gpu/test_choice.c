/* Kernel choice keeps within the limits of every kind of device, for layers and heads up to the
 * largest. */
#include "gpu/choice_attention.h"
#include "gpu/scratch.h"
#include "support/suite.h"

#include <string.h>

#define DEVICE(shared_kib, subgroup)                                                               \
    .shared_bytes = (shared_kib) << 10, .max_workgroups = 65535, .subgroup_size = (subgroup)
#define PACKED .float16 = true, .packs_float16 = true
#define MATRIX(M, N, LANES, ROW_LANES)                                                             \
    PACKED, .matrix = {.m = (M), .n = (N), .k = 16, .lanes = (LANES), .map.row_lanes = (ROW_LANES)}

enum { NVIDIA };
static const struct {
    vkmoe_capabilities device;
    const char *path;
} DEVICES[] = {
    [NVIDIA] = {{DEVICE(48, 32), .max_threads = 1024, MATRIX(16, 8, 32, 4)}, "matrix-registers"},
    {{DEVICE(48, 32), .max_threads = 1024, MATRIX(16, 8, 32, 0)}, "matrix-shared"},
    {{DEVICE(48, 32), .max_threads = 1024}, "tiles-f32"},                               /* Pascal */
    {{DEVICE(32, 64), .max_threads = 1024, PACKED}, "tiles-f16"},                       /* Vega */
    {{DEVICE(32, 32), .max_threads = 1024, PACKED, .pair_dots = true}, "tiles-dot"},    /* RDNA2 */
    {{DEVICE(32, 32), .max_threads = 1024, MATRIX(16, 16, 32, 1)}, "matrix-shared"},    /* RDNA3 */
    {{DEVICE(32, 32), .max_threads = 1024, MATRIX(16, 16, 32, 2)}, "matrix-registers"}, /* RDNA4 */
    {{DEVICE(32, 32), .max_threads = 1024, MATRIX(16, 16, 32, 0)}, "matrix-shared"},
    {{DEVICE(32, 64), .max_threads = 256, MATRIX(16, 16, 64, 4)}, "matrix-registers"},
    {{DEVICE(32, 8), .max_threads = 512, MATRIX(8, 8, 8, 0), .lean = true},
     "matrix-shared"}, /* Arc A */
    {{DEVICE(32, 16), .max_threads = 1024, MATRIX(8, 16, 16, 0), .lean = true},
     "matrix-shared"}, /* Arc B */
    {{DEVICE(32, 8), .max_threads = 512, MATRIX(8, 8, 8, 0), .lean = true, .doubles_sums = true},
     "matrix-shared"},
    {{DEVICE(32, 8), .max_threads = 512, .float16 = true, .lean = true}, "tiles-f32"}, /* Iris Xe */
    {{DEVICE(32, 4), .max_threads = 128}, "tiles-f32"},
    {{DEVICE(32, 0), .max_threads = 128}, "tiles-f32"},
};

#define Q4_K(size)                                                                                 \
    {                                                                                              \
        .width = (size), .gate_format = VKMOE_FORMAT_Q4_K, .up_format = VKMOE_FORMAT_Q4_K,         \
        .down_format = VKMOE_FORMAT_Q4_K                                                           \
    }

enum { MOST_PIPELINES = 32 }; /* each delays the first start */

enum { V3 };
static const vkmoe_description LAYERS[] = {
    [V3] = {.hidden = 7168, .experts = 256, .top_k = 8, .routed = Q4_K(2048), .shared = Q4_K(2048)},
    {.hidden = 32, .experts = 1, .top_k = 1, .routed.width = 32},
    {.hidden = 128, .experts = 64, .top_k = 2, .routed.width = 256},
    {.hidden = 129, .experts = 1, .top_k = 1, .routed.width = 32},
    {.hidden = 33, .experts = VKMOE_MAX_EXPERTS, .top_k = VKMOE_MAX_TOP_K, .routed.width = 35},
    {.hidden = VKMOE_MAX_SIZE, .experts = 2048, .top_k = VKMOE_MAX_TOP_K, .routed = Q4_K(2048)},
    {.hidden = 2048,
     .experts = 8,
     .top_k = 2,
     .routed = Q4_K(VKMOE_MAX_SIZE),
     .shared.width = 1000,
     .shared_gated = true},
};

static void check_kernel(const vkmoe_capabilities *device, const vkmoe_kernel *kernel) {
    const vkmoe_constants *c = &kernel->constants;
    ck_assert_uint_le(c->THREADS, device->max_threads);
    if (c->SUBGROUP_SIZE) ck_assert_uint_eq(c->THREADS % c->SUBGROUP_SIZE, 0);
    ck_assert(kernel->arithmetic != VKMOE_IN_F16 || device->float16);
    ck_assert_uint_le(16 * c->SHARED_QUADS + 4 * (c->TILE_TOKENS + VKMOE_LEVELS),
                      device->shared_bytes);
    if (!vkmoe_is_matrix_tile(kernel->shader) || kernel->shader == VKMOE_SHADER_fused) return;
    const uint32_t lanes = device->matrix.m ? device->matrix.lanes : 32;
    ck_assert_uint_eq(c->THREADS, c->TILE_ROWS / c->STRIP * c->TOKEN_GROUPS * lanes);
    ck_assert_uint_eq(c->TILE_TOKENS % (c->TOKEN_GROUPS * c->MATRIX_M), 0);
    ck_assert_uint_eq(c->STEP_PIECES * VKMOE_PIECE % c->STAGE_COLUMNS, 0);
}

static void check_kernels(const vkmoe_capabilities *device, const vkmoe_choice *choice) {
    for (uint32_t job = 0; job < VKMOE_JOB_COUNT; job++)
        if (choice->kernels[job].shader != VKMOE_SHADER_NONE)
            check_kernel(device, &choice->kernels[job]);
    ck_assert_uint_ge(choice->chunk_tokens, 1);
    uint32_t pipelines = 0;
    for (const vkmoe_kernel *kernel = choice->kernels; kernel < choice->kernels + VKMOE_JOB_COUNT;
         kernel++) {
        const vkmoe_kernel *first = choice->kernels;
        while (memcmp(first, kernel, sizeof *kernel) != 0) first++;
        pipelines += first == kernel && kernel->shader != VKMOE_SHADER_NONE;
    }
    ck_assert_uint_le(pipelines, MOST_PIPELINES);
}

static void plan_for(const vkmoe_capabilities *device, const vkmoe_description *layer,
                     vkmoe_plan *plan) {
    vkmoe_error error;
    ASSERT_OK(vkmoe_description_validate(layer, &error));
    plan->description = *layer;
    vkmoe_choose(device, layer, &(vkmoe_wishes){.tokens = {false, layer->hidden, layer->hidden}},
                 &plan->choice);
}

START_TEST(kernels_and_grids_fit) {
    const vkmoe_capabilities *device = &DEVICES[_i].device;
    for (const vkmoe_description *layer = LAYERS; layer < LAYERS + VKMOE_COUNT(LAYERS); layer++) {
        vkmoe_plan plan;
        plan_for(device, layer, &plan);
        const bool quantised =
            layer->routed.gate_format && (!layer->shared.width || layer->shared.gate_format);
        const bool fuses = device->matrix.m && !device->lean;
        ck_assert_str_eq(vkmoe_plan_get_path(&plan, 512),
                         layer->hidden <= 128 && fuses ? "matrix-fused"
                         : layer->hidden > 128 && (device->matrix.m || device->pair_dots ||
                                                   (quantised && device->float16))
                             ? DEVICES[_i].path
                             : "tiles-f32");
        check_kernels(device, &plan.choice);
        for (uint32_t job = VKMOE_JOB_SCORE_MANY; job <= VKMOE_JOB_SELECT_MANY; job++)
            ck_assert_uint_le(VKMOE_CEIL(plan.choice.chunk_tokens,
                                         plan.choice.kernels[job].constants.TILE_TOKENS),
                              device->max_workgroups);
        ck_assert_uint_le(plan.choice.few_tokens * layer->top_k, device->max_workgroups);
        ck_assert_uint_le(vkmoe_scratch_of(&plan, plan.choice.chunk_tokens, 0).tiles_per_class,
                          device->max_workgroups);
    }
}
END_TEST

static void check_attention(const vkmoe_capabilities *device, const vkmoe_attention *a,
                            bool decoding) {
    const vkmoe_kernel kernel = vkmoe_attention_kernel(device, a, decoding);
    const vkmoe_constants *c = &kernel.constants;
    check_kernel(device, &kernel);
    ck_assert_uint_ge(c->TILE_TOKENS, VKMOE_MAX(c->MATRIX_M, VKMOE_LEAST_TILE_ROWS));
    ck_assert_uint_eq(c->THREADS % c->TILE_TOKENS, 0);
    ck_assert_uint_eq(c->STRIP % c->MATRIX_N, 0);
    ck_assert_uint_eq(c->RUN_COLUMNS % (c->TILE_ROWS / c->STRIP * c->MATRIX_N), 0);
    ck_assert_uint_eq(c->TILE_ROWS % c->STAGE_KEYS + c->STAGE_KEYS % c->MATRIX_K, 0);
    if (device->matrix.m && device->matrix.lanes <= 32 && vkmoe_key_columns(a) <= 576)
        ck_assert_int_eq(kernel.shader, VKMOE_SHADER_attend_matrix);
    for (uint32_t tokens = 1; tokens <= 1024; tokens *= 4) {
        const uint32_t splits = vkmoe_choose_splits(c, tokens, tokens, VKMOE_MAX_CONTEXT);
        ck_assert(splits == 1 || splits * tokens * a->heads <= VKMOE_MOST_SPLIT_ROWS);
    }
}

START_TEST(every_head_has_a_tile) {
    for (uint32_t size = 16; size <= VKMOE_MAX_HEAD_SIZE; size += 8)
        for (uint32_t heads = 1; heads <= 125; heads *= 5) {
            const vkmoe_attention grouped = {heads,
                                             1,
                                             size,
                                             size,
                                             .head_norm = VKMOE_HEAD_NORM_EACH,
                                             .rope.size = size},
                                  latent = {heads, 1, 64, 64, .latent = size - 8, .rope.size = 8};
            for (int decoding = 0; decoding < 2; decoding++) {
                check_attention(&DEVICES[_i].device, &grouped, decoding);
                check_attention(&DEVICES[_i].device, &latent, decoding);
            }
        }
}
END_TEST

START_TEST(every_knob_keeps_within_the_limits) {
    vkmoe_capabilities device = DEVICES[_i].device;
    device.int8 = true;
    if (device.matrix.m) device.matrix.byte_k = 32, device.matrix.scales_bytes = true;
    for (const vkmoe_description *layer = LAYERS; layer < LAYERS + VKMOE_COUNT(LAYERS); layer++)
        for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
            const vkmoe_knob_info *info = vkmoe_knob_describe((vkmoe_knob)knob);
            for (uint32_t i = 0; i < info->value_count; i++) {
                vkmoe_wishes wishes = {.tokens = {false, layer->hidden, layer->hidden}};
                wishes.knobs[knob] = info->values[i];
                vkmoe_choice choice;
                vkmoe_choose(&device, layer, &wishes, &choice);
                check_kernels(&device, &choice);
            }
        }
}
END_TEST

START_TEST(scratch_for_some_tokens_serves_fewer) {
    for (const vkmoe_description *layer = LAYERS; layer < LAYERS + VKMOE_COUNT(LAYERS); layer++) {
        vkmoe_plan plan;
        plan_for(&DEVICES[_i].device, layer, &plan);
        uint64_t most = 0;
        bool served = true;
        for (uint32_t tokens = 1; tokens <= plan.choice.chunk_tokens; tokens += 1 + tokens / 4096) {
            const uint64_t used = vkmoe_scratch_of(&plan, tokens, 0).end;
            most = VKMOE_MAX(most, used);
            served &= vkmoe_plan_get_scratch_bytes(&plan, tokens) >= most;
        }
        ck_assert(served);
    }
}
END_TEST

START_TEST(nvidia_gets_the_tiles_that_were_fastest) {
    vkmoe_plan plan;
    plan_for(&DEVICES[NVIDIA].device, &LAYERS[V3], &plan);
    const vkmoe_constants *small =
        &plan.choice.kernels[vkmoe_tile_job(VKMOE_ROUTED, VKMOE_UP, 0)].constants;
    const vkmoe_constants *large =
        &plan.choice.kernels[vkmoe_tile_job(VKMOE_ROUTED, VKMOE_UP, 3)].constants;
    ck_assert(small->TILE_TOKENS == 16 && 2 * small->TILE_ROWS == 128 && small->THREADS == 4 * 32);
    ck_assert(large->TILE_TOKENS == 128 && 2 * large->TILE_ROWS == 256 && large->THREADS == 8 * 32);
    ck_assert_uint_eq(large->STAGE_COLUMNS, 64);
}
END_TEST

START_TEST(weights_grow_by_at_most_a_twentieth) {
    const vkmoe_format format = (vkmoe_format)_i;
    const vkmoe_description layer = {.hidden = 2048,
                                     .experts = 1,
                                     .top_k = 1,
                                     .routed = {768, format, format, format, 0, false}};
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    const double weights = 3.0 * 2048 * 768;
    const double in_file = weights / info->block_weights * info->block_bytes +
                           (format == VKMOE_FORMAT_FP4 ? weights / 32 : 0);
    const double on_device = (double)vkmoe_description_get_sizes(&layer).expert_bytes;
    ck_assert_double_ge(on_device, in_file);
    ck_assert_double_le(on_device, 1.05 * in_file);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("choice");
    TCase *tests = tcase_create("choice");
    tcase_add_loop_test(tests, kernels_and_grids_fit, 0, VKMOE_COUNT(DEVICES));
    tcase_add_loop_test(tests, scratch_for_some_tokens_serves_fewer, 0, VKMOE_COUNT(DEVICES));
    tcase_add_loop_test(tests, every_knob_keeps_within_the_limits, 0, VKMOE_COUNT(DEVICES));
    tcase_add_loop_test(tests, every_head_has_a_tile, 0, VKMOE_COUNT(DEVICES));
    tcase_add_test(tests, nvidia_gets_the_tiles_that_were_fastest);
    tcase_add_loop_test(tests, weights_grow_by_at_most_a_twentieth, 0, VKMOE_FORMAT_COUNT);
    suite_add_tcase(suite, tests);
    return suite;
}
