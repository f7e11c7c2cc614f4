/* The median of samples, and how sure it is. */
#ifndef VKMOE_PROGRAM_MEDIAN_H
#define VKMOE_PROGRAM_MEDIAN_H

#include <stddef.h>

/* Sorts at least one sample, and returns their median. */
double median_sort(double *samples, size_t count);

/* How many sorted samples at each end lie outside the median's 95% confidence interval. */
size_t median_samples_outside(size_t count);

#endif
