/* What one of bench's documents says. Figures that are unknown or make no sense are NAN. */
#pragma once

#include <stdbool.h>

#include "common/output.h"

enum { MAX_RUNS = 16, MAX_ROWS = 4096, PASS_KINDS = 7 };

/* The last takes the time of passes with any other name. */
extern const char *const RESULT_PASS_NAMES[PASS_KINDS];

typedef struct result_cell {
    const char *shape, *type, *status, *note, *path;
    uint32_t tokens;
    bool failed, unsettled;
    double median_us;       /* NAN unless the status is "ok" */
    double low_us, high_us; /* bounds of the median */
    double bytes, flops, floor_percent;
    double pass_us[PASS_KINDS]; /* 0 where unknown */
} result_cell;

/* Text is never NULL. It belongs to `document`, apart from `source`. */
typedef struct result_run {
    json_object *document;
    const char *source, *program, *version, *device, *driver, *precision, *tuning, *seed;
    json_object *disabled, *settings; /* arrays, or NULL */
    bool software;
    double skew, read_gb_s, plain_tflop_s, matrix_tflop_s;
    result_cell *cells;
    size_t cell_count;
} result_run;

/* Returns an exit code. The run is to be released even after a failure. */
int result_run_read(json_object *document, const char *source, result_run *run);

void result_run_release(result_run *run);
