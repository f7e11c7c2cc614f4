/* Elapsed time, for measuring. */
#pragma once

/* Seconds from an arbitrary start, on a clock that setting the date does not move. */
typedef double vkmoe_moment;

#ifdef _WIN32
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#define NOGDI
#include <windows.h>

static inline vkmoe_moment vkmoe_now(void) {
    LARGE_INTEGER ticks, ticks_per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_second);
    return (double)ticks.QuadPart / (double)ticks_per_second.QuadPart;
}
#else
#include <time.h>

static inline vkmoe_moment vkmoe_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

static inline double vkmoe_seconds_since(vkmoe_moment start) { return vkmoe_now() - start; }
