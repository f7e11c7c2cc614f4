/* Each cell's arithmetic rate against its arithmetic per byte, under the device's ceilings. */
#include <math.h>

#include "charts.h"

static double intensity(const result_cell *cell) { return cell->flops / cell->bytes; }

static double gflop_s(const result_cell *cell) { return cell->flops / cell->median_us / 1000; }

static bool is_point(const result_cell *cell) {
    return !isnan(cell->median_us) && !isnan(intensity(cell));
}

static bool has_points(const result_run *run) {
    for (size_t i = 0; i < run->cell_count; i++)
        if (is_point(&run->cells[i])) return true;
    return false;
}

static void include_run(plot *frame, const result_run *run) {
    for (const result_cell *cell = run->cells; cell < run->cells + run->cell_count; cell++) {
        if (!is_point(cell)) continue;
        axis_include(&frame->x, intensity(cell));
        axis_include(&frame->y, gflop_s(cell));
    }
    const double peaks[] = {1000 * run->plain_tflop_s, 1000 * run->matrix_tflop_s};
    for (size_t i = 0; i < VKMOE_COUNT(peaks); i++) {
        const double ridge = peaks[i] / run->read_gb_s;
        if (isnan(ridge)) continue;
        /* Room for some of the slope, and for the label above the roof. */
        axis_include(&frame->x, ridge / 2);
        axis_include(&frame->x, ridge);
        axis_include(&frame->y, peaks[i] / 2);
        axis_include(&frame->y, peaks[i] * 1.5);
    }
}

static void draw_roof(page *out, const plot *frame, double read_gb_s, double tflop_s,
                      double other_tflop_s, const char *name) {
    const double peak = 1000 * tflop_s, ridge = peak / read_gb_s;
    if (isnan(ridge)) return;
    const double start = fmax(frame->x.least, frame->y.least / read_gb_s);
    const double y = plot_y(frame, peak), right = plot_x(frame, frame->x.most);
    const double room_above = y - plot_y(frame, 1000 * other_tflop_s);
    const bool crowded = room_above > 0 && room_above < 18;
    page_add(out,
             "<path class='roof' d='M%.1f %.1fL%.1f %.1fH%.1f'/><text class='end strong' x='%.1f' "
             "y='%.1f'>%s %s GFLOP/s</text>",
             plot_x(frame, start), plot_y(frame, start * read_gb_s), plot_x(frame, ridge), y, right,
             right - 3, crowded ? y + 13 : y - 5, name, figure_line(peak).text);
}

static void draw_run(page *out, plot frame, const result_run *run, size_t index) {
    line caption = line_of("%c: ", run_letter(index));
    if (isnan(run->read_gb_s)) line_append(&caption, "ceilings not measured");
    else line_append(&caption, "reads memory at %s GB/s", figure_line(run->read_gb_s).text);
    figure_open(out, "roofline", caption.text, PLOT_HEIGHT);
    plot_draw_axes(out, &frame);
    draw_roof(out, &frame, run->read_gb_s, run->plain_tflop_s, run->matrix_tflop_s, "plain");
    draw_roof(out, &frame, run->read_gb_s, run->matrix_tflop_s, run->plain_tflop_s, "matrix");
    plot_open_series(out, index);
    for (const result_cell *cell = run->cells; cell < run->cells + run->cell_count; cell++) {
        if (!is_point(cell)) continue;
        const line tip = line_of("%s %s at %u: %s GFLOP/s", cell->shape, cell->type, cell->tokens,
                                 figure_line(gflop_s(cell)).text);
        plot_marker(out, index, plot_x(&frame, intensity(cell)), plot_y(&frame, gflop_s(cell)),
                    tip.text);
    }
    page_raw(out, "</g>");
    figure_close(out);
}

void chart_rooflines(page *out, const comparison *all) {
    plot frame = {{.title = "FLOP per byte", .scale = AXIS_DECADES},
                  {.title = "GFLOP/s", .scale = AXIS_DECADES}};
    for (size_t run = 0; run < all->run_count; run++)
        if (has_points(&all->runs[run])) include_run(&frame, &all->runs[run]);
    if (frame.y.most == 0) return;
    page_raw(out, "<section><h2>Roofline</h2><p class='quiet'>Each marker is a cell. Memory sets "
                  "the slope of the roof, and arithmetic its top.</p><div class='figures'>\n");
    for (size_t run = 0; run < all->run_count; run++)
        if (has_points(&all->runs[run])) draw_run(out, frame, &all->runs[run], run);
    page_raw(out, "</div></section>\n");
}
