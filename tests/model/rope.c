/* The frequencies of rotary positions, stated by wavelengths, with the settings of real models. */
#include "model/rope.h"
#include "layers.h"

enum { PAIRS = 32 };

#define PI 3.14159265358979323846

static double found[PAIRS];

static void compute(vkmoe_rope rope, const float *divisors) {
    rope.size = 2 * PAIRS;
    const vkmoe_model_weights weights = {.architecture.attention.rope = rope,
                                         .rope_divisors = float_matrix(divisors, 1, PAIRS)};
    vkmoe_rope_frequencies(&weights, found);
}

/* In positions. */
static double wavelength(double base, double pair) {
    return 2 * PI * exp(log(base) * pair / PAIRS);
}

static void expect_wavelength(int pair, double expected) {
    ck_assert_double_eq_tol(found[pair] * expected, 2 * PI, 1e-9);
}

START_TEST(plain_and_linear) {
    compute((vkmoe_rope){.base = 1e4, .factor = 8}, NULL);
    ck_assert_double_eq_tol(found[8], 0.1, 1e-15);
    for (int i = 0; i < PAIRS; i++) expect_wavelength(i, wavelength(1e4, i));
    compute((vkmoe_rope){.base = 1e4, .scaling = VKMOE_ROPE_LINEAR, .factor = 8}, NULL);
    for (int i = 0; i < PAIRS; i++) expect_wavelength(i, 8 * wavelength(1e4, i));
}
END_TEST

/* Llama 3.2, and then with no room between the two kinds of pair. */
START_TEST(llama3) {
    const double fast = _i ? 1 : 4, shortest = 8192 / fast;
    compute((vkmoe_rope){.base = 5e5, VKMOE_ROPE_LLAMA3, 32, 8192, fast, 1}, NULL);
    int blended = 0;
    for (int i = 0; i < PAIRS; i++) {
        const double length = wavelength(5e5, i);
        if (length < shortest) expect_wavelength(i, length);
        else if (length > 8192) expect_wavelength(i, 32 * length);
        else {
            const double kept = (8192 / length - 1) / 3;
            expect_wavelength(i, length / (kept + (1 - kept) / 32));
            blended++;
        }
    }
    ck_assert_int_eq(blended, _i ? 0 : 3);
}
END_TEST

/* By bisection, the real pair with this wavelength. */
static double pair_of(double base, double length) {
    double low = 0, high = PAIRS;
    for (int i = 0; i < 60; i++) {
        const double middle = (low + high) / 2;
        *(wavelength(base, middle) < length ? &low : &high) = middle;
    }
    return low;
}

static void expect_ramp(double base, double factor, double first, double last) {
    for (int i = 0; i < PAIRS; i++) {
        const double scaled = i <= first ? 0 : i >= last ? 1 : (i - first) / (last - first);
        expect_wavelength(i, wavelength(base, i) / (1 - scaled * (1 - 1 / factor)));
    }
}

/* DeepSeek-V3, gpt-oss, a ramp that would start below the first pair, and one of no length. */
START_TEST(yarn) {
    compute((vkmoe_rope){.base = 1e4, VKMOE_ROPE_YARN, 40, 4096, 32, 1}, NULL);
    expect_ramp(1e4, 40, 10, 23);
    compute((vkmoe_rope){.base = 15e4, VKMOE_ROPE_YARN, 32, 4096, 32, 1, .unrounded = true}, NULL);
    expect_ramp(15e4, 32, pair_of(15e4, 4096. / 32), pair_of(15e4, 4096));
    compute((vkmoe_rope){.base = 1e4, VKMOE_ROPE_YARN, 4, 64, 32, 1}, NULL);
    expect_ramp(1e4, 4, 0, 9);
    compute((vkmoe_rope){.base = 1e4, VKMOE_ROPE_YARN, 4, 4096, 1, 1, .unrounded = true}, NULL);
    expect_ramp(1e4, 4, 22, 23);
}
END_TEST

START_TEST(divisors_slow_each_pair) {
    float divisors[PAIRS];
    for (int i = 0; i < PAIRS; i++) divisors[i] = (float)(1 + i);
    compute((vkmoe_rope){.base = 1e4, .scaling = VKMOE_ROPE_LINEAR, .factor = 2}, divisors);
    for (int i = 0; i < PAIRS; i++) expect_wavelength(i, 2 * (1 + i) * wavelength(1e4, i));
}
END_TEST

/* An angle in f32 would be off by up to 0.06 this far on. */
START_TEST(a_row_is_exact_at_a_late_position) {
    const double frequencies[] = {PI / 6, PI / 2};
    float row[4];
    vkmoe_rope_row(&(vkmoe_rope){.size = 4, .magnitude = 2}, frequencies, 12 * 170000 + 1, row);
    const double expected[] = {sqrt(3), 1, 0, 2};
    for (int i = 0; i < 4; i++) ck_assert_double_eq_tol(row[i], expected[i], 1e-7);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("rope", &tests);
    tcase_add_test(tests, plain_and_linear);
    tcase_add_loop_test(tests, llama3, 0, 2);
    tcase_add_test(tests, yarn);
    tcase_add_test(tests, divisors_slow_each_pair);
    tcase_add_test(tests, a_row_is_exact_at_a_late_position);
    return suite;
}
