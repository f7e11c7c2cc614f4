/* VKMOE_PRINTF(N) has the compiler check the format in a function's Nth argument. */
#ifndef VKMOE_UTIL_PRINTF_H
#define VKMOE_UTIL_PRINTF_H

#if defined(__MINGW32__) && !defined(__clang__)
/* Here "printf" stands for msvcrt's, which the build replaces. */
#define VKMOE_PRINTF(at) __attribute__((format(gnu_printf, at, (at) + 1)))
#elif defined(__GNUC__)
#define VKMOE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#else
#define VKMOE_PRINTF(at)
#endif

#endif
