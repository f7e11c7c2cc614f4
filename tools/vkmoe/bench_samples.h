/* From the times of back-to-back runs to one figure. The first 0.4 s are warm-up. Samples follow
 * until there are 41, or 0.3 s of them. */
#ifndef VKMOE_PROGRAM_BENCH_SAMPLES_H
#define VKMOE_PROGRAM_BENCH_SAMPLES_H

#include <stdint.h>

typedef struct sample_summary {
    uint32_t runs_needed; /* 0 if the runs sufficed, else a larger number of runs to try */
    uint32_t samples;
    double median_seconds;
} sample_summary;

/* Takes at least `least_samples`, however long they are. Reorders the `runs` times, of which
 * there is at least one. */
sample_summary samples_summarize(double *seconds, uint32_t runs, uint32_t least_samples);

#endif
