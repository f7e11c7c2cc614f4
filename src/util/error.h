/* Reporting a failure, and passing one on. */
#pragma once

#include <vkmoe/status.h>

/* Has the compiler check the format in a function's argument number `at`. */
#if defined(__MINGW32__) && !defined(__clang__)
/* Here "printf" stands for msvcrt's, which the build replaces. */
#define VKMOE_PRINTF(at) __attribute__((format(gnu_printf, at, (at) + 1)))
#elif defined(__GNUC__)
#define VKMOE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#else
#define VKMOE_PRINTF(at)
#endif

/* Control characters and broken UTF-8 become '?', since names from files end up in terminals. */
void vkmoe_error_write(vkmoe_error *error, const char *format, ...) VKMOE_PRINTF(2);

/* Puts "CONTEXT: " before the message that a callee wrote. */
void vkmoe_error_prefix(vkmoe_error *error, const char *format, ...) VKMOE_PRINTF(2);

/* Writes the message and yields the status. A macro, so that analysers see which status. */
#define VKMOE_FAIL(error, status, ...) (vkmoe_error_write(error, __VA_ARGS__), (status))

#define VKMOE_FAIL_MEMORY(error) VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "out of host memory")

#define VKMOE_REFUSE(error, ...) VKMOE_FAIL(error, VKMOE_ERROR_ARGUMENT, __VA_ARGS__)

/* Returns a refusal that names a pointer, if it is NULL. */
#define VKMOE_REQUIRE(pointer, error)                                                              \
    do {                                                                                           \
        if (!(pointer)) return VKMOE_REFUSE(error, "%s is NULL", #pointer);                        \
    } while (0)

/* Returns a failed status to the caller. */
#define VKMOE_TRY(call)                                                                            \
    do {                                                                                           \
        const vkmoe_status tried = (call);                                                         \
        if (tried != VKMOE_OK) return tried;                                                       \
    } while (0)

/* The same, with the context that vkmoe_error_prefix puts before the message in `error`. */
#define VKMOE_TRY_IN(call, ...)                                                                    \
    do {                                                                                           \
        const vkmoe_status tried = (call);                                                         \
        if (tried != VKMOE_OK) return vkmoe_error_prefix(error, __VA_ARGS__), tried;               \
    } while (0)

/* For long runs of small steps that are checked once, at the end. `keeper` points to a struct with
 * a `status` and an `error`. It keeps the first failure, and later calls are not made. */
#define VKMOE_KEEP(keeper, call) (void)((keeper)->status != VKMOE_OK || ((keeper)->status = (call)))
#define VKMOE_KEEP_FAIL(keeper, failure, ...)                                                      \
    VKMOE_KEEP(keeper, VKMOE_FAIL((keeper)->error, failure, __VA_ARGS__))

/* Refuses the whole number so named unless it is from `least` to `most`. */
static inline vkmoe_status vkmoe_count_validate(const char *name, long long value, uint32_t least,
                                                uint32_t most, vkmoe_error *error) {
    if (value >= least && value <= most) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %lld, but must be from %u to %u", name, value, least, most);
}

/* Refuses the real number so named unless it is finite and at least 0. */
vkmoe_status vkmoe_amount_validate(const char *name, double value, vkmoe_error *error);

#define VKMOE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
