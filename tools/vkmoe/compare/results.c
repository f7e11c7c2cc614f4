#include "results.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/timing.h"
#include "util/json.h"

enum { FORMAT_VERSION = 1, WHOLE_FORMAT_VERSION = 2, LEAST_SAMPLES = 3 };

/* Each cell is compared with the others by its texts, and each chart repeats the run's. */
enum { MAX_NAMES = 256, MAX_TEXT_BYTES = 2048 };

const char *const RESULT_PASS_NAMES[PASS_KINDS] = {"score", "select",  "bucket", "up",
                                                   "down",  "combine", "other"};

/* An object that is being read. Only the first mistake in a document is reported. */
typedef struct reader {
    json_object *object;
    const char *source, *prefix;
    int *code;
} reader;

static void refuse(const reader *in, const char *key, const char *problem) {
    if (*in->code == EXIT_OK) *in->code = FAIL("%s: %s%s %s", in->source, in->prefix, key, problem);
}

/* NULL if the value is null, or not of the type. */
static json_object *of_type(const reader *in, const char *key, json_object *value, json_type type) {
    if (json_object_get_string_len(value) > MAX_TEXT_BYTES)
        refuse(in, key, line_of("has more than %d bytes", MAX_TEXT_BYTES).text);
    if (!value || json_object_is_type(value, type)) return value;
    if (type == json_type_double && json_object_is_type(value, json_type_int)) return value;
    uint64_t whole;
    if (type == json_type_int && vkmoe_json_to_count(value, &whole)) return value;
    const char *name = type == json_type_double ? "number"
                       : type == json_type_int  ? "integer"
                                                : json_type_to_name(type);
    refuse(in, key, line_of("is not a JSON %s", name).text);
    return NULL;
}

static json_object *optional(const reader *in, const char *key, json_type type) {
    return of_type(in, key, json_object_object_get(in->object, key), type);
}

static json_object *required(const reader *in, const char *key, json_type type) {
    json_object *value = optional(in, key, type);
    if (!value) refuse(in, key, "is missing");
    return value;
}

static const char *text_of(json_object *value) {
    const char *text = json_object_get_string(value);
    return text ? text : "";
}

static const char *text_field(const reader *in, const char *key) {
    return text_of(optional(in, key, json_type_string));
}

static json_object *names_field(const reader *in, const char *key) {
    json_object *list = optional(in, key, json_type_array);
    const size_t count = list ? json_object_array_length(list) : 0;
    if (count > MAX_NAMES) refuse(in, key, line_of("has more than %d items", MAX_NAMES).text);
    for (size_t i = 0; i < count && *in->code == EXIT_OK; i++)
        of_type(in, key, json_object_array_get_idx(list, i), json_type_string);
    return list;
}

/* The bounds keep every product, quotient and logarithm of figures finite. */
static double figure_of(const reader *in, const char *key, json_object *value) {
    const double number = json_object_get_double(of_type(in, key, value, json_type_double));
    return number >= 1e-9 && number <= 1e21 ? number : NAN;
}

static double figure(const reader *in, const char *key) {
    return figure_of(in, key, json_object_object_get(in->object, key));
}

/* Sets the cell's median and, given enough samples, its bounds. */
static void bound_median(double *samples, size_t count, result_cell *cell) {
    cell->median_us = median_sort(samples, count);
    if (count < LEAST_SAMPLES) return;
    size_t outside = median_samples_outside(count);
    /* Samples that never settled are not independent, so more of them prove no more. */
    if (cell->unsettled && outside > count / 4) outside = count / 4;
    cell->low_us = samples[outside];
    cell->high_us = samples[count - 1 - outside];
}

/* A sample that is no time puts the others in doubt, so the cell keeps its stated median alone. */
static void read_samples(const reader *in, result_cell *cell) {
    json_object *list = optional(in, "samples_us", json_type_array);
    const size_t count = list ? json_object_array_length(list) : 0;
    if (!count) return;
    double *samples = malloc(count * sizeof *samples);
    bool usable = samples;
    if (!samples) refuse(in, "samples_us", "does not fit in memory");
    for (size_t i = 0; usable && i < count; i++) {
        samples[i] = figure_of(in, "samples_us", json_object_array_get_idx(list, i));
        usable = !isnan(samples[i]);
    }
    if (usable) bound_median(samples, count, cell);
    free(samples);
}

static void read_passes(const reader *in, result_cell *cell) {
    json_object *passes = optional(in, "passes_us", json_type_object);
    if (!passes) return;
    json_object_iter pass;
    json_object_object_foreachC(passes, pass) {
        int kind = 0;
        while (kind < PASS_KINDS - 1 && strcmp(pass.key, RESULT_PASS_NAMES[kind]) != 0) kind++;
        const double time = figure_of(in, "passes_us", pass.val);
        if (!isnan(time)) cell->pass_us[kind] += time;
    }
}

