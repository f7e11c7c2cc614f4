/* bench's results: a table that grows row by row, or one JSON document at the end. */
#ifndef VKMOE_PROGRAM_BENCH_REPORT_H
#define VKMOE_PROGRAM_BENCH_REPORT_H

#include "bench_measure.h"

typedef struct report {
    json_object *document, *results; /* NULL for a table */
    uint32_t counts[CELL_STATUS_COUNT];
} report;

report report_begin(const vkmoe_device_info *device, uint64_t seed, bool json);

void report_add(report *results, const cell *result);

/* Returns the exit code: a failure if any cell failed, or if none was timed. */
int report_end(report *results);

#endif
