/* The expert products of one kernel variant: every format, every tile, and the numerical promises.
 */
#include "gpu/rig.h"

#include <math.h>
#include <stdlib.h>

#define FORMATS(gate, up, down)                                                                    \
    .gate_format = VKMOE_FORMAT_##gate, .up_format = VKMOE_FORMAT_##up,                            \
    .down_format = VKMOE_FORMAT_##down

enum { MANY = 14, BUCKETED = 150 };

/* Between them, all formats; no size is a whole number of tiles, steps or FP8 blocks. */
static const vkmoe_description MIXED[] = {
    {.hidden = 256,
     .experts = 7,
     .top_k = 2,
     .routed = {.width = 96, FORMATS(Q4_K, Q3_K, Q5_0)},
     .shared = {.width = 160, FORMATS(Q2_K, Q6_K, IQ4_NL)}},
    {.hidden = 512,
     .experts = 5,
     .top_k = 2,
     .routed = {.width = 32, FORMATS(Q5_K, IQ4_XS, Q4_1)},
     .shared = {.width = 96, FORMATS(Q4_0, Q5_1, Q8_0)}},
    {.hidden = 160,
     .experts = 5,
     .top_k = 2,
     .routed = {.width = 137, FORMATS(FP4, MXFP4, FP8)},
     .shared = {.width = 45, FORMATS(F16, BF16, F32)}},
};

#define ODD(size)                                                                                  \
    {                                                                                              \
        .hidden = (size), .experts = ODD_EXPERTS, .top_k = 2, .scoring = VKMOE_SCORING_SIGMOID,    \
        .normalize = true, .routed = {.width = 139, FORMATS(BF16, BF16, BF16)}, .shared = {        \
            .width = 50,                                                                           \
            FORMATS(BF16, BF16, BF16)                                                              \
        }                                                                                          \
    }

/* Most tests run on both, since a small layer has kernels of its own. */
enum { LARGE, SMALL, SIZES, ODD_EXPERTS = 7 };
static const vkmoe_description ODD_LAYERS[SIZES] = {[LARGE] = ODD(141), [SMALL] = ODD(45)};

START_TEST(every_format) {
    trial t = trial_make(&MIXED[_i], NULL, MANY);
    trial_check_paths(&t, MANY);

    trial_free(&t);
}
END_TEST

/* Buckets just inside and just past each tile size, one larger than the batch, and an empty one. */
static void route_unevenly(trial *t) {
    static const uint32_t BUCKETS[] = {1, 0, 16, 17, 33, 65, 168};
    t->batch.flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_RESIDUAL;
    vkmoe_values_generate(1, t->batch.expert_weights, 2 * BUCKETED);
    for (uint32_t expert = 0, pair = 0; expert < VKMOE_COUNT(BUCKETS); expert++)
        for (uint32_t i = 0; i < BUCKETS[expert]; i++)
            t->batch.expert_ids[pair++ * 7 % (2 * BUCKETED)] = (int32_t)expert;
}

START_TEST(every_tile_gives_the_same_bits) {
    const vkmoe_description coded = {.hidden = 256,
                                     .experts = 7,
                                     .top_k = 2,
                                     .routed = {.width = 160, FORMATS(Q4_K, Q4_K, Q8_0)}};
    trial t = trial_make(_i < SIZES ? &ODD_LAYERS[_i] : &coded, NULL, BUCKETED);
    route_unevenly(&t);
    trial_check(&t, BUCKETED);
    ck_assert_str_eq(vkmoe_layer_get_path(t.layer, 1), rig_path(true, _i == SMALL, _i == SIZES));
    ck_assert_str_eq(vkmoe_layer_get_path(t.layer, BUCKETED),
                     rig_path(false, _i == SMALL, _i == SIZES));
    const size_t bytes = sizeof(float) * BUCKETED * t.weights->description.hidden;
    float *first = memcpy(malloc(bytes), t.batch.output, bytes);
    trial_run(&t, BUCKETED);
    ck_assert_mem_eq(t.batch.output, first, bytes);
    /* On their own, the same tokens all fall in the smallest tiles. */
    trial_run(&t, MANY);
    ck_assert_mem_eq(t.batch.output, first, bytes / BUCKETED * MANY);
    free(first);
    trial_free(&t);
}
END_TEST

