/* <time.h> with C11's timespec_get, which the msvcrt of mingw-w64 lacks. */
#ifndef VKMOE_COMPAT_TIMESPEC_H
#define VKMOE_COMPAT_TIMESPEC_H

#include <time.h>

#if defined(__MINGW32__) && !defined(_UCRT)
#include <sys/time.h>

#undef TIME_UTC
#define TIME_UTC 1

static inline int timespec_get(struct timespec *time, int base) {
    struct timeval now;
    gettimeofday(&now, NULL);
    *time = (struct timespec){now.tv_sec, now.tv_usec * 1000};
    return base;
}
#endif

#endif
