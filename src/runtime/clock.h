/* Wall time, for measuring. */
#ifndef VKMOE_RUNTIME_CLOCK_H
#define VKMOE_RUNTIME_CLOCK_H

#include <compat/timespec.h>

typedef struct timespec vkmoe_moment;

static inline vkmoe_moment vkmoe_now(void) {
    vkmoe_moment now;
    timespec_get(&now, TIME_UTC);
    return now;
}

static inline double vkmoe_seconds_since(vkmoe_moment start) {
    const vkmoe_moment now = vkmoe_now();
    return difftime(now.tv_sec, start.tv_sec) + 1e-9 * (double)(now.tv_nsec - start.tv_nsec);
}

#endif