START_TEST(all_tokens_on_the_same_experts) {
    const vkmoe_description odd = ODD_LAYERS[_i % SIZES];
    trial t = trial_make(&odd, NULL, BUCKETED);
    for (size_t i = odd.hidden; i < BUCKETED * odd.hidden; i++)
        t.input[i] = t.input[i % odd.hidden] + 1e-3F * t.input[i];
    trial_check_paths(&t, BUCKETED);
    for (size_t i = 0; i < 2 * BUCKETED; i++)
        ck_assert_int_eq(t.batch.expert_ids[i], t.batch.expert_ids[i % 2]);
    trial_free(&t);
}
END_TEST

START_TEST(absent_experts_and_wild_ids_add_nothing) {
    const vkmoe_description odd = ODD_LAYERS[_i % SIZES];
    trial t = trial_make(&odd, NULL, MANY);
    t.experts[1] = t.experts[4] = (vkmoe_expert){0};
    trial_check_paths(&t, MANY);
    static const int32_t IDS[] = {3, 3, -1, 7, INT32_MAX, 0, 1, 6, INT32_MIN};
    t.batch.flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_NO_SHARED;
    for (size_t i = 0; i < 2 * MANY; i++) t.batch.expert_ids[i] = IDS[i % VKMOE_COUNT(IDS)];
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

static trial clamped_trial(int size) {
    const vkmoe_description description = {
        .hidden = size == SMALL ? 128 : 160,
        .experts = 4,
        .top_k = 3,
        .scoring = VKMOE_SCORING_SIGMOID,
        .router_biased = true,
        .selection_biased = true,
        .activation = VKMOE_ACTIVATION_GPT_OSS,
        .shared_gated = true,
        .routed = {.width = 64, FORMATS(MXFP4, MXFP4, MXFP4), .clamp = 1, .biased = true},
        .shared = {.width = 32, FORMATS(MXFP4, Q5_1, IQ4_NL), .clamp = 0.5F, .biased = true}};
    return trial_make(&description, NULL, MANY);
}

START_TEST(biases_clamps_and_the_shared_gate) {
    trial t = clamped_trial(_i);
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

/* Tokens of very different sizes lie side by side, so hidden values span 1e-14 to 1e14 and more. */
START_TEST(values_far_outside_f16) {
    static const vkmoe_generate_params GAINS[] = {
        {.gate_gain = 1},
        {.gate_gain = 3e5F, .up_gain = 1e-6F, .down_gain = 1e6F},
        {.gate_gain = 1e-5F, .up_gain = 1e6F, .down_gain = 1e-6F}};
    static const float FACTORS[] = {1e7F, 1e-7F, 1, 7e4F, 0, 1e-3F, 300};
    trial t = trial_make(_i / 3 < SIZES ? &ODD_LAYERS[_i / 3] : &MIXED[_i / 3 - SIZES],
                         &GAINS[_i % 3], MANY);
    const uint32_t hidden = t.weights->description.hidden;
    for (size_t i = 0; i < MANY * hidden; i++)
        t.input[i] *= FACTORS[i / hidden % VKMOE_COUNT(FACTORS)];
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

/* Gives an expert's BF16 matrix a private copy, with `change` applied to each weight. */
static void *rewrite(vkmoe_matrix *matrix,
                     float (*change)(float weight, uint32_t row, uint32_t column)) {
    uint16_t *copy = malloc(sizeof *copy * matrix->rows * matrix->columns);
    float *values = malloc(sizeof *values * matrix->columns);
    for (uint32_t row = 0; row < matrix->rows; row++) {
        vkmoe_matrix_decode_row(matrix, row, values);
        for (uint32_t column = 0; column < matrix->columns; column++) {
            const union {
                float value;
                uint32_t bits;
            } changed = {change(values[column], row, column)};
            copy[row * matrix->columns + column] = (uint16_t)(changed.bits >> 16);
        }
    }
    free(values);
    matrix->data = copy;
    matrix->row_stride_bytes = 0;
    return copy;
}

enum { OUTLIER = 5 };

static float outliers(float weight, uint32_t row, uint32_t column) {
    return weight * (row % 37 == 3 ? 1e3F : 1) * (column == OUTLIER ? 1e-5F : 1);
}
static float positive(float weight, uint32_t row, uint32_t column) {
    return (void)row, (void)column, fabsf(weight);
}
static float negative(float weight, uint32_t row, uint32_t column) {
    return (void)row, (void)column, -0.4F - weight / 20;
}

/* An outlier channel with outlier rows; terms of one sign; gates so negative that the hidden values
 * are 1e-10 of what the norms would suggest. */
START_TEST(hard_weights) {
    float (*const CHANGES[][2])(float, uint32_t, uint32_t) = {
        {outliers, outliers}, {positive, positive}, {negative, positive}};
    const vkmoe_description odd = ODD_LAYERS[_i % SIZES];
    trial t = trial_make(&odd, NULL, MANY);
    t.batch.flags = VKMOE_FORWARD_NO_SHARED;
    void *copies[ODD_EXPERTS][2];
    for (uint32_t i = 0; i < odd.experts; i++) {
        copies[i][0] = rewrite(&t.experts[i].gate, CHANGES[_i / SIZES][0]);
        copies[i][1] = rewrite(&t.experts[i].up, CHANGES[_i / SIZES][1]);
    }
    for (size_t i = 0; i < MANY * odd.hidden; i++)
        t.input[i] =
            _i >= SIZES ? fabsf(t.input[i]) : t.input[i] * (i % odd.hidden == OUTLIER ? 1e5F : 1);
    trial_check_paths(&t, MANY);
    trial_free(&t);
    for (uint32_t i = 0; i < odd.experts; i++) free(copies[i][0]), free(copies[i][1]);
}
END_TEST

enum { LONG_ROW = 7169 };

static float turning(float weight, uint32_t row, uint32_t column) {
    return (void)row, column < LONG_ROW / 2 ? fabsf(weight) : -fabsf(weight);
}

/* Sums that climb far past f16's range, and in the up product then cancel. */
START_TEST(long_sums_of_one_sign) {
    vkmoe_description description = ODD_LAYERS[LARGE];
    description.hidden = LONG_ROW, description.experts = description.top_k = 1,
    description.shared.width = 0;
    trial t = trial_make(&description, NULL, MANY);
    void *gate = rewrite(&t.experts[0].gate, positive), *up = rewrite(&t.experts[0].up, turning);
    for (size_t i = 0; i < MANY * LONG_ROW; i++) t.input[i] = 1e4F * fabsf(t.input[i]);
    trial_check(&t, 2);
    trial_check(&t, MANY);
    trial_free(&t);
    free(gate), free(up);
}
END_TEST

/* The codes of FP4 and FP8 are tiny as f16, and so are the neighbours of an outlier that counts for
 * nothing, because quantising has made its weights 0. */
START_TEST(an_outlier_beside_minifloat_weights) {
    const vkmoe_description description = {
        .hidden = 160,
        .experts = 2,
        .top_k = 1,
        .routed = {.width = 32, FORMATS(FP4, FP8, FP4)},
        .shared = {.width = _i ? 32 : 0, FORMATS(Q8_0, Q8_0, Q8_0)}};
    trial t = trial_make(&description, NULL, MANY);
    t.batch.flags = VKMOE_FORWARD_NO_SHARED;
    uint8_t codes[2][32][160] = {0};
    for (size_t side = 0; side < 2; side++) {
        vkmoe_matrix *matrix = side ? &t.experts[0].up : &t.experts[0].gate;
        for (size_t row = 0; row < 32; row++)
            for (size_t byte = 1; byte < (side ? 160 : 80); byte++)
                codes[side][row][byte] =
                    (uint8_t)(((row * 160 + byte) * 2654435761U >> 13 & 0xf7) | (side ? 0x60 : 0));
        matrix->data = codes[side], matrix->row_stride_bytes = 160;
    }
    t.experts[1] = t.experts[0];
    for (size_t token = 0; token < MANY; token++) t.input[token * 160] = 1e5F;
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

/* Quantising has made an outlier channel's weights almost 0: the sum of a code's value and an
 * offset that nearly cancel. Q4_1 shows them in each block as two f16. */
START_TEST(an_outlier_beside_an_offset) {
    enum { HIDDEN = 160, WIDTH = 64, BLOCKS = WIDTH * HIDDEN / 32 };
    const vkmoe_description description = {.hidden = HIDDEN,
                                           .experts = 1,
                                           .top_k = 1,
                                           .routed = {.width = WIDTH, FORMATS(Q4_1, Q4_1, Q4_1)}};
    trial t = trial_make(&description, NULL, MANY);
    static struct {
        uint16_t scale, lowest;
        uint8_t codes[16];
    } blocks[BLOCKS];
    for (uint32_t i = 0; i < BLOCKS; i++) {
        /* The lowest weight is -7 scales, to within the rounding of an f16. */
        const uint32_t mantissa = 1171 + i * 37 % 850;
        blocks[i].scale = (uint16_t)(0x2000 + mantissa - 1024);
        blocks[i].lowest = (uint16_t)(0xac00 + (7 * mantissa + 4) / 8 - 1024);
        for (uint32_t at = 0; at < 16; at++)
            blocks[i].codes[at] = at ? (uint8_t)((i * 16 + at) * 2654435761U >> 13) : 0x77;
    }
    t.experts[0].gate = t.experts[0].up = (vkmoe_matrix){
        .data = blocks, .format = VKMOE_FORMAT_Q4_1, .rows = WIDTH, .columns = HIDDEN};
    for (size_t i = 0; i < MANY * HIDDEN; i += 32) t.input[i] *= 1000;
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

/* The largest codes times tokens of one size and sign: the worst case for a sum in f16. */
START_TEST(sums_of_one_sign_do_not_overflow) {
    const vkmoe_description description = {.hidden = 160,
                                           .experts = 2,
                                           .top_k = 1,
                                           .routed = {.width = 32, FORMATS(FP4, FP8, FP4)},
                                           .shared = {.width = 32, FORMATS(Q8_0, Q8_0, Q8_0)}};
    trial t = trial_make(&description, NULL, MANY);
    uint8_t blocks[32 * 160 / 32][34];
    memset(blocks, 0x80, sizeof blocks);
    for (size_t i = 0; i < VKMOE_COUNT(blocks); i++)
        blocks[i][1] = 0x88; /* a scale of -2^-13 or so */
    t.weights->shared.gate = t.weights->shared.up =
        (vkmoe_matrix){.data = blocks, .format = VKMOE_FORMAT_Q8_0, .rows = 32, .columns = 160};
    for (size_t i = 0; i < MANY * 160; i++) t.input[i] = 0.99999F;
    trial_check_paths(&t, MANY);
    trial_free(&t);
}
END_TEST

START_TEST(a_broken_token_spoils_no_other) {
    const vkmoe_description odd = _i < SIZES ? ODD_LAYERS[_i] : MIXED[0];
    trial t = trial_make(&odd, NULL, MANY);
    t.input[3] = NAN;
    t.input[2 * odd.hidden] = INFINITY;
    t.input[6 * odd.hidden - 1] = -INFINITY;
    trial_check_paths(&t, MANY);
    ck_assert(isnan(t.batch.output[0]));
    trial_free(&t);
}
END_TEST

/* Gives a matrix a private copy whose last row starts with four bytes of ones, which are a NaN as a
 * value or as a scale. */
static void *plant_nan(vkmoe_matrix *matrix) {
    const vkmoe_format_info *format = vkmoe_format_describe(matrix->format);
    const size_t row = (size_t)matrix->columns / format->block_weights * format->block_bytes;
    uint8_t *copy = memcpy(malloc(row * matrix->rows), matrix->data, row * matrix->rows);
    memset(copy + row * (matrix->rows - 1), 0xff, 4);
    return (void *)(matrix->data = copy);
}

enum { PLACES = 9 };

START_TEST(a_nan_among_the_weights_reaches_the_output) {
    trial t = clamped_trial(_i / PLACES);
    vkmoe_weights *w = t.weights;
    vkmoe_expert *e = &w->shared;
    vkmoe_matrix *const places[PLACES] = {&w->router,      &w->router_bias, &w->selection_bias,
                                          &w->shared_gate, &e->gate,        &e->up,
                                          &e->down,        &e->gate_bias,   &e->up_bias};
    void *copy = plant_nan(places[_i % PLACES]);
    for (uint32_t tokens = 2; tokens <= MANY; tokens += 6) {
        trial_run(&t, tokens);
        for (size_t token = 1; token <= tokens; token++)
            ck_assert_float_nan(t.batch.output[token * w->description.hidden - 1]);
    }
    trial_free(&t);
    free(copy);
}
END_TEST

START_TEST(tiny_layers_compute_in_f32) {
    const vkmoe_description descriptions[] = {
        {.hidden = 1, .experts = 1, .top_k = 1, .routed.width = 1},
        {.hidden = 40, .experts = 3, .top_k = 1, .routed = {.width = 31, FORMATS(F16, F16, F16)}}};
    trial t = trial_make(&descriptions[_i], NULL, MANY);
    ck_assert_double_lt(trial_check(&t, 1), 1e-5);
    ck_assert_double_lt(trial_check(&t, MANY), 1e-5);
    trial_free(&t);
}
END_TEST

static TCase *tagged_case(Suite *suite, const char *name) {
    TCase *tests = rig_case(suite, name);
    tcase_set_tags(tests, name);
    return tests;
}

Suite *test_suite(void) {
    Suite *suite = rig_suite("products");
    if (!suite) return NULL;
    TCase *tests = tagged_case(suite, "products");

    tcase_add_loop_test(tests, every_tile_gives_the_same_bits, 0, SIZES);
    tcase_add_loop_test(tests, all_tokens_on_the_same_experts, 0, SIZES);
    tcase_add_loop_test(tests, absent_experts_and_wild_ids_add_nothing, 0, SIZES);

    tcase_add_loop_test(tests, values_far_outside_f16, 0, 3 * SIZES);
    tcase_add_loop_test(tests, hard_weights, 0, 3 * SIZES);
    tcase_add_loop_test(tests, a_broken_token_spoils_no_other, 0, SIZES);
    tests = tagged_case(suite, "codes");
    tcase_add_loop_test(tests, every_tile_gives_the_same_bits, SIZES, SIZES + 1);
    tests = tagged_case(suite, "formats");
    tcase_add_loop_test(tests, every_format, 0, VKMOE_COUNT(MIXED));
    tcase_add_loop_test(tests, values_far_outside_f16, 3 * SIZES, 3 * (SIZES + VKMOE_COUNT(MIXED)));
    tcase_add_loop_test(tests, biases_clamps_and_the_shared_gate, 0, SIZES);
    tcase_add_loop_test(tests, a_nan_among_the_weights_reaches_the_output, 0, SIZES * PLACES);
    tcase_add_loop_test(tests, tiny_layers_compute_in_f32, 0, 2);
    tests = tagged_case(suite, "sums");
    tcase_add_loop_test(tests, an_outlier_beside_minifloat_weights, 0, 2);
    tcase_add_loop_test(tests, a_broken_token_spoils_no_other, SIZES, SIZES + 1);
    if (rig_precision() == VKMOE_PRECISION_DEFAULT)
        tcase_add_test(tests, an_outlier_beside_an_offset);
    tcase_add_test(tests, long_sums_of_one_sign);
    tcase_add_test(tests, sums_of_one_sign_do_not_overflow);
    return suite;
}
