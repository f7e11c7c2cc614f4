/* The balance report as one self-contained HTML page. */
#include "forms.h"

#include <math.h>

#include "common/plot.h"

enum { MOST_POINTS = 1000, MOST_SPACED_COLUMNS = 100 };

static void add_fact(void *out, const char *label, const char *text) {
    page_add(out, "<p><b>%s</b> ", label);
    page_text(out, "", text, "</p>\n");
}

static void add_figures(page *out, const balance_report *report) {
    page_raw(out, "<section><h2>Figures</h2><table class='narrow'><tr><th></th>");
    for (uint32_t state = 0; state < balance_state_count(report); state++)
        page_add(out, "<th>%s</th>", balance_state_name(report, state));
    for (uint32_t row = 0; row < BALANCE_FIGURES; row++)
        for (uint32_t state = 0; state < balance_state_count(report); state++) {
            const balance_figure figure = balance_figure_of(&report->states[state].balance, row);
            if (!state) page_add(out, "</tr>\n<tr><td class='word'>%s</td>", figure.label);
            page_add(out, "<td>%s</td>", balance_figure_line(figure).text);
        }
    page_raw(out, "</tr></table></section>\n");
}

/* The least span on which an axis has ticks at whole numbers alone. */
static double whole_span(uint32_t count) { return fmax(count, 3); }

static void draw_loads(page *out, const balance_report *report, uint32_t state, bool of_devices) {
    const vkmoe_balance *b = &report->states[state].balance;
    const uint32_t *loads = of_devices ? b->device_loads : b->expert_loads;
    const uint32_t count = of_devices ? b->devices : b->experts;
    const char *unit = of_devices ? "device" : "expert";
    plot frame = {{.title = unit, .most = whole_span(count)},
                  {.title = "pairs", .most = whole_span(balance_peak_load(report, of_devices))}};
    line caption = line_of("Load by %s", unit);
    if (report->control.steps) line_append(&caption, ", %s", balance_state_name(report, state));
    figure_open(out, "load", caption.text, PLOT_HEIGHT);
    plot_draw_axes(out, &frame);
    page_add(out, "<g class='columns' style='color:var(--c%d)'>",
             state || !report->control.steps ? 0 : 1);
    const double left = plot_x(&frame, 0), base = plot_y(&frame, 0),
                 width = (plot_x(&frame, 1) - left) * (count > MOST_SPACED_COLUMNS ? 1 : 0.8);
    for (uint32_t i = 0; i < count; i++)
        page_add(
            out,
            "<rect x='%.2f' y='%.1f' width='%.2f' height='%.1f'><title>%s %u: %u</title></rect>\n",
            plot_x(&frame, i), plot_y(&frame, loads[i]), fmax(width, 0.5),
            base - plot_y(&frame, loads[i]), unit, i, loads[i]);
    page_add(out, "</g><path class='roof' stroke-dasharray='4 3' d='M%.1f %.1fH%.1f'/>", left,
             plot_y(&frame, (double)b->pairs / count), plot_x(&frame, count));
    figure_close(out);
}

/* In a long run, each point is the highest of several steps. */
static void draw_steps(page *out, const vkmoe_control *control) {
    plot frame = {{.title = "step", .most = whole_span(control->steps)},
                  {.title = "MaxVio", .most = 0.01}};
    for (uint32_t i = 0; i < control->steps; i++)
        axis_include(&frame.y, control->max_violations[i]);
    figure_open(out, "steps", "MaxVio by step (lower is more even)", PLOT_HEIGHT);
    plot_draw_axes(out, &frame);
    plot_open_series(out, 0);
    page_raw(out, "<path class='line' stroke-linecap='round' stroke-linejoin='round' d='");
    const uint32_t run = (control->steps - 1) / MOST_POINTS + 1;
    for (uint32_t first = 0; first < control->steps; first += run) {
        double most = 0;
        for (uint32_t i = first; i < first + run && i < control->steps; i++)
            most = fmax(most, control->max_violations[i]);
        page_add(out, "%c%.1f %.1f", first ? 'L' : 'M', plot_x(&frame, first),
                 plot_y(&frame, most));
    }
    page_raw(out, "h0'/></g>");
    figure_close(out);
}

static void add_loads(page *out, const balance_report *report, bool of_devices) {
    page_add(out,
             "<section><h2>%s</h2><p class='quiet'>A pair is a token at one of its experts. The "
             "dashed line is the mean load.</p><div class='figures'>",
             of_devices ? "Devices" : "Experts");
    for (uint32_t state = 0; state < balance_state_count(report); state++)
        draw_loads(out, report, state, of_devices);
    if (!of_devices && report->control.steps) draw_steps(out, &report->control);
    page_raw(out, "</div></section>\n");
}

int balance_write_html(const balance_report *report, const char *path) {
    page out = page_open("Load balance of a mixture-of-experts layer");
    add_fact(&out, "model", report->work.given->model);
    balance_describe(report, add_fact, &out);
    add_loads(&out, report, false);
    if (report->routing.resolved.devices > 1) add_loads(&out, report, true);
    add_figures(&out, report);
    return page_save(&out, path);
}
