/* Checking and timing one cell: a shape in a type at a token count. */
#ifndef VKMOE_PROGRAM_BENCH_MEASURE_H
#define VKMOE_PROGRAM_BENCH_MEASURE_H

#include "chain.h"
#include "floor.h"
#include "common/timing.h"
#include "common/output.h"

typedef enum cell_status { CELL_OK, CELL_SKIPPED, CELL_FAILED, CELL_STATUS_COUNT } cell_status;

typedef struct cell {
    const char *shape, *type;
    uint32_t tokens;
    bool wants_passes;

    cell_status status;
    line note;        /* why there is no time, or what to know about it */
    const char *path; /* NULL if nothing ran */
    double error;     /* NaN if nothing was checked */

    /* For one layer. NaN or 0 unless the status is CELL_OK. */
    double median_us, p95_us, samples_us[MAX_SAMPLES];
    double passes_us[VKMOE_PASS_COUNT];
    layer_work work;
    vkmoe_counters traffic; /* of `forwards` in all. They are 0 unless the layer is spread */
    double forwards;
    uint32_t chain_layers, weight_copies, samples;
    bool settled, has_passes;
} cell;

/* Fills in a cell whose first four fields are set. Loads the chain as needed. */
void cell_measure(chain *layers, cell *result);

void cell_withhold_time(cell *result, cell_status status, const char *why);

/* Of one cell in two layouts, keeps the faster. A failure is never dropped without a word. */
void cell_keep_better(cell *kept, const cell *other);

#endif
