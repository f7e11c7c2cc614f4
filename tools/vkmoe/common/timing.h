/* From the times of back-to-back runs to one figure. The first 0.4 s are warm-up. At least 41
 * samples follow, or 0.3 s of them, and more until the median settles or they have taken 1 s. */
#ifndef VKMOE_PROGRAM_TIMING_H
#define VKMOE_PROGRAM_TIMING_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_SAMPLES = 512 };

typedef struct sample_summary {
    uint32_t runs_needed;    /* 0 if the runs sufficed, else a larger number of runs to try */
    uint32_t first, samples; /* the runs that count */
    double median_seconds, p95_seconds;
    bool settled; /* the median's 95% confidence interval is at most 4% of it wide */
} sample_summary;

/* The figures of 1 to MAX_SAMPLES times. */
sample_summary samples_describe(const double *seconds, uint32_t samples);

/* Takes at least `least_samples`, however long they are, from one run or more. */
sample_summary samples_summarize(const double *seconds, uint32_t runs, uint32_t least_samples);

#endif
