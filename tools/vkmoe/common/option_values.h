/* Reading an option's value. Each call returns an exit code, and names the option if it fails. A
 * NULL text, of an option that was not given, leaves the result as it is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_LIST_ITEMS = 256 };

/* The name of a choice, or NULL past the last. */
typedef const char *choice_name(uint32_t index);

typedef struct option_row {
    const char *name;
    const char *value; /* its name in the help. NULL for a flag */
    const char *help;
    choice_name *choices; /* may be NULL */
} option_row;

typedef struct number_list {
    uint32_t count, items[MAX_LIST_ITEMS];
} number_list;

int parse_number(const option_row *option, const char *text, uint64_t least, uint64_t most,
                 uint64_t *number);
int parse_count(const option_row *option, const char *text, uint32_t least, uint32_t most,
                uint32_t *count);
int parse_real(const option_row *option, const char *text, double least, double most,
               double *number);
int parse_choice(const option_row *option, const char *text, uint32_t *index);

/* Items between commas: the option's choices, if it has any, or else numbers. */
int parse_list(const option_row *option, const char *text, uint32_t least, uint32_t most,
               number_list *list);

/* The same without repeats. Numbers may be ranges too: FIRST-LAST, or FIRST-LAST*FACTOR. */
int parse_set(const option_row *option, const char *text, uint32_t least, uint32_t most,
              number_list *set);
