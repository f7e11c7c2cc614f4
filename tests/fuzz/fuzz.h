/* Fuzz targets. Each takes one file or several, and aborts where vkmoe breaks a promise. */
#pragma once

#include "util/file.h"

#include <stdlib.h>

#define FOLDER "in"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);                   \
        abort();                                                                                   \
    } while (0)

/* Runs the target of this name. Returns whether the input was accepted and used to the end. */
bool fuzz_run(const char *target, vkmoe_bytes input);

/* Replaces the files of the disk in memory, which the library sees in place of the real one. The
 * input's parts, between lines of "=====", become the files `names`, which end with NULL.
 * Two shorthands keep inputs small and let a header change its length: a part that ends in "+N+"
 * has N zeros in that place, and one that starts with 8 spaces has the length of its text there. */
void disk_load(const char *const *names, vkmoe_bytes input);

/* A file's bytes, with a 0 after them. No data if there is no such file. */
vkmoe_bytes disk_find(const char *path);

/* These are true where the files were accepted. */
bool fuzz_model(const char *path);
bool fuzz_tokens(const char *path);
bool fuzz_results(const char *path);
bool fuzz_tuning(const char *path);
