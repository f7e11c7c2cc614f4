#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SETTLED_WIDTH 0.04
/* This keeps a warm-up of 0.4 s below MAX_RUNS, whatever the clock says. */
#define SHORTEST_SECONDS 1e-6

enum { LEAST_SETTLED = 5, USUAL_SAMPLES = 41, MAX_RUNS = 1 << 20 };

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median_sort(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* How many samples fall below the true median is binomial, with deviation sqrt(count) / 2, whatever
 * their distribution. 1.96 deviations give 95% confidence. */
size_t median_samples_outside(size_t count) {
    return (size_t)fmax(0, (double)count / 2 - 0.98 * sqrt((double)count));
}

timing timing_start(timing_rule rule) {
    /* It is not allocated, since one MPI rank must not fail while the others run. */
    static double seconds[MAX_RUNS];
    return (timing){.rule = rule,
                    .seconds = seconds,
                    .runs = rule.warm_up_seconds > 0 ? 1 : 1 + rule.least_samples};
}

static double duration(const timing *timed, uint32_t run) {
    return fmax(timed->seconds[run], SHORTEST_SECONDS);
}

/* Allows for runs that get half as fast again once the device is warm. */
static uint32_t estimate_runs(const timing *timed) {
    double fastest = INFINITY;
    for (uint32_t run = 0; run < timed->runs; run++) fastest = fmin(fastest, duration(timed, run));
    const timing_rule *rule = &timed->rule;
    const double per_second = 1.5 / fastest;
    const double samples = fmin(1 + rule->sampling_seconds * per_second, USUAL_SAMPLES);
    const uint32_t estimate = 1 + (uint32_t)(rule->warm_up_seconds * per_second) +
                              (uint32_t)fmax(samples, rule->least_samples);
    return estimate > timed->runs ? estimate : 2 * timed->runs;
}

static void find_figures(timing *timed) {
    const size_t samples = timed->samples, low = median_samples_outside(samples);
    double sorted[MAX_SAMPLES];
    memcpy(sorted, timed->seconds + timed->first, samples * sizeof *sorted);
    timed->median_seconds = median_sort(sorted, samples);
    timed->p95_seconds = sorted[(95 * samples - 1) / 100];
    timed->settled = samples >= LEAST_SETTLED && sorted[samples - 1 - low] - sorted[low] <=
                                                     SETTLED_WIDTH * timed->median_seconds;
}

bool timing_needs_more(timing *timed) {
    const timing_rule *rule = &timed->rule;
    uint32_t first = 1, samples = 0;
    double warm_up = duration(timed, 0), sampled = 0;
    while (first < timed->runs && warm_up < rule->warm_up_seconds)
        warm_up += duration(timed, first++);
    while (first + samples < timed->runs && samples < MAX_SAMPLES)
        sampled += duration(timed, first + samples++);
    if (samples < rule->least_samples ||
        (samples < USUAL_SAMPLES && sampled < rule->sampling_seconds)) {
        timed->runs = estimate_runs(timed);
        return true;
    }
    timed->first = first, timed->samples = samples;
    find_figures(timed);
    if (timed->settled || samples == MAX_SAMPLES || sampled >= rule->settling_seconds) return false;
    /* Each further series repeats the warm-up, so the next aims a little past the bound. */
    timed->runs =
        first + 1 + (uint32_t)(1.2 * fmin(samples * rule->settling_seconds / sampled, MAX_SAMPLES));
    return true;
}
