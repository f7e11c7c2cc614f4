#include "plot.h"

#include <math.h>

enum {
    LEFT = 58,
    RIGHT = PLOT_WIDTH - 18,
    TOP = 12,
    BOTTOM = PLOT_HEIGHT - 42,
    MOST_STEPS = 7,
    COLOURS = 6
};

/* Their counts share no factor, so no two runs look alike in black and white. */
static const char *const MARKERS[] = {"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
                                      "m-3.6-3.6h7.2v7.2h-7.2z", "m0-5l4.8 8.4h-9.6z",
                                      "m0-5.2l5.2 5.2-5.2 5.2-5.2-5.2z", "m0 5l4.8-8.4h-9.6z"};
static const char *const DASHES[] = {"none", "7 4", "2 3", "9 3 2 3"};

void axis_include(axis *range, double value) {
    if (isnan(value)) return;
    range->least = range->most > 0 ? fmin(range->least, value) : value;
    range->most = fmax(range->most, value);
}

/* Where a value lies in the units in which ticks are even. */
static double warp(const axis *range, double value) {
    return range->scale == AXIS_LINEAR    ? value
           : range->scale == AXIS_DECADES ? log10(value)
                                          : log2(value);
}

static double unwarp(const axis *range, double place) {
    return range->scale == AXIS_LINEAR ? place : pow(range->scale == AXIS_DECADES ? 10 : 2, place);
}

/* 1, 2 or 5 times a power of ten. */
static double linear_step(double most) {
    const double least = most / 5, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

typedef struct ticks {
    double first, step;
    int steps;
} ticks;

/* Gives up the empty half of the first or last decade, as long as two ticks stay. */
static ticks trim_decades(axis *range, axis held, ticks made) {
    if (made.steps > 1 && held.least > 5.5 * range->least) {
        range->least *= 5;
        made.first++;
        made.steps--;
    }
    if (made.steps > 1 && held.most < 0.27 * range->most) {
        range->most *= 0.3;
        made.steps--;
    }
    return made;
}

static ticks round_out(axis *range) {
    const axis held = *range;
    const bool linear = range->scale == AXIS_LINEAR;
    const double first = linear ? 0 : floor(warp(range, range->least)),
                 span = warp(range, range->most) - first;
    const double step = linear ? linear_step(span) : fmax(1, ceil(span / MOST_STEPS));
    const ticks made = {first, step, (int)fmax(1, ceil(span / step))};
    range->least = unwarp(range, first);
    if (range->scale == AXIS_DOUBLINGS && span > 0) /* token counts need no room after the last */
        return (ticks){first, step, (int)(span / step)};
    range->most = unwarp(range, first + made.steps * step);
    return range->scale == AXIS_DECADES && step == 1 ? trim_decades(range, held, made) : made;
}

static double share(const axis *range, double value) {
    const double first = warp(range, range->least);
    return (warp(range, value) - first) / (warp(range, range->most) - first);
}

double plot_x(const plot *frame, double value) {
    return LEFT + (RIGHT - LEFT) * share(&frame->x, value);
}

double plot_y(const plot *frame, double value) {
    return BOTTOM - (BOTTOM - TOP) * share(&frame->y, value);
}

static void draw_minor_lines(page *out, const plot *frame, ticks up) {
    for (int i = -1; i <= up.steps; i++)
        for (int multiple = 2; multiple < 10; multiple++) {
            const double y = plot_y(frame, multiple * pow(10, up.first + i));
            if (y > TOP - 0.5 && y < BOTTOM)
                page_add(out, "<path class='minor' d='M%d %.1fH%d'/>", LEFT, y, RIGHT);
        }
}

void plot_draw_axes(page *out, plot *frame) {
    const ticks across = round_out(&frame->x), up = round_out(&frame->y);
    for (int i = 0; i <= across.steps; i++) {
        const double value = unwarp(&frame->x, across.first + i * across.step),
                     x = plot_x(frame, value);
        page_add(
            out,
            "<path class='grid' d='M%.1f %dV%d'/><text class='middle' x='%.1f' y='%d'>%.8g</text>",
            x, TOP, BOTTOM, x, BOTTOM + 17, value);
    }
    for (int i = 0; i <= up.steps; i++) {
        const double value = unwarp(&frame->y, up.first + i * up.step), y = plot_y(frame, value);
        page_add(out,
                 "<path class='grid' d='M%d %.1fH%d'/><text class='end' x='%d' y='%.1f'>%g</text>",
                 LEFT, y, RIGHT, LEFT - 8, y + 4, value);
    }
    if (frame->y.scale == AXIS_DECADES && up.step == 1) draw_minor_lines(out, frame, up);
    page_add(out,
             "<path class='axis' d='M%d %dV%dH%d'/><text class='middle' x='%d' y='%d'>%s</text>"
             "<text class='middle' transform='translate(11 %d) rotate(-90)'>%s</text>\n",
             LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, PLOT_HEIGHT - 6, frame->x.title,
             (TOP + BOTTOM) / 2, frame->y.title);
}

void figure_open(page *out, const char *kind, const char *caption, int height) {
    page_add(out, "<figure class='%s'>", kind);
    page_text(out, "<figcaption>", caption, "</figcaption>");
    page_add(out, "<svg viewBox='0 0 %d %d' role='img'", PLOT_WIDTH, height);
    page_text(out, " aria-label='", caption, "'>\n");
}

void figure_close(page *out) { page_raw(out, "</svg></figure>\n"); }

void plot_open_series(page *out, size_t run) {
    page_add(out, "<g class='series' data-run='%c' style='color:var(--c%d)' stroke-dasharray='%s'>",
             run_letter(run), (int)(run % COLOURS), DASHES[run % VKMOE_COUNT(DASHES)]);
}

void plot_marker(page *out, size_t run, double x, double y, const char *tip) {
    page_add(out, "<path class='marker' d='M%.1f %.1f%s'>", x, y,
             MARKERS[run % VKMOE_COUNT(MARKERS)]);
    page_text(out, "<title>", tip, "</title></path>\n");
}

void plot_key(page *out, size_t run) {
    page_raw(out, "<svg class='key' viewBox='0 0 44 14' aria-hidden='true'>");
    plot_open_series(out, run);
    page_raw(out, "<path class='line' d='M0 7H44'/>");
    plot_marker(out, run, 22, 7, "");
    page_add(out, "</g></svg><b>%c</b> ", run_letter(run));
}
