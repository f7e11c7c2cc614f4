/* What vkmoe balance found, and the words and figures that every form of its report has. */
#pragma once

#include "common/routing_options.h"

typedef struct balance_state {
    vkmoe_balance balance;
    vkmoe_drops drops;
    float bias[VKMOE_MAX_EXPERTS];
} balance_state;

typedef struct balance_report {
    workload work;
    routing_options routing;
    vkmoe_control control;
    balance_state states[2]; /* before and after the controller */
} balance_report;

static inline uint32_t balance_state_count(const balance_report *report) {
    return report->control.steps ? 2 : 1;
}

/* "before" and "after", or "value" without a controller. */
const char *balance_state_name(const balance_report *report, uint32_t state);

typedef struct balance_figure {
    const char *key, *label;
    double value;
    bool is_count;
} balance_figure;

enum { BALANCE_FIGURES = 9 };

balance_figure balance_figure_of(const vkmoe_balance *balance, uint32_t index);
line balance_figure_line(balance_figure figure);

/* Calls `add` with a label and a sentence for each fact of the set-up, and for what was dropped. */
void balance_describe(const balance_report *report,
                      void (*add)(void *user, const char *label, const char *text), void *user);

/* The largest load of an expert, or of a device, in any state. */
uint32_t balance_peak_load(const balance_report *report, bool of_devices);
