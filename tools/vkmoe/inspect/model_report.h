/* What a whole model and its context need, as inspect shows it. */
#pragma once

#include "common/options.h"

typedef struct model_report {
    const vkmoe_architecture *architecture; /* NULL for a model that runs only as layers */
    vkmoe_error problem;                    /* which then says why */
    vkmoe_model_sizes sizes;
    vkmoe_fit fit;      /* with --memory */
    vkmoe_error misfit; /* empty if it fits */
} model_report;

/* A model that does not run whole is a failure only where a capacity was asked about. Returns an
 * exit code. */
int model_report_make(const options *given, vkmoe_checkpoint *checkpoint,
                      vkmoe_model_capacity capacity, model_report *report);

void model_report_print(const options *given, const model_report *report);

json_object *model_report_json(const options *given, const model_report *report);
