/* The balance report in a terminal. */
#include "forms.h"

#include <math.h>

enum { CHART_ROWS = 8, CHART_COLUMNS = 64, LOADS_IN_A_ROW = 8, MOST_LISTED = 512 };

/* Columns that each show the largest of a run of values. */
typedef struct chart {
    uint32_t count, run;
    double heights[CHART_COLUMNS];
    double top, mean; /* a mean of 0 is not drawn */
} chart;

static chart chart_for(uint32_t count) {
    return (chart){.count = count, .run = (count - 1) / CHART_COLUMNS + 1};
}

static void chart_include(chart *c, uint32_t index, double value) {
    c->heights[index / c->run] = fmax(c->heights[index / c->run], value);
    c->top = fmax(c->top, value);
}

/* A cell is '#' where the column nearly fills it, and '.' where it reaches into it. */
static void print_chart(const chart *c, const char *title, const char *unit) {
    if (c->top == 0) return;
    const uint32_t columns = (c->count - 1) / c->run + 1, width = CHART_COLUMNS / columns;
    print_line("%s", "");
    print_line("%s%s", title, c->run > 1 ? line_of(", the most of each %u", c->run).text : "");
    const int mean_row = (int)ceil(c->mean / c->top * CHART_ROWS) - 1;
    for (int row = CHART_ROWS - 1; row >= 0; row--) {
        line text = row == CHART_ROWS - 1 ? line_of("%9.*g |", c->top < 100 ? 3 : 9, c->top)
                                          : line_of("%9s |", row == mean_row ? "mean" : "");
        for (uint32_t at = 0; at < columns * width; at++) {
            const double filled = c->heights[at / width] / c->top * CHART_ROWS - row;
            const bool gap = width > 2 && at % width == width - 1;
            line_append(&text, "%c", gap || filled <= 0 ? ' ' : filled < 0.5 ? '.' : '#');
        }
        print_line("%s", text.text);
    }
    const line last = line_of("%s %u", unit, c->count - 1);
    print_line("%9s  0%*s", "", (int)(columns * width) - 1, c->count > 1 ? last.text : "");
}

static void print_loads(const char *title, const uint32_t *loads, uint32_t count) {
    print_line("%s", "");
    print_line("%s%s", title, count > MOST_LISTED ? ": see --json" : "");
    for (uint32_t first = 0; count <= MOST_LISTED && first < count; first += LOADS_IN_A_ROW) {
        line text = line_of("%9u:", first);
        for (uint32_t i = first; i < count && i < first + LOADS_IN_A_ROW; i++)
            line_append(&text, " %7u", loads[i]);
        print_line("%s", text.text);
    }
}

static line title_of(const balance_report *report, const char *what, uint32_t state) {
    return report->control.steps ? line_of("%s, %s", what, balance_state_name(report, state))
                                 : line_of("%s", what);
}

static void print_state(const balance_report *report, uint32_t state) {
    const vkmoe_balance *b = &report->states[state].balance;
    print_loads(title_of(report, "Pairs by expert", state).text, b->expert_loads, b->experts);
    if (b->devices > 1)
        print_loads(title_of(report, "Pairs by device", state).text, b->device_loads, b->devices);
}

static void draw_state(const balance_report *report, uint32_t state) {
    const vkmoe_balance *b = &report->states[state].balance;
    chart loads = chart_for(b->experts);
    loads.top = balance_peak_load(report, false), loads.mean = (double)b->pairs / b->experts;
    for (uint32_t i = 0; i < b->experts; i++) chart_include(&loads, i, b->expert_loads[i]);
    print_chart(&loads, title_of(report, "Load", state).text, "expert");
}

static void draw_steps(const vkmoe_control *control) {
    chart steps = chart_for(control->steps);
    for (uint32_t i = 0; i < control->steps; i++)
        chart_include(&steps, i, control->max_violations[i]);
    print_chart(&steps, "MaxVio by step", "step");
}

static void print_figures(const balance_report *report) {
    print_line("%s", "");
    for (int row = -1; row < BALANCE_FIGURES; row++) {
        line text = {""};
        for (uint32_t state = 0; state < balance_state_count(report); state++) {
            const balance_figure figure =
                balance_figure_of(&report->states[state].balance, row < 0 ? 0 : row);
            if (!state) line_append(&text, "%-30s", row < 0 ? "" : figure.label);
            line_append(&text, " %11s",
                        row < 0 ? balance_state_name(report, state)
                                : balance_figure_line(figure).text);
        }
        print_line("%s", text.text);
    }
}

static void print_fact(void *unused, const char *label, const char *text) {
    (void)unused;
    print_line("%-8s%s", label, text);
}

/* The summary comes last, where a terminal leaves it in sight. */
void balance_print(const balance_report *report) {
    balance_describe(report, print_fact, NULL);
    for (uint32_t i = 0; i < balance_state_count(report); i++) print_state(report, i);
    for (uint32_t i = 0; i < balance_state_count(report); i++) draw_state(report, i);
    if (report->control.steps) draw_steps(&report->control);
    print_figures(report);
}
