/* A MoE layer's description, as inspect and segment show it. */
#pragma once

#include <vkmoe/vkmoe.h>

#include "output.h"

#define PRINT_FIELD(label, format, ...) print_line("  %-15s" format, label, __VA_ARGS__)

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

/* How many sets of experts a token can be given, which is the DeepSeekMoE paper's measure of
 * flexibility: "4,426,165,368", or "about 1.975e414" if that is too long. It ignores group limits.
 */
line combinations_line(const vkmoe_description *layer);
