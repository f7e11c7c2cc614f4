#include "table.h"

#include <math.h>
#include <string.h>

#include "common/describe.h"

/* Where a value is: in the result, or else in the document. */
typedef struct column {
    const char *parent, *key;
    const char *heading; /* NULL for a column that only CSV has */
    int width;           /* negative for text */
    enum { BOTH, LAYERS, MODELS } of;
} column;

static const column COLUMNS[] = {
    {"device", "name", NULL, 0, BOTH},
    {"device", "driver", NULL, 0, BOTH},
    {"device", "kind", NULL, 0, BOTH},
    {NULL, "version", NULL, 0, BOTH},
    {NULL, "disabled", NULL, 0, BOTH},
    {NULL, "seed", NULL, 0, BOTH},
    {NULL, "skew", NULL, 0, LAYERS},
    {NULL, "shape", "shape", -16, LAYERS},
    {NULL, "type", "type", -6, LAYERS},
    {"model", "path", NULL, 0, MODELS},
    {"model", "family", NULL, 0, MODELS},
    {"model", "type", NULL, 0, MODELS},
    {NULL, "test", "test", -8, MODELS},
    {NULL, "depth", "depth", 7, MODELS},
    {NULL, "sequences", "sequences", 9, MODELS},
    {NULL, "tokens", "tokens", 6, BOTH},
    {NULL, "status", NULL, 0, BOTH},
    {NULL, "median_us", "median us", 10, BOTH},
    {NULL, "p95_us", "p95 us", 10, BOTH},
    {NULL, "settled", NULL, 0, BOTH},
    {NULL, "tokens_s", "tokens/s", 9, BOTH},
    {NULL, "gb_s", "GB/s", 7, LAYERS},
    {NULL, "tflop_s", "TFLOP/s", 8, LAYERS},
    {NULL, "floor_us", NULL, 0, LAYERS},
    {NULL, "floor_percent", "% floor", 7, LAYERS},
    {NULL, "error", "error", 7, LAYERS},
    {NULL, "measured_skew", NULL, 0, LAYERS},
    {NULL, "path", "path", -16, LAYERS},
    {NULL, "note", NULL, 0, BOTH},
    {NULL, "program", NULL, 0, BOTH},
    {NULL, "settings", NULL, 0, BOTH},
    {NULL, "precision", NULL, 0, BOTH},
    {NULL, "tuning", NULL, 0, BOTH},
};

