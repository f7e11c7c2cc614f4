/* Everything that the program prints goes through here. */
#pragma once

#include <json.h>
#include <stdint.h>
#include <stdio.h>

#include "util/error.h"

enum { EXIT_OK = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* A line of text, which is cut short rather than overflow. */
typedef struct line {
    char text[2048];
} line;

/* Unprintable characters become '?': names from files, drivers and arguments reach terminals. */
void line_append(line *to, const char *format, ...) VKMOE_PRINTF(2);

line line_of(const char *format, ...) VKMOE_PRINTF(1);

/* Adds an item to a list that `separator` divides. */
void line_add_item(line *list, const char *separator, const char *format, ...) VKMOE_PRINTF(3);

/* "1.50 GiB", and "1.50B" for billions. */
line bytes_line(uint64_t bytes);
line count_line(uint64_t count);

/* "1 token", "2 tokens" */
line plural_line(uint32_t count, const char *noun);

/* Says on standard error what the program is doing, once work has taken a while. A terminal gets
 * one line that rewrites itself, and a log a whole line now and then. */
void progress_show(const char *format, ...) VKMOE_PRINTF(1);

/* The same as a vkmoe_layer_params callback. */
void progress_show_bytes(void *activity, uint64_t done_bytes, uint64_t total_bytes);

/* Takes the line off a terminal, so that other text can follow. */
void progress_clear(void);

/* One line to standard output, without the spaces at its end. */
void print_line(const char *format, ...) VKMOE_PRINTF(1);

/* One line to standard error, after the program's name. */
void complain(const char *format, ...) VKMOE_PRINTF(1);

/* Until a call with NULL, each complaint is put here instead. */
void complaints_divert(vkmoe_error *to);

/* Macros, so that analysers see the exit code. */
#define FAIL(...) (complain(__VA_ARGS__), EXIT_FAILED)
#define MISUSE(...) (complain(__VA_ARGS__), EXIT_USAGE)

/* Returns an exit code that is not EXIT_OK to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int tried = (call);                                                                  \
        if (tried != EXIT_OK) return tried;                                                        \
    } while (0)

/* Returns from the caller if a library call fails. Needs a vkmoe_error named `error` in scope. */
#define TRY_LIBRARY(call)                                                                          \
    do {                                                                                           \
        if ((call) != VKMOE_OK) return FAIL("%s", error.message);                                  \
    } while (0)

/* NULL text and numbers that are not finite become JSON's null. */
void put_text(json_object *object, const char *key, const char *text);
void put_number(json_object *object, const char *key, double number);
void put_count(json_object *object, const char *key, uint64_t count);
void put_flag(json_object *object, const char *key, int flag);

json_object *number_json(double number);

/* Each returns the child, which its parent now owns. */
json_object *put_child(json_object *object, const char *key, json_object *child);
json_object *put_object(json_object *object, const char *key);
json_object *put_list(json_object *object, const char *key);
json_object *add_child(json_object *list, json_object *child);

/* `list` is a json_object. It is untyped so that this can be a callback. */
void add_text(void *list, const char *text);

/* The text lasts until the document is changed or printed. */
const char *json_text(json_object *document);

/* Also frees the document. */
void print_json(json_object *document);
