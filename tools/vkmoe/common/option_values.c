#include "option_values.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "output.h"

int parse_number(const option_row *option, const char *text, uint64_t least, uint64_t most,
                 uint64_t *number) {
    if (!text) return EXIT_OK;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && !*end && !errno && *number >= least && *number <= most)
        return EXIT_OK;
    return MISUSE("--%s: '%s' is not a whole number from %llu to %llu", option->name, text,
                  (unsigned long long)least, (unsigned long long)most);
}

int parse_count(const option_row *option, const char *text, uint32_t least, uint32_t most,
                uint32_t *count) {
    if (!text) return EXIT_OK;
    uint64_t number;
    TRY(parse_number(option, text, least, most, &number));
    *count = (uint32_t)number;
    return EXIT_OK;
}

int parse_real(const option_row *option, const char *text, double least, double most,
               double *number) {
    if (!text) return EXIT_OK;
    char *end;
    *number = strtod(text, &end);
    if (!text[strspn(text, "0123456789.eE-")] && !*end && *number >= least && *number <= most)
        return EXIT_OK;
    return MISUSE("--%s: '%s' is not a number from %g to %g", option->name, text, least, most);
}

int parse_choice(const option_row *option, const char *text, uint32_t *index) {
    if (!text) return EXIT_OK;
    line names = {""};
    const char *name;
    for (*index = 0; (name = option->choices(*index)); ++*index) {
        if (!strcasecmp(text, name)) return EXIT_OK;
        line_add_item(&names, ", ", "%s", name);
    }
    return MISUSE("--%s: '%s' is not one of %s", option->name, text, names.text);
}

typedef struct listing {
    const option_row *option;
    uint32_t least, most;
    bool is_set;
    number_list *list;
} listing;

static int add_item(const listing *in, uint32_t value) {
    number_list *list = in->list;
    for (uint32_t i = 0; in->is_set && i < list->count; i++)
        if (list->items[i] == value) return EXIT_OK;
    if (list->count == MAX_LIST_ITEMS)
        return MISUSE("--%s: a list has at most %d items", in->option->name, MAX_LIST_ITEMS);
    list->items[list->count++] = value;
    return EXIT_OK;
}

static int add_range(const listing *in, line range) {
    char *last_text = strchr(range.text + 1, '-'), *factor_text = strchr(last_text, '*');
    uint32_t first, last, factor = 0;
    *last_text++ = '\0';
    if (factor_text) *factor_text++ = '\0';
    TRY(parse_count(in->option, range.text, factor_text ? 1 : in->least, in->most, &first));
    TRY(parse_count(in->option, last_text, first, in->most, &last));
    if (factor_text) TRY(parse_count(in->option, factor_text, 2, in->most, &factor));
    for (uint64_t value = first; value <= last; value = factor ? value * factor : value + 1)
        TRY(add_item(in, (uint32_t)value));
    return EXIT_OK;
}

static int parse_item(const listing *in, const line *item) {
    uint32_t value;
    if (in->option->choices) TRY(parse_choice(in->option, item->text, &value));
    else if (in->is_set && item->text[0] && strchr(item->text + 1, '-'))
        return add_range(in, *item);
    else TRY(parse_count(in->option, item->text, in->least, in->most, &value));
    return add_item(in, value);
}

static int parse_items(listing in, const char *text) {
    if (!text) return EXIT_OK;
    for (in.list->count = 0;; text++) {
        const size_t length = strcspn(text, ",");
        const line item = line_of("%.*s", (int)length, text);
        TRY(parse_item(&in, &item));
        text += length;
        if (!*text) return EXIT_OK;
    }
}

int parse_list(const option_row *option, const char *text, uint32_t least, uint32_t most,
               number_list *list) {
    return parse_items((listing){option, least, most, false, list}, text);
}

int parse_set(const option_row *option, const char *text, uint32_t least, uint32_t most,
              number_list *set) {
    return parse_items((listing){option, least, most, true, set}, text);
}
