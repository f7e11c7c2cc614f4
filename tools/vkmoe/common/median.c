#include "median.h"

#include <math.h>
#include <stdlib.h>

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
