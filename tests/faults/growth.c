/* Ten times a size costs at most twelve times the processor time and the memory. */
#include "faults/scale.h"

#include <math.h>
#include <stdio.h>

typedef struct job {
    const char *grown, *budget;
    uint32_t tokens, experts, layers;
} job;

typedef struct cost {
    double seconds, bytes;
} cost;

enum { MOST_LAYERS = 610, SAMPLES = 2, STEPS = 4 };

/* Each is loaded, run for some steps and destroyed. The routing shifts after the first. */
static const job JOBS[][2] = {
    {{"tokens", NULL, 4096, 64, 1}, {NULL, NULL, 40960, 64, 1}},
    {{"tokens, a quarter resident", "25%", 4096, 64, 1}, {NULL, "25%", 40960, 64, 1}},
    {{"experts", NULL, 64, 256, 4}, {NULL, NULL, 64, 2560, 4}},
    {{"experts, a quarter resident", "25%", 64, 256, 4}, {NULL, "25%", 64, 2560, 4}},
    {{"layers", NULL, 4, 256, 61}, {NULL, NULL, 4, 256, 610}},
    {{"layers, a quarter resident", "25%", 4, 256, 61}, {NULL, "25%", 4, 256, 610}},
    {{"layers, and their budget", "16M", 4, 256, 61}, {NULL, "160M", 4, 256, 610}},
};

static cost cost_once(const job *j, trial *t) {
    static vkmoe_layer *layers[MOST_LAYERS];
    const double start = processor_seconds();
    for (uint32_t i = 0; i < j->layers; i++)
        ASSERT_OK(vkmoe_layer_load(device, t->weights, NULL, &layers[i], &error));
    t->batch.tokens = j->tokens;
    for (uint32_t step = 0; step < STEPS; step++) {
        vkmoe_values_generate(step != 0, t->input,
                              (size_t)j->tokens * t->weights->description.hidden);
        for (uint32_t i = 0; i < j->layers; i++)
            ASSERT_OK(vkmoe_layer_run(layers[i], &t->batch, &error));
    }
    const double bytes = own_bytes();
    for (uint32_t i = 0; i < j->layers; i++) vkmoe_layer_destroy(layers[i]);
    return (cost){processor_seconds() - start, bytes};
}

/* The least time counts, which leaves out compiling. */
static cost cost_of(const job *j) {
    const vkmoe_description layer = {
        .hidden = 32, .experts = j->experts, .top_k = 8, .routed.width = 8};
    scale_open(NULL, j->budget);
    trial t = trial_make(&layer, NULL, j->tokens);
    cost least = {INFINITY, 0};
    for (uint32_t i = 0; i < SAMPLES; i++) {
        const cost one = cost_once(j, &t);
        least = (cost){fmin(least.seconds, one.seconds), fmax(least.bytes, one.bytes)};
    }
    trial_verify(&t);
    trial_free(&t), scale_close();
    return least;
}

START_TEST(ten_times_the_size_costs_at_most_twelve_times) {
    const cost small = cost_of(&JOBS[_i][0]), large = cost_of(&JOBS[_i][1]);
    printf("ten times the %s: %.1f times the time (%.2f s), and %.1f times the memory (%.1f MiB)\n",
           JOBS[_i][0].grown, large.seconds / small.seconds, large.seconds,
           large.bytes / small.bytes, large.bytes / 0x1p20);
    ck_assert_double_le(large.seconds, 12 * small.seconds);
    ck_assert_double_le(large.bytes, 12 * small.bytes);
}
END_TEST

/* Unless thorough, only the first. */
void add_growth_tests(TCase *tests) {
    tcase_add_loop_test(tests, ten_times_the_size_costs_at_most_twelve_times, 0,
                        is_thorough() ? (int)VKMOE_COUNT(JOBS) : 1);
}
