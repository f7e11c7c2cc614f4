/* bench's results: one JSON document for each device, from which every other format is made. */
#pragma once

#include "common/options.h"
#include "measure.h"

/* Starts as zeros, but for `given` and `model`. */
typedef struct report {
    const options *given;
    json_object *model; /* borrowed. NULL unless the cells are tests of a whole model */
    json_object *documents[VKMOE_MAX_DEVICES];
    uint32_t devices;
    vkmoe_ceilings ceilings; /* of the latest device */
    uint32_t counts[CELL_STATUS_COUNT];
    bool page_failed;
} report;

/* A new document, with no ceilings and an empty list of `results`. */
json_object *report_document(const options *given, vkmoe_device *opened);

/* Unknown ceilings are NaN. A whole model has none. */
void report_begin_device(report *results, vkmoe_device *opened, const vkmoe_ceilings *ceilings);

/* From then on, a signal that ends the program loses the cell in no format. */
void report_add(report *results, const cell *result);

void report_end_device(const report *results);

/* Returns the exit code: a failure if any cell failed, or if none was timed. */
int report_end(report *results);
