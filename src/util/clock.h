/* Elapsed time, for measuring. */
#ifndef VKMOE_UTIL_CLOCK_H
#define VKMOE_UTIL_CLOCK_H

#include "util/monotonic.h"

typedef double vkmoe_moment;

static inline vkmoe_moment vkmoe_now(void) { return vkmoe_monotonic_seconds(); }

static inline double vkmoe_seconds_since(vkmoe_moment start) { return vkmoe_now() - start; }

#endif
