/* Strings for names and messages. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stddef.h>

/* A new string, to be freed. NULL when memory runs out. */
char *vkmoe_text_print(const char *format, ...) VKMOE_PRINTF(1);

/* Ignores the case of `text`; `suffix` is lower case. */
bool vkmoe_text_ends_with(const char *text, const char *suffix);

/* Adds an item to a list with commas, as far as it fits. */
void vkmoe_list_append(char *list, size_t capacity, const char *item);
