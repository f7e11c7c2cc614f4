/* The layers that options name: a MODEL's, a custom one, named shapes or the suite. */
#pragma once

#include "options.h"
#include "shapes.h"

#define SUBJECT_OPTIONS                                                                            \
    (OPTION_BIT(SHAPE) | OPTION_BIT(CUSTOM) | OPTION_BIT(TYPE) | OPTION_BIT(LAYER) |               \
     OPTION_BIT(GROUPS))

typedef struct subject {
    line shape, type, name; /* the name is "SHAPE TYPE" */
    vkmoe_description description;
} subject;

/* It is too large for the stack. */
typedef struct subject_list {
    uint32_t count;
    subject items[MAX_SHAPES * VKMOE_FORMAT_COUNT];
} subject_list;

extern const number_list DEFAULT_TOKENS;

/* Checks the options, and adds each layer that they name, if any, in each of their types. Returns
 * an exit code. */
int subjects_read(const options *given, const char *command_name, subject_list *list);

void subjects_add_suite(subject_list *list);

/* With an empty list of types, in the default one. */
void subjects_add_shape(subject_list *list, const char *name, const number_list *types);
