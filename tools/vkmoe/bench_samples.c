#include "bench_samples.h"

#include <stdbool.h>
#include <stdlib.h>

#define WARM_UP_SECONDS 0.4 /* on idle clocks, kernels run up to five times slower */
#define SAMPLING_SECONDS 0.3
#define SHORTEST_SECONDS 1e-6 /* bounds the number of runs, whatever the clock says */

enum { MAX_SAMPLES = 41 };

static double duration(double seconds) {
    return seconds > SHORTEST_SECONDS ? seconds : SHORTEST_SECONDS;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Allows for runs that get half as fast again once the device is warm. */
static uint32_t estimate_runs(const double *seconds, uint32_t runs, uint32_t least_samples) {
    double fastest = seconds[0];
    for (uint32_t i = 1; i < runs; i++) fastest = seconds[i] < fastest ? seconds[i] : fastest;
    const double per_second = 1.5 / duration(fastest);
    uint32_t samples = 1 + (uint32_t)(SAMPLING_SECONDS * per_second);
    samples = samples < least_samples ? least_samples
              : samples > MAX_SAMPLES ? MAX_SAMPLES
                                      : samples;
    const uint32_t estimate = 1 + (uint32_t)(WARM_UP_SECONDS * per_second) + samples;
    return estimate > runs ? estimate : 2 * runs;
}

sample_summary samples_summarize(double *seconds, uint32_t runs, uint32_t least_samples) {
    uint32_t first = 0, samples = 0;
    double warm_up = 0, sampled = 0;
    while (first < runs && warm_up < WARM_UP_SECONDS) warm_up += duration(seconds[first++]);
    bool enough = false;
    while (!enough && first + samples < runs) {
        sampled += seconds[first + samples++];
        enough =
            samples >= least_samples && (samples == MAX_SAMPLES || sampled >= SAMPLING_SECONDS);
    }
    if (!enough)
        return (sample_summary){.runs_needed = estimate_runs(seconds, runs, least_samples)};
    qsort(seconds + first, samples, sizeof *seconds, ascending);
    return (sample_summary){.samples = samples, .median_seconds = seconds[first + samples / 2]};
}
