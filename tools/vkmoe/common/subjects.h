/* The layers that options name: a MODEL's, a custom one, named shapes or the suite. */
#pragma once

#include "options.h"

#define SUBJECT_OPTIONS                                                                            \
    (OPTION_BIT(SHAPE) | OPTION_BIT(CUSTOM) | OPTION_BIT(TYPE) | OPTION_BIT(LAYER) |               \
     OPTION_BIT(GROUPS))

typedef struct subject {
    line shape;
    vkmoe_description description;
} subject;

extern const number_list DEFAULT_TOKENS;

typedef void subject_visitor(void *user, const subject *layer);

/* "SHAPE TYPE" */
line subject_line(const subject *layer);

/* How many of the ways to name layers are used. */
int subjects_count(const options *given);

/* Checks the options, and reads the MODEL's or the custom layer, if any. Returns an exit code. */
int subjects_read(const options *given, const char *command_name, subject *own);

/* Each layer that the options name, in each of their types. */
void subjects_visit_given(const options *given, const subject *own, subject_visitor *visit,
                          void *user);

void subjects_visit_suite(subject_visitor *visit, void *user);

/* Without `types`, in the default one. */
void subjects_visit_shape(const char *name, const number_list *types, subject_visitor *visit,
                          void *user);
