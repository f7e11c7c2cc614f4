/* The options that change how a workload is routed. Each call returns an exit code. */
#pragma once

#include "workload.h"

/* A command's own options start with these. */
enum {
    ROUTING_TOP_K,
    ROUTING_MASK,
    ROUTING_NO_SHARED,
    ROUTING_DEVICE_LIMIT,
    ROUTING_LOGICAL_DEVICES,
    ROUTING_CAPACITY,
    ROUTING_CAPACITY_PER,
    ROUTING_BIAS,
    ROUTING_OPTION_COUNT
};

const char *capacity_holder_name(uint32_t index);

/* clang-format off */
#define ROUTING_OPTION_ROWS                                                                        \
    {"top-k", "K", "give each token K routed experts", NULL},                                      \
    {"mask", "N", "pass over each token's N best experts", NULL},                                  \
    {"no-shared", NULL, "leave the shared expert out", NULL},                                      \
    {"device-limit", "D,M", "spread the experts over D devices; a token reaches M", NULL},         \
    {"devices", "D[,M]", "count by D devices, with no new limit (default: groups)", NULL},         \
    {"capacity", "F", "drop the lowest scores past F times the even load", NULL},                  \
    {"capacity-per", "WHAT", "what has that capacity (default expert):", capacity_holder_name},    \
    {"bias", "FILE", "use this selection bias", NULL}
/* clang-format on */

typedef struct routing_options {
    vkmoe_switches switches;
    bool switched, no_shared;
    vkmoe_balance_params params, resolved; /* the latter once the layer is read */
    vkmoe_capacity capacity;
    const char *bias_path;
    float bias[VKMOE_MAX_EXPERTS];
} routing_options;

int routing_options_parse(const options *given, routing_options *parsed);

/* Reads the workload's layer and tokens, and gives them the bias and the switches, which they
 * borrow. */
int routing_options_read(routing_options *routing, workload *work);

/* Routing needs no expert, so that a layer of any size loads at once and fits any device. */
void routing_leave_experts_out(vkmoe_weights *weights);

/* One forward of a loaded workload. Under a capacity it fills in `drops`, and then marks the
 * batch's routing as given, so that the reference judges the output on the pairs that are left. */
int routing_options_run(const routing_options *routing, workload *work, vkmoe_drops *drops);

/* What a capacity did. */
line drops_line(vkmoe_capacity capacity, const vkmoe_drops *drops, const workload *work);

/* NULL without a capacity. */
json_object *drops_json(vkmoe_capacity capacity, const vkmoe_drops *drops);

json_object *counts_json(const uint32_t *counts, uint32_t count);
