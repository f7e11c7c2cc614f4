/* The sample ends at its first failure. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <vkmoe/status.h>

#define COUNT(array) (uint32_t)(sizeof(array) / sizeof *(array))

#define FAIL(...) (fprintf(stderr, "pixels: " __VA_ARGS__), fputc('\n', stderr), exit(1))

/* Results above 0, such as VK_INCOMPLETE, are no failures. */
#define CHECK_VK(call) check_vulkan(call, #call)
static inline void check_vulkan(int result, const char *call) {
    if (result < 0) FAIL("%s gave VkResult %d", call, result);
}

/* Calls a vkmoe function, and supplies its last argument. */
#define CHECK_VKMOE(function, ...)                                                                 \
    do {                                                                                           \
        vkmoe_error error;                                                                         \
        if (function(__VA_ARGS__, &error)) FAIL(#function ": %s", error.message);                  \
    } while (0)
