#include "page.h"

#include <stdarg.h>
#include <string.h>

static void append(page *out, const char *bytes, size_t count) {
    if (printbuf_memappend(out->bytes, bytes, (int)count) < 0) out->incomplete = true;
}

void page_raw(page *out, const char *markup) { append(out, markup, strlen(markup)); }

void page_add(page *out, const char *format, ...) {
    char markup[1024];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(markup, sizeof markup, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof markup) out->incomplete = true;
    else page_raw(out, markup);
}

void page_text(page *out, const char *before, const char *text, const char *after) {
    const line printable = line_of("%s", text);
    page_raw(out, before);
    for (const char *at = printable.text; *at; at++) {
        if (strchr("<>&\"'", *at)) page_add(out, "&#%d;", *at);
        else append(out, at, 1);
    }
    page_raw(out, after);
}
