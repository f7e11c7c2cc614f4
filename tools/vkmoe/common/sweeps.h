/* The rows of routing switches that ablate and perplexity go through. */
#pragma once

#include "options.h"

/* A command's own options start with these. */
enum {
    SWEEP_NAMES,
    SWEEP_MASK,
    SWEEP_TOP_K,
    SWEEP_DEVICES,
    SWEEP_DEVICES_KEPT,
    SWEEP_OPTION_COUNT
};

const char *sweep_name(uint32_t index);

/* clang-format off */
#define SWEEP_OPTION_ROWS                                                                          \
    {"sweep", "LIST", "sweeps to run, besides those given values:", sweep_name},                   \
    {"mask", "LIST", "how many of each token's best experts to pass over", NULL},                  \
    {"top-k", "LIST", "how many routed experts a token gets", NULL},                               \
    {"devices", "D", "logical devices (default: the layer's groups, or up to 8)", NULL},           \
    {"devices-kept", "LIST", "how many of them a token may reach", NULL}
/* clang-format on */

enum { MOST_SWEEP_ROWS = 1 + VKMOE_SWEEP_COUNT * MAX_LIST_ITEMS };

typedef struct sweep {
    bool named; /* on the command line, or through its values */
    number_list values;
    vkmoe_error why_skipped; /* empty unless it is */
} sweep;

/* Starts as zeros. It is too large for the stack. */
typedef struct sweep_table {
    sweep sweeps[VKMOE_SWEEP_COUNT];
    bool any_named;
    bool dense; /* the one row is that of a model without experts */
    uint32_t devices, own_top_k, row_count;
    vkmoe_ablation rows[MOST_SWEEP_ROWS]; /* the first is the layer as it is */
    struct {
        const char *sweep;
        uint32_t value;
    } labels[MOST_SWEEP_ROWS];
} sweep_table;

/* These two return an exit code. */
int sweeps_parse(const options *given, sweep_table *table);

/* Adds the rows of the named sweeps, or of `all`. A sweep that does not apply is skipped, but a
 * value that does not suit the layer is an error. */
int sweeps_add_rows(sweep_table *table, const vkmoe_description *layer, bool all);

/* The first two columns of a text table. */
line sweeps_heading_line(void);
line sweeps_row_line(const sweep_table *table, uint32_t row);

void sweeps_put_row(json_object *object, const sweep_table *table, uint32_t row);

void sweeps_print_skipped(const sweep_table *table);
void sweeps_put_skipped(json_object *document, const sweep_table *table);
