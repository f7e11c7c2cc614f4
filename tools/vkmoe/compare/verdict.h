/* The rule that tells a change from noise. docs/compare.md gives its reasons. */
#pragma once

#include "results.h"

enum { DEFAULT_THRESHOLD_PERCENT = 10 };

typedef enum verdict {
    VERDICT_NONE,
    VERDICT_FASTER,
    VERDICT_SLOWER,
    VERDICT_SAME,
    VERDICT_NOISY,
    VERDICT_COUNT
} verdict;

/* NULL for VERDICT_NONE. */
extern const char *const VERDICT_NAMES[VERDICT_COUNT];

typedef struct judgement {
    verdict verdict;
    double ratio, low, high; /* of times, so above 1 is slower */
} judgement;

/* By what factor, at least 1, the device itself changed speed between two runs on it. */
double verdict_drift(const result_run *base, const result_run *other);

/* Either cell may be NULL. */
judgement verdict_judge(const result_cell *base, const result_cell *other, double drift,
                        uint32_t threshold_percent);
