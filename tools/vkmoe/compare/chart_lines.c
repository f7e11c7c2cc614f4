/* Charts of one figure against tokens, with a line for each run. */
#include <math.h>

#include "charts.h"

typedef struct line_chart {
    const char *kind, *caption, *unit;
    axis y;
    double (*value)(const result_cell *cell);
} line_chart;

static double value_at(const line_chart *chart, const compared_row *row, size_t run) {
    return row->cells[run] ? chart->value(row->cells[run]) : NAN;
}

/* The line passes over token counts that the run did not try, and breaks where it got no time. */
static void draw_series(page *out, const line_chart *chart, const plot *frame,
                        const compared_row *rows, size_t count, size_t run) {
    plot_open_series(out, run);
    page_raw(out, "<path class='line' d='");
    bool joined = false;
    for (const compared_row *row = rows; row < rows + count; row++) {
        const double value = value_at(chart, row, run);
        if (!isnan(value))
            page_add(out, "%c%.1f %.1f", joined ? 'L' : 'M', plot_x(frame, row->key->tokens),
                     plot_y(frame, value));
        if (row->cells[run]) joined = !isnan(value);
    }
    page_raw(out, "'/>");
    for (const compared_row *row = rows; row < rows + count; row++) {
        const double value = value_at(chart, row, run);
        if (isnan(value)) continue;
        const line tip = line_of("%c at %u: %s%s", run_letter(run), row->key->tokens,
                                 figure_line(value).text, chart->unit);
        plot_marker(out, run, plot_x(frame, row->key->tokens), plot_y(frame, value), tip.text);
    }
    page_raw(out, "</g>");
}

static void draw(page *out, const line_chart *chart, const comparison *all, size_t first,
                 size_t end) {
    plot frame = {{.title = "tokens", .scale = AXIS_DOUBLINGS}, chart->y};
    for (size_t i = first; i < end; i++) {
        axis_include(&frame.x, all->rows[i].key->tokens);
        for (size_t run = 0; run < all->run_count; run++)
            axis_include(&frame.y, value_at(chart, &all->rows[i], run));
    }
    if (frame.y.most == 0) return;
    figure_open(out, chart->kind, chart->caption, PLOT_HEIGHT);
    plot_draw_axes(out, &frame);
    for (size_t run = 0; run < all->run_count; run++)
        draw_series(out, chart, &frame, all->rows + first, end - first, run);
    figure_close(out);
}

static double milliseconds(const result_cell *cell) { return cell->median_us / 1000; }

static double floor_percent(const result_cell *cell) { return cell->floor_percent; }

static const line_chart CHARTS[] = {{"time",
                                     "Time of one layer (lower is better)",
                                     " ms",
                                     {.title = "median, ms", .scale = AXIS_DECADES},
                                     milliseconds},
                                    {"floor",
                                     "Percent of the device's floor (higher is better)",
                                     "%",
                                     {.title = "floor time / median, %", .scale = AXIS_LINEAR},
                                     floor_percent}};

void chart_lines(page *out, const comparison *all, size_t first, size_t end) {
    for (size_t i = 0; i < VKMOE_COUNT(CHARTS); i++) draw(out, &CHARTS[i], all, first, end);
}
