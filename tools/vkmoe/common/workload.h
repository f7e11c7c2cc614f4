/* One layer of a model and the tokens for it, as run, balance and ablate take them. Each call but
 * the last returns an exit code. */
#pragma once

#include "batch.h"
#include "device_options.h"

#define WORKLOAD_USAGE "MODEL --layer N (--input FILE | --tokens N) [OPTION...]"
#define WORKLOAD_OPTIONS                                                                           \
    (OPTION_BIT(LAYER) | OPTION_BIT(INPUT) | OPTION_BIT(TOKENS) | OPTION_BIT(SEED) |               \
     OPTION_BIT(GROUPS) | DEVICE_OPTIONS)

/* Set `given`, zero the rest, and make the calls in this order. */
typedef struct workload {
    const options *given;
    vkmoe_checkpoint *checkpoint;
    vkmoe_weights weights;      /* may be changed until they are loaded */
    vkmoe_description switched; /* the layer as it runs, which sizes the batch's arrays */
    vkmoe_batch file_tokens;
    host_batch tokens;
    vkmoe_device *device;
    vkmoe_layer *layer;
    double load_seconds;
} workload;

int workload_check_usage(const options *given, const char *command_name);

int workload_read_layer(workload *work);

int workload_read_tokens(workload *work);

/* Opens the device too. */
int workload_load(workload *work);

void workload_free(workload *work);

/* A new document with `device`, `layer` and `tokens`. */
json_object *workload_json(const workload *work);
