/* The passes of each cell as a stacked bar. Bars show shares, since times span decades. */
#include "charts.h"

enum {
    BAR_LEFT = 58,
    BAR_WIDTH = 258,
    BAR_HEIGHT = 13,
    BAR_PITCH = 15,
    GROUP_GAP = 7,
    KEY_HEIGHT = 46,
    KEYS_IN_ROW = 4,
    KEY_PITCH = 76
};

/* Drawn in a tile of 6 by 6. */
static const char *const HATCHES[PASS_KINDS] = {
    "M1.5 0v6M4.5 0v6",          "M0 0l6 6M0 6l6-6",     "M0 3h6",      "",
    "M-1 1l2-2M0 6l6-6M5 7l2-2", "M2.2 3h1.6M3 2.2v1.6", "M0 3h6M3 0v6"};

void chart_pass_patterns(page *out) {
    page_raw(out, "<svg class='patterns' aria-hidden='true'><defs>");
    for (int kind = 0; kind < PASS_KINDS; kind++)
        page_add(out,
                 "<pattern id='pass%d' width='6' height='6' patternUnits='userSpaceOnUse'>"
                 "<rect width='6' height='6' style='fill:var(--p%d)'/><path class='hatch' "
                 "d='%s'/></pattern>",
                 kind, kind, HATCHES[kind]);
    page_raw(out, "</defs></svg>\n");
}

static double total_us(const result_cell *cell) {
    double total = 0;
    for (int kind = 0; cell && kind < PASS_KINDS; kind++) total += cell->pass_us[kind];
    return total;
}

static int count_bars(const comparison *all, const compared_row *row) {
    int bars = 0;
    for (size_t run = 0; run < all->run_count; run++) bars += total_us(row->cells[run]) > 0;
    return bars;
}

static void draw_bar(page *out, const result_cell *cell, size_t run, int y) {
    const double total = total_us(cell);
    page_add(out, "<g class='bar'><text class='end' x='%d' y='%d'>%c</text>", BAR_LEFT - 5, y + 11,
             run_letter(run));
    double x = BAR_LEFT;
    for (int kind = 0; kind < PASS_KINDS; kind++) {
        const double width = BAR_WIDTH * cell->pass_us[kind] / total;
        if (width == 0) continue;
        page_add(out,
                 "<rect x='%.2f' y='%d' width='%.2f' height='%d' fill='url(#pass%d)'><title>%s: %s "
                 "&micro;s</title></rect>",
                 x, y, width, BAR_HEIGHT, kind, RESULT_PASS_NAMES[kind],
                 figure_line(cell->pass_us[kind]).text);
        x += width;
    }
    page_add(out, "<text class='end' x='%d' y='%d'>%s</text></g>\n", PLOT_WIDTH - 8, y + 11,
             figure_line(total / 1000).text);
}

static void draw_key(page *out, const bool used[PASS_KINDS], int top) {
    for (int kind = 0, place = 0; kind < PASS_KINDS; kind++) {
        if (!used[kind]) continue;
        const int x = BAR_LEFT + place % KEYS_IN_ROW * KEY_PITCH,
                  y = top + place / KEYS_IN_ROW * 19;
        page_add(out,
                 "<rect x='%d' y='%d' width='18' height='%d' fill='url(#pass%d)'/><text x='%d' "
                 "y='%d'>%s</text>",
                 x, y, BAR_HEIGHT, kind, x + 22, y + 11, RESULT_PASS_NAMES[kind]);
        place++;
    }
}

void chart_passes(page *out, const comparison *all, size_t first, size_t end) {
    int height = 0, y = 22;
    for (size_t i = first; i < end; i++) {
        const int bars = count_bars(all, &all->rows[i]);
        if (bars) height += bars * BAR_PITCH + GROUP_GAP;
    }
    if (!height) return;
    figure_open(out, "passes", "Share of each pass", y + height + KEY_HEIGHT);
    page_add(out, "<text y='14'>tokens</text><text class='end' x='%d' y='14'>sum, ms</text>",
             PLOT_WIDTH - 8);
    bool used[PASS_KINDS] = {false};
    for (const compared_row *row = all->rows + first; row < all->rows + end; row++) {
        if (!count_bars(all, row)) continue;
        page_add(out, "<text class='strong' y='%d'>%u</text>", y + 11, row->key->tokens);
        for (size_t run = 0; run < all->run_count; run++) {
            const result_cell *cell = row->cells[run];
            if (!cell || total_us(cell) == 0) continue;
            for (int kind = 0; kind < PASS_KINDS; kind++) used[kind] |= cell->pass_us[kind] > 0;
            draw_bar(out, cell, run, y);
            y += BAR_PITCH;
        }
        y += GROUP_GAP;
    }
    draw_key(out, used, y + 4);
    figure_close(out);
}