static void read_cell(const reader *in, result_cell *cell) {
    *cell = (result_cell){.median_us = NAN, .low_us = NAN, .high_us = NAN, .floor_percent = NAN};
    cell->shape = text_of(required(in, "shape", json_type_string));
    cell->type = text_of(required(in, "type", json_type_string));
    const int64_t tokens = json_object_get_int64(required(in, "tokens", json_type_int));
    if (tokens < 1 || tokens > UINT32_MAX) refuse(in, "tokens", "is not from 1 to 4294967295");
    cell->tokens = (uint32_t)tokens;
    cell->status = text_of(required(in, "status", json_type_string));
    cell->note = text_field(in, "note");
    cell->path = text_field(in, "path");
    cell->failed = !strcmp(cell->status, "failed");
    if (cell->failed || !strcmp(cell->status, "skipped")) return;
    if (strcmp(cell->status, "ok") != 0) refuse(in, "status", "is not ok, skipped or failed");

    json_object *settled = optional(in, "settled", json_type_boolean);
    cell->unsettled = settled && !json_object_get_boolean(settled);
    cell->median_us = figure(in, "median_us");
    read_samples(in, cell);
    if (isnan(cell->median_us)) {
        cell->status = "untimed";
        return;
    }
    cell->bytes = figure(in, "bytes");
    cell->flops = figure(in, "flops");
    cell->floor_percent = 100 * figure(in, "floor_us") / cell->median_us;
    read_passes(in, cell);
}

static void read_cells(const reader *top, result_run *run) {
    json_object *list = required(top, "results", json_type_array);
    const size_t count = list ? json_object_array_length(list) : 0;
    if (count > MAX_ROWS) refuse(top, "results", line_of("has more than %d cells", MAX_ROWS).text);
    if (!count || *top->code != EXIT_OK) return;
    run->cells = calloc(count, sizeof *run->cells);
    if (!run->cells) refuse(top, "results", "does not fit in memory");
    for (size_t i = 0; run->cells && i < count && *top->code == EXIT_OK; i++) {
        const line key = line_of("results[%llu]", (unsigned long long)i),
                   prefix = line_of("%s.", key.text);
        json_object *object =
            of_type(top, key.text, json_object_array_get_idx(list, i), json_type_object);
        read_cell(&(reader){object, top->source, prefix.text, top->code},
                  &run->cells[run->cell_count++]);
    }
}

static void read_device(const reader *top, result_run *run) {
    const reader device = {required(top, "device", json_type_object), top->source, "device.",
                           top->code};
    run->device = text_of(required(&device, "name", json_type_string));
    run->driver = text_field(&device, "driver");
    run->software = !strcmp(text_field(&device, "kind"), "software");

    const reader ceilings = {optional(top, "ceilings", json_type_object), top->source, "ceilings.",
                             top->code};
    run->read_gb_s = figure(&ceilings, "read_gb_s");
    run->plain_tflop_s = figure(&ceilings, "plain_tflop_s");
    run->matrix_tflop_s = figure(&ceilings, "matrix_tflop_s");
}

int result_run_read(json_object *document, const char *source, result_run *run) {
    *run = (result_run){.document = json_object_get(document), .source = source};
    int code = EXIT_OK;
    const reader top = {document, source, "", &code};
    json_object *format = optional(&top, "format_version", json_type_int);
    if (!format)
        refuse(&top, "format_version", "is missing, so 'vkmoe bench --json' did not write it");
    else if (json_object_get_int64(format) == WHOLE_FORMAT_VERSION &&
             json_object_object_get(document, "model"))
        refuse(&top, "it",
               "comes from 'vkmoe bench --whole', but compare takes only the results of layers");
    else if (json_object_get_int64(format) != FORMAT_VERSION)
        refuse(&top, "format_version",
               line_of("is %s, but this vkmoe reads only %d%s", text_of(format), FORMAT_VERSION,
                       json_object_get_int64(format) > FORMAT_VERSION ? "; use a newer vkmoe" : "")
                   .text);
    run->program = text_field(&top, "program");
    run->version = text_field(&top, "version");
    /* These are only shown and told apart, so any type will do. */
    run->precision = text_of(json_object_object_get(document, "precision"));
    run->tuning = text_of(json_object_object_get(document, "tuning"));
    run->seed = text_of(json_object_object_get(document, "seed"));
    run->skew = figure(&top, "skew");
    run->disabled = names_field(&top, "disabled");
    run->settings = names_field(&top, "settings");
    read_device(&top, run);
    read_cells(&top, run);
    return code;
}

void result_run_release(result_run *run) {
    json_object_put(run->document);
    free(run->cells);
}
