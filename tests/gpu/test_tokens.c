/* Tokens as an engine has them, on one kernel variant: in f16, with strides, by range and by count.
 */
#include "gpu/rig.h"
#include "shared.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 90, TOP_K = 2, UNTOUCHED = 0xff };

static const struct layout {
    uint32_t hidden, width;
    vkmoe_plan_params params;
} LAYOUTS[] = {
    {64, 64, {.token_format = VKMOE_FORMAT_F16}},
    {35,
     70,
     {.token_format = VKMOE_FORMAT_F16, .input_stride_bytes = 76, .output_stride_bytes = 72}},
    {136,
     40,
     {.token_format = VKMOE_FORMAT_F16, .input_stride_bytes = 288, .output_stride_bytes = 304}},
    {160, 32, {.input_stride_bytes = 644, .output_stride_bytes = 656}},
};

/* First token, tokens, and the count on the device. */
static const uint32_t EXTENTS[][3] = {{0, ROWS, VKMOE_NONE}, {3, 2, 4},  {5, 7, 9},
                                      {7, 80, 71},           {9, 70, 2}, {1, 30, 1000}};

typedef struct rows {
    vkmoe_range range;
    uint32_t stride_bytes;
} rows;

static vkmoe_buffer arena;
static const struct layout *layout;

static bool in_f16(void) { return layout->params.token_format == VKMOE_FORMAT_F16; }
static uint32_t row_bytes(void) { return layout->hidden * (in_f16() ? 2 : 4); }

static rows take_rows(VkDeviceSize *end, uint32_t stride_bytes) {
    const rows taken = {vkmoe_buffer_part(&arena, *end, ROWS * stride_bytes), stride_bytes};
    *end += VKMOE_ROUND_UP(taken.range.bytes, 16U);
    return taken;
}

static uint8_t *row_of(rows array, uint32_t row) {
    return arena.mapped + array.range.offset + row * array.stride_bytes;
}

static void decode_tokens(rows array, uint32_t first, uint32_t count, float *values) {
    const vkmoe_matrix view = {.data = row_of(array, 0),
                               .format = layout->params.token_format,
                               .rows = ROWS,
                               .columns = layout->hidden,
                               .row_stride_bytes = array.stride_bytes};
    for (uint32_t i = 0; i < count; i++)
        vkmoe_matrix_decode_row(&view, first + i, values + i * layout->hidden);
}

/* What lies between the tokens stays NaN. An f16 is the f32's bits, cut short. */
static void encode_tokens(rows array, const float *values) {
    for (uint32_t i = 0; i < ROWS * layout->hidden; i++) {
        const union {
            float value;
            uint32_t bits;
        } full = {copysignf(fabsf(values[i]) + 0x1p-10F, values[i])};
        const uint16_t half = (uint16_t)((full.bits >> 16 & 0x8000) |
                                         (((full.bits & 0x7fffffff) - (112U << 23)) >> 13));
        uint8_t *row = row_of(array, i / layout->hidden);
        if (in_f16()) memcpy(row + 2 * (i % layout->hidden), &half, sizeof half);
        else memcpy(row + 4 * (i % layout->hidden), &full, sizeof full);
    }
}

static void require_untouched(rows array, uint32_t first, uint32_t count, uint32_t written_bytes) {
    uint32_t touched = 0;
    for (uint32_t row = 0; row < ROWS; row++)
        for (uint32_t at = row - first < count ? written_bytes : 0; at < array.stride_bytes; at++)
            touched += row_of(array, row)[at] != UNTOUCHED;
    ck_assert_uint_eq(touched, 0);
}

static void submit(const vkmoe_plan *plan, const vkmoe_forward *forward) {
    ASSERT_OK(vkmoe_queue_begin(device, &error));
    ASSERT_OK(vkmoe_forward_record(plan, device->open->commands, forward, &error));
    ASSERT_OK(vkmoe_queue_finish(device, &error));
}

static void check_extent(const trial *t, const vkmoe_plan *plan, const uint32_t *extent) {
    const uint32_t first = extent[0],
                   count = VKMOE_MIN(VKMOE_MAX(extent[2], first) - first, extent[1]);
    VkDeviceSize end = 16;
    const rows input = take_rows(&end, VKMOE_MAX(layout->params.input_stride_bytes, row_bytes()));
    const rows output = take_rows(&end, VKMOE_MAX(layout->params.output_stride_bytes, row_bytes()));
    const rows ids = take_rows(&end, 4 * TOP_K), weights = take_rows(&end, 4 * TOP_K);
    memset(arena.mapped, UNTOUCHED, arena.range.bytes);
    memcpy(arena.mapped + 4, &extent[2], sizeof extent[2]);
    encode_tokens(input, t->input);
    const vkmoe_forward forward = {
        .first_token = first,
        .tokens = extent[1],
        .flags = VKMOE_FORWARD_RESIDUAL,
        .router = t->layer->router,
        .table = t->layer->table,
        .scratch = vkmoe_buffer_part(&arena, end, vkmoe_plan_get_scratch_bytes(plan, 75)),
        .input = input.range,
        .output = output.range,
        .expert_ids = ids.range,
        .expert_weights = weights.range,
        .token_count =
            extent[2] == VKMOE_NONE ? (vkmoe_range){0} : vkmoe_buffer_part(&arena, 4, 4)};
    ck_assert_uint_le(end + forward.scratch.bytes, arena.range.bytes);
    submit(plan, &forward);

    require_untouched(output, first, count, row_bytes());
    require_untouched(ids, first, count, ids.stride_bytes);
    require_untouched(weights, first, count, weights.stride_bytes);
    float *seen = malloc(sizeof(float) * ROWS * layout->hidden);
    decode_tokens(input, first, count, seen);
    decode_tokens(output, first, count, t->batch.output);
    trial result = *t;
    result.batch = (vkmoe_batch){.tokens = count,
                                 .flags = forward.flags,
                                 .input = seen,
                                 .output = t->batch.output,
                                 .expert_ids = (int32_t *)row_of(ids, first),
                                 .expert_weights = (float *)row_of(weights, first)};
    trial_verify(&result);
    free(seen);
}

