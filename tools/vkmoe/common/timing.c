#include "timing.h"

#include <math.h>
#include <string.h>

#include "median.h"

#define WARM_UP_SECONDS 0.4 /* on idle clocks, kernels run up to five times slower */
#define SAMPLING_SECONDS 0.3
#define SETTLING_SECONDS 1.0
#define SETTLED_WIDTH 0.04
#define SHORTEST_SECONDS 1e-6 /* bounds the number of runs, whatever the clock says */

enum { LEAST_SETTLED = 5, USUAL_SAMPLES = 41 };

static double duration(double seconds) {
    return seconds > SHORTEST_SECONDS ? seconds : SHORTEST_SECONDS;
}

/* Allows for runs that get half as fast again once the device is warm. */
static uint32_t estimate_runs(const double *seconds, uint32_t runs, uint32_t least_samples) {
    double fastest = seconds[0];
    for (uint32_t i = 1; i < runs; i++) fastest = seconds[i] < fastest ? seconds[i] : fastest;
    const double per_second = 1.5 / duration(fastest);
    uint32_t samples = 1 + (uint32_t)(SAMPLING_SECONDS * per_second);
    samples = samples < least_samples   ? least_samples
              : samples > USUAL_SAMPLES ? USUAL_SAMPLES
                                        : samples;
    const uint32_t estimate = 1 + (uint32_t)(WARM_UP_SECONDS * per_second) + samples;
    return estimate > runs ? estimate : 2 * runs;
}

sample_summary samples_describe(const double *seconds, uint32_t samples) {
    double sorted[MAX_SAMPLES];
    const double median = median_sort(memcpy(sorted, seconds, samples * sizeof *sorted), samples);
    const size_t low = median_samples_outside(samples);
    return (sample_summary){.samples = samples,
                            .median_seconds = median,
                            .p95_seconds = sorted[(95 * samples - 1) / 100],
                            .settled =
                                samples >= LEAST_SETTLED &&
                                sorted[samples - 1 - low] - sorted[low] <= SETTLED_WIDTH * median};
}

sample_summary samples_summarize(const double *seconds, uint32_t runs, uint32_t least_samples) {
    uint32_t first = 0, samples = 0;
    double warm_up = 0, sampled = 0;
    while (first < runs && warm_up < WARM_UP_SECONDS) warm_up += duration(seconds[first++]);
    while (first + samples < runs && samples < MAX_SAMPLES)
        sampled += duration(seconds[first + samples++]);
    if (samples < least_samples || (samples < USUAL_SAMPLES && sampled < SAMPLING_SECONDS))
        return (sample_summary){.runs_needed = estimate_runs(seconds, runs, least_samples)};
    sample_summary summary = samples_describe(seconds + first, samples);
    summary.first = first;
    /* Each further call repeats the warm-up, so the next aims a little past the bound. */
    if (!summary.settled && samples < MAX_SAMPLES && sampled < SETTLING_SECONDS)
        summary.runs_needed =
            first + 1 + (uint32_t)(1.2 * fmin(samples * SETTLING_SECONDS / sampled, MAX_SAMPLES));
    return summary;
}
