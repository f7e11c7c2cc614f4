#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *vkmoe_text_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

bool vkmoe_text_ends_with(const char *text, const char *suffix) {
    if (strlen(text) < strlen(suffix)) return false;
    for (text += strlen(text) - strlen(suffix); *text; text++, suffix++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *suffix) return false;
    return true;
}

void vkmoe_list_append(char *list, size_t capacity, const char *item) {
    const size_t length = strlen(list);
    snprintf(list + length, capacity - length, "%s%s", length ? ", " : "", item);
}
