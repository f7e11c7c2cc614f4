/* The rule by which bench, tune and vkmoe-mpi turn the times of back-to-back runs into one figure:
 *
 *     timing timed = timing_start(rule);
 *     do put the times of timed.runs runs into timed.seconds;
 *     while (timing_needs_more(&timed));
 *
 * Clocks fall between two series of runs, so the last series must hold the warm-up and all the
 * samples. The earlier ones only show how long it has to be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_SAMPLES = 512 };

typedef struct timing_rule {
    double warm_up_seconds;  /* of runs that do not count. The first never does */
    double sampling_seconds; /* of samples, unless 41 take less */
    double settling_seconds; /* of samples, while their median has not settled */
    uint32_t least_samples;  /* however long they take */
} timing_rule;

/* On idle clocks, kernels run up to five times slower. */
#define BENCH_TIMING(least_samples) ((timing_rule){0.4, 0.3, 1.0, (least_samples)})

typedef struct timing {
    timing_rule rule;
    double *seconds; /* the same array for every timing */
    uint32_t runs;
    uint32_t first, samples; /* the runs that count */
    double median_seconds, p95_seconds;
    bool settled; /* the median's 95% confidence interval is at most 4% of it wide */
} timing;

timing timing_start(timing_rule rule);

/* Either raises `runs`, or fills in the figures and returns false. */
bool timing_needs_more(timing *timed);

/* Sorts at least one sample, and returns their median. */
double median_sort(double *samples, size_t count);

/* How many sorted samples at each end lie outside the median's 95% confidence interval. */
size_t median_samples_outside(size_t count);
