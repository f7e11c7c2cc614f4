/* Runs, with their matching cells lined up and judged against the first run's. */
#pragma once

#include "verdict.h"

typedef struct compared_row {
    const result_cell *key;             /* any of the cells, for its shape, type and tokens */
    const result_cell *cells[MAX_RUNS]; /* NULL where a run lacks it */
    judgement judged[MAX_RUNS];
} compared_row;

typedef struct run_summary {
    double geometric_mean; /* over the common rows, so that no run gains by lacking a cell */
    double drift;
    uint32_t compared, failed, verdicts[VERDICT_COUNT];
} run_summary;

/* Starts as zeroes. The rows of a layer are adjacent, by rising tokens. */
typedef struct comparison {
    result_run runs[MAX_RUNS];
    run_summary summaries[MAX_RUNS];
    compared_row *rows;
    size_t run_count, row_count;
    uint32_t threshold_percent;
    uint32_t common_rows; /* that every run timed */
} comparison;

/* These return exit codes. `source` names the document in messages, and must last. */
int comparison_add(comparison *all, json_object *document, const char *source);
int comparison_add_file(comparison *all, const char *path);

/* Follows the last addition. */
void comparison_judge(comparison *all, uint32_t threshold_percent);

/* One past the last row with the shape and type of row `first`. */
size_t comparison_layer_end(const comparison *all, size_t first);

void comparison_release(comparison *all);
