/* The command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct options {
    uint32_t width, height;
    uint32_t frames; /* 0: until the window is closed */
    uint32_t scratch_mib;
    const char *screenshot, *device; /* may be NULL */
    bool validate;
} options;

/* Exits after --help, and on a mistake. */
options options_parse(int argc, char **argv);
