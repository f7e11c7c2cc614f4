#include "util/error.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

const char *vkmoe_version(void) { return VKMOE_VERSION; }

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_bytes(const unsigned char *text) {
    if (text[0] < 0x80) return text[0] >= 0x20 && text[0] != 0x7f;
    if (text[0] < 0xc2 || text[0] > 0xf4) return 0;
    /* The second byte's range rules out C1 controls, overlong forms and surrogates. */
    const int lowest = text[0] == 0xc2 || text[0] == 0xe0 ? 0xa0 : text[0] == 0xf0 ? 0x90 : 0x80;
    const int highest = text[0] == 0xed ? 0x9f : text[0] == 0xf4 ? 0x8f : 0xbf;
    if (text[1] < lowest || text[1] > highest) return 0;
    const size_t bytes = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    for (size_t i = 2; i < bytes; i++)
        if ((text[i] & 0xc0) != 0x80) return 0;
    return bytes;
}

void vkmoe_error_write(vkmoe_error *error, const char *format, ...) {
    if (!error) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    for (char *at = error->message; *at;) {
        const size_t bytes = printable_bytes((const unsigned char *)at);
        if (bytes) at += bytes;
        else *at++ = '?';
    }
}

void vkmoe_error_prefix(vkmoe_error *error, const char *format, ...) {
    if (!error) return;
    const vkmoe_error cause = *error;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    vkmoe_error_write(error, "%s: %s", context, cause.message);
}

vkmoe_status vkmoe_amount_validate(const char *name, double value, vkmoe_error *error) {
    if (isfinite(value) && value >= 0) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %g, but must be finite and at least 0", name, value);
}
