/* What is measured of one cell: a shape in a type at a token count, or a test of a whole model. */
#pragma once

#include <vkmoe/vkmoe.h>

#include "common/output.h"
#include "common/timing.h"

/* The mean over a chain's timed layers. */
typedef struct layer_work {
    double bytes, flops;
    double skew; /* as skew_measure finds it */
} layer_work;

typedef enum cell_status { CELL_OK, CELL_SKIPPED, CELL_FAILED, CELL_STATUS_COUNT } cell_status;

typedef struct cell {
    const char *shape, *type;
    uint32_t tokens;
    bool wants_passes;
    const char *test;          /* of a whole model, in place of the shape and the type */
    uint32_t depth, sequences; /* likewise. Each sequence takes the tokens */

    cell_status status;
    line note;        /* why there is no time, or what to know about it */
    const char *path; /* NULL if nothing ran */
    double error;     /* NaN if nothing was checked */

    /* For one layer, or one run of a test. NaN or 0 unless the status is CELL_OK. */
    double median_us, p95_us, samples_us[MAX_SAMPLES];
    double passes_us[VKMOE_PASS_COUNT];
    layer_work work;
    vkmoe_counters traffic; /* of `forwards` in all. They are 0 unless the layer is spread */
    double forwards;
    uint32_t chain_layers, weight_copies, samples;
    bool settled, has_passes;
} cell;

static inline void cell_withhold_time(cell *result, cell_status status, const char *why) {
    result->status = status;
    result->note = line_of("%s", why);
}
