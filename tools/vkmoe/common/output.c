#include "output.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "system.h"
#include "util/clock.h"

static void hide_unprintable(char *text) {
    while (*text) {
        const size_t bytes = system_printable_bytes(text);
        if (bytes) text += bytes;
        else *text++ = '?';
    }
}

/* Appends the variable arguments of the function that it is used in. */
#define APPEND_ARGUMENTS(to, format)                                                               \
    do {                                                                                           \
        char *end = (to)->text + strlen((to)->text);                                               \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(end, sizeof(to)->text - (size_t)(end - (to)->text), format, arguments);          \
        va_end(arguments);                                                                         \
        hide_unprintable(end);                                                                     \
    } while (0)

void line_append(line *to, const char *format, ...) { APPEND_ARGUMENTS(to, format); }

line line_of(const char *format, ...) {
    line made = {""};
    APPEND_ARGUMENTS(&made, format);
    return made;
}

void line_add_item(line *list, const char *separator, const char *format, ...) {
    if (list->text[0]) line_append(list, "%s", separator);
    APPEND_ARGUMENTS(list, format);
}

static line scaled_line(double value, double step, const char *const units[5]) {
    int unit = 0;
    for (; unit < 4 && value >= 999.5; unit++) value /= step;
    const int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return line_of("%.*f%s", decimals, value, units[unit]);
}

line bytes_line(uint64_t bytes) {
    static const char *const UNITS[] = {" bytes", " KiB", " MiB", " GiB", " TiB"};
    return scaled_line((double)bytes, 1024, UNITS);
}

line count_line(uint64_t count) {
    static const char *const UNITS[] = {"", "K", "M", "B", "T"};
    return scaled_line((double)count, 1000, UNITS);
}

line plural_line(uint32_t count, const char *noun) {
    return line_of("%u %s%s", count, noun, count == 1 ? "" : "s");
}

#define QUIET_SECONDS 1.0
#define LOG_SECONDS 5.0

enum { MAX_COLUMNS = 79 }; /* a line that wraps cannot be rewritten */

/* There is one standard error. */
static double due_seconds;
static int shown_columns;

void progress_clear(void) {
    if (shown_columns) fprintf(stderr, "\r%*s\r", shown_columns, "");
    shown_columns = 0;
}

void progress_show(const char *format, ...) {
    const double now = vkmoe_now();
    if (due_seconds == 0) due_seconds = now + QUIET_SECONDS;
    if (now < due_seconds) return;
    line activity = {""};
    APPEND_ARGUMENTS(&activity, format);
    if (isatty(STDERR_FILENO)) {
        progress_clear();
        shown_columns = fprintf(stderr, "%.*s", MAX_COLUMNS, activity.text);
    } else {
        fprintf(stderr, "%s\n", activity.text);
        due_seconds = now + LOG_SECONDS;
    }
}

void progress_show_bytes(void *activity, uint64_t done_bytes, uint64_t total_bytes) {
    progress_show("%s: %s of %s", (const char *)activity, bytes_line(done_bytes).text,
                  bytes_line(total_bytes).text);
}

void print_line(const char *format, ...) {
    line made = {""};
    APPEND_ARGUMENTS(&made, format);
    size_t length = strlen(made.text);
    while (length && made.text[length - 1] == ' ') made.text[--length] = '\0';
    progress_clear();
    puts(made.text);
    fflush(stdout);
}

static vkmoe_error *diverted;

void complaints_divert(vkmoe_error *to) { diverted = to; }

void complain(const char *format, ...) {
    line made = {""};
    APPEND_ARGUMENTS(&made, format);
    progress_clear();
    if (!diverted) fprintf(stderr, "vkmoe: %s\n", made.text);
    else
        snprintf(diverted->message, sizeof diverted->message, "%.*s",
                 (int)sizeof diverted->message - 1, made.text);
}

json_object *put_child(json_object *object, const char *key, json_object *child) {
    json_object_object_add(object, key, child);
    return child;
}

json_object *put_object(json_object *object, const char *key) {
    return put_child(object, key, json_object_new_object());
}

json_object *put_list(json_object *object, const char *key) {
    return put_child(object, key, json_object_new_array());
}

json_object *add_child(json_object *list, json_object *child) {
    json_object_array_add(list, child);
    return child;
}

void add_text(void *list, const char *text) { add_child(list, json_object_new_string(text)); }

void put_text(json_object *object, const char *key, const char *text) {
    put_child(object, key, text ? json_object_new_string(line_of("%s", text).text) : NULL);
}

json_object *number_json(double number) {
    return isfinite(number) ? json_object_new_double_s(number, line_of("%.7g", number).text) : NULL;
}

void put_number(json_object *object, const char *key, double number) {
    put_child(object, key, number_json(number));
}

void put_count(json_object *object, const char *key, uint64_t count) {
    put_child(object, key, json_object_new_int64((int64_t)count));
}

void put_flag(json_object *object, const char *key, int flag) {
    put_child(object, key, json_object_new_boolean(flag));
}

const char *json_text(json_object *document) {
    return json_object_to_json_string_ext(document, JSON_C_TO_STRING_PRETTY |
                                                        JSON_C_TO_STRING_SPACED |
                                                        JSON_C_TO_STRING_NOSLASHESCAPE);
}

void print_json(json_object *document) {
    progress_clear();
    puts(json_text(document));
    json_object_put(document);
}