START_TEST(every_layout_and_extent) {
    layout = &LAYOUTS[_i];
    const vkmoe_description description = {.hidden = layout->hidden,
                                           .experts = 6,
                                           .top_k = TOP_K,
                                           .routed.width = layout->width,
                                           .shared.width = layout->width,
                                           .shared_gated = _i % 2};
    trial t = trial_make(&description, NULL, ROWS);
    trial_load(&t);
    vkmoe_plan *plan;
    ASSERT_OK(vkmoe_plan_create(device->context, &description, &layout->params, &plan, &error));
    ASSERT_OK(vkmoe_buffer_reserve(device, &arena, 1 << 20, VKMOE_ON_HOST, &error));
    for (size_t i = 0; i < VKMOE_COUNT(EXTENTS); i++) check_extent(&t, plan, EXTENTS[i]);
    vkmoe_buffer_release(device, &arena);
    vkmoe_plan_destroy(plan);
    trial_free(&t);
}
END_TEST

static float nearest_half(float value) {
    int exponent;
    frexpf(value, &exponent);
    exponent = VKMOE_MAX(exponent, -13);
    const float rounded = ldexpf(rintf(ldexpf(value, 11 - exponent)), exponent - 11);
    return fabsf(rounded) > 65504 ? copysignf(INFINITY, value) : rounded;
}

/* An error of one sign would add up over a model's layers. Tokens that are exact in f16 give the
 * same sums in either format, and the experts' weights spread those from under f16's range to above
 * it. */
START_TEST(f16_outputs_are_the_nearest) {
    enum { HIDDEN = 136, VALUES = ROWS * HIDDEN };
    const uint32_t tokens = _i ? ROWS : 8;
    const vkmoe_description description = {
        .hidden = HIDDEN, .experts = 2, .top_k = 1, .routed.width = 40};
    layout = &(struct layout){HIDDEN, 40, {.token_format = VKMOE_FORMAT_F16}};
    trial t = trial_make(&description, NULL, ROWS);
    ASSERT_OK(vkmoe_buffer_reserve(device, &arena, 1 << 20, VKMOE_ON_HOST, &error));
    VkDeviceSize end = 0;
    const rows input = take_rows(&end, row_bytes()), output = take_rows(&end, row_bytes());
    const rows ids = take_rows(&end, 4), weights = take_rows(&end, 4);
    encode_tokens(input, t.input);
    decode_tokens(input, 0, ROWS, t.input);
    for (uint32_t i = 0; i < ROWS; i++)
        t.batch.expert_weights[i] = ldexpf(1, (int)(i % 8) * 6 - 24);
    memcpy(row_of(ids, 0), t.batch.expert_ids, ids.range.bytes);
    memcpy(row_of(weights, 0), t.batch.expert_weights, weights.range.bytes);
    t.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    trial_run(&t, tokens);

    vkmoe_plan *plan;
    ASSERT_OK(vkmoe_plan_create(device->context, &description, &layout->params, &plan, &error));
    submit(plan,
           &(vkmoe_forward){.tokens = tokens,
                            .flags = t.batch.flags,
                            .table = t.layer->table,
                            .scratch = vkmoe_buffer_part(&arena, end, arena.range.bytes - end),
                            .input = input.range,
                            .output = output.range,
                            .expert_ids = ids.range,
                            .expert_weights = weights.range});
    static float rounded[VALUES];
    decode_tokens(output, 0, tokens, rounded);
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < tokens * HIDDEN; i++)
        wrong += rounded[i] != nearest_half(t.batch.output[i]);
    ck_assert_uint_eq(wrong, 0);
    vkmoe_buffer_release(device, &arena);
    vkmoe_plan_destroy(plan);
    trial_free(&t);
}
END_TEST

START_TEST(bad_layouts_are_named) {
    const vkmoe_description description = {
        .hidden = 35, .experts = 1, .top_k = 1, .routed.width = 1};
    static const struct {
        vkmoe_plan_params params;
        const char *words;
    } BAD[] = {{{.token_format = VKMOE_FORMAT_BF16}, "token_format"},
               {{.input_stride_bytes = 136},
                "input_stride_bytes is 136, but must be a multiple of 4 from 140"},
               {{.token_format = VKMOE_FORMAT_F16, .output_stride_bytes = 74},
                "output_stride_bytes is 74"},
               {{.output_stride_bytes = 1 << 25}, "to 16777216"}};
    vkmoe_plan *plan;
    for (size_t i = 0; i < VKMOE_COUNT(BAD); i++)
        ASSERT_REFUSED(
            vkmoe_plan_create(device->context, &description, &BAD[i].params, &plan, &error),
            VKMOE_ERROR_ARGUMENT, BAD[i].words);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("tokens");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "tokens");
    tcase_add_loop_test(tests, every_layout_and_extent, 0, VKMOE_COUNT(LAYOUTS));
    tcase_add_loop_test(tests, f16_outputs_are_the_nearest, 0, 2);
    tcase_add_test(tests, bad_layouts_are_named);
    return suite;
}
