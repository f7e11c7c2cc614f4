/* A MoE layer's description, as inspect shows it. */
#ifndef VKMOE_PROGRAM_LAYER_REPORT_H
#define VKMOE_PROGRAM_LAYER_REPORT_H

#include <vkmoe/vkmoe.h>

#include "output.h"

/* Of MoE blocks alone. A hash table holds no parameters. */
typedef struct totals {
    uint64_t parameters, active_parameters, device_bytes;
} totals;

totals layer_totals(const vkmoe_description *layer);

void totals_put(json_object *object, const totals *sums);
void totals_print(const totals *sums);

/* Holds every field that has an effect, so layers are alike where their JSON is equal. */
json_object *layer_json(const vkmoe_description *layer);

void layer_print(const vkmoe_description *layer);

#endif