static json_object *member(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static const char *text_of(table shown, const char *key) {
    return json_object_get_string(member(shown.document, key));
}

/* The columns above, then the passes. False past the last. */
static bool column_at(table shown, size_t index, column *found) {
    for (size_t i = 0; i < VKMOE_COUNT(COLUMNS); i++)
        if (COLUMNS[i].of != (shown.whole ? LAYERS : MODELS) && !index--)
            return *found = COLUMNS[i], true;
    const char *pass = vkmoe_pass_name((vkmoe_pass)index);
    *found = (column){"passes_us", pass, pass, 9, LAYERS};
    return shown.passes && pass;
}

static json_object *value_of(table shown, json_object *result, const column *at) {
    const char *key = at->parent ? at->parent : at->key;
    json_object *value;
    if (!json_object_object_get_ex(result, key, &value)) value = member(shown.document, key);
    return at->parent ? member(value, at->key) : value;
}

/* At least three significant digits, and no exponent but for what is tiny. */
static line figure_line(json_object *value) {
    if (!value) return line_of("-");
    if (!json_object_is_type(value, json_type_double))
        return line_of("%s", json_object_get_string(value));
    const double number = json_object_get_double(value);
    if (number > 0 && number < 1e-2) return line_of("%.1e", number);
    return line_of("%.*f", number > 0 ? (int)fmax(2 - floor(log10(number)), 0) : 0, number);
}

static line markdown_line(const char *text) {
    line made = {""};
    while (*text) {
        const size_t plain = strcspn(text, "\\`*_[]<>|&~$");
        line_append(&made, "%.*s", (int)plain, text);
        text += plain;
        if (*text) line_append(&made, "\\%c", *text++);
    }
    return made;
}

/* A spreadsheet takes even quoted text for a formula, unless an apostrophe comes first. */
static void print_csv_text(const char *text) {
    const char start = text[strspn(text, " ")];
    fputs(start && strchr("=+-@", start) ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (*text == '"') putchar('"');
        putchar(*text);
    }
    putchar('"');
}

static line items_line(json_object *list) {
    line items = {""};
    for (size_t i = 0; i < json_object_array_length(list); i++)
        line_add_item(&items, ",", "%s",
                      json_object_get_string(json_object_array_get_idx(list, i)));
    return items;
}

static void print_csv_value(json_object *value) {
    if (json_object_is_type(value, json_type_array)) print_csv_text(items_line(value).text);
    else if (json_object_is_type(value, json_type_string))
        print_csv_text(json_object_get_string(value));
    else if (value) fputs(json_object_get_string(value), stdout);
}

/* The headings, without a result. */
static void print_csv_row(table shown, json_object *result) {
    column at;
    progress_clear();
    for (size_t i = 0; column_at(shown, i, &at); i++) {
        if (i) putchar(',');
        if (result) print_csv_value(value_of(shown, result, &at));
        else printf("%s%s%s", at.parent ? at.parent : "", at.parent ? "." : "", at.key);
    }
    print_line("%s", "");
}

static line remarks_line(json_object *result) {
    const char *status = json_object_get_string(member(result, "status"));
    json_object *note = member(result, "note"), *skew = member(result, "measured_skew");
    line remarks = {""};
    if (strcmp(status, "ok") != 0) line_append(&remarks, "%s", status);
    else if (!json_object_get_boolean(member(result, "settled")))
        line_append(&remarks, "unsettled");
    if (skew) line_add_item(&remarks, "; ", "skew %s", figure_line(skew).text);
    if (note) line_add_item(&remarks, "; ", "%s", json_object_get_string(note));
    return remarks;
}

/* Likewise. */
static void print_row(table shown, json_object *result) {
    const bool markdown = shown.format == FORMAT_MARKDOWN;
    line row = {""}, rule = {""};
    column at;
    for (size_t i = 0; column_at(shown, i, &at); i++) {
        if (!at.heading) continue;
        const line text =
            result ? figure_line(value_of(shown, result, &at)) : line_of("%s", at.heading);
        if (markdown) line_append(&row, "| %s ", markdown_line(text.text).text);
        else line_append(&row, "%*s ", at.width, text.text);
        line_append(&rule, "|---%s", at.width > 0 ? ":" : "");
    }
    const line remarks = result ? remarks_line(result) : line_of("note");
    if (markdown) line_append(&row, "| %s |", markdown_line(remarks.text).text);
    else line_append(&row, "%s", remarks.text);
    print_line("%s", row.text);
    if (markdown && !result) print_line("%s|---|", rule.text);
}

static void print_fact(table shown, const char *label, const char *text) {
    if (shown.format == FORMAT_MARKDOWN) print_line("- %s: %s", label, markdown_line(text).text);
    else print_line("%-9s %s", label, text);
}

static void print_ceilings(table shown) {
    static const char *const UNITS[][2] = {{"read_gb_s", "GB/s"},
                                           {"plain_tflop_s", "plain TFLOP/s"},
                                           {"matrix_tflop_s", "matrix TFLOP/s"},
                                           {"dispatch_us", "us a dispatch"}};
    line known = {""};
    for (size_t i = 0; i < VKMOE_COUNT(UNITS); i++) {
        json_object *value = member(member(shown.document, "ceilings"), UNITS[i][0]);
        if (value) line_add_item(&known, ", ", "%s %s", figure_line(value).text, UNITS[i][1]);
    }
    print_fact(shown, "ceilings", known.text[0] ? known.text : "unknown");
}

static void print_model(table shown) {
    json_object *model = member(shown.document, "model");
    print_fact(shown, "model",
               line_of("%s (%s, %s)", json_object_get_string(member(model, "path")),
                       json_object_get_string(member(model, "family")),
                       json_object_get_string(member(model, "type")))
                   .text);
}

static void print_engine(table shown) {
    const line settings = items_line(member(shown.document, "settings"));
    print_fact(shown, "engine",
               line_of("%s %s", text_of(shown, "program"), text_of(shown, "version")).text);
    if (settings.text[0]) print_fact(shown, "settings", settings.text);
    print_fact(shown, "precision", text_of(shown, "precision"));
    print_fact(shown, "tuning", text_of(shown, "tuning"));
}

void table_begin(table shown, const vkmoe_device_info *device, const vkmoe_device_params *asked,
                 bool first) {
    static const char SOFTWARE[] =
        "This device is the CPU running Vulkan in software: its times are not a GPU's.";
    const bool software = device->kind == VKMOE_DEVICE_SOFTWARE;
    if (shown.format == FORMAT_CSV || shown.format == FORMAT_JSON) {
        /* Opening one that was not named has said so. */
        if (software && asked->device) complain("%s", SOFTWARE);
        if (shown.format == FORMAT_CSV && first) print_csv_row(shown, NULL);
        return;
    }
    if (!first) putchar('\n');
    print_engine(shown);
    print_fact(shown, "device", device_line(device).text);
    print_fact(shown, "driver", device->driver);
    if (asked->disabled) print_fact(shown, "disabled", features_line(asked->disabled).text);
    (shown.whole ? print_model : print_ceilings)(shown);
    if (software) print_fact(shown, "warning", SOFTWARE);
    putchar('\n');
    print_row(shown, NULL);
}

void table_add_row(table shown, json_object *result) {
    if (shown.format == FORMAT_CSV) print_csv_row(shown, result);
    else if (shown.format != FORMAT_JSON) print_row(shown, result);
}
