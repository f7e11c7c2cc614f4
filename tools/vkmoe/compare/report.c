#include "report.h"

#include <math.h>

#include "charts.h"

static void add_runs(page *out, const comparison *all) {
    for (size_t run = 0; run < all->run_count; run++) {
        page_raw(out, "<div class='run'>");
        plot_key(out, run);
        page_text(out, "<span class='label'>", run_label(&all->runs[run]).text, "</span>");
        page_text(out, "<div class='quiet'>", run_details(&all->runs[run]).text, "</div></div>\n");
    }
    for (size_t run = 1; run < all->run_count; run++)
        page_text(out, "<p class='outcome'>", run_outcome(all, run).text, ".</p>\n");
}

static void add_note(void *out, const char *note) { page_text(out, "<li>", note, "</li>\n"); }

static bool has_time(const comparison *all, size_t first, size_t end) {
    for (const compared_row *row = all->rows + first; row < all->rows + end; row++)
        for (size_t run = 0; run < all->run_count; run++)
            if (row->cells[run] && !isnan(row->cells[run]->median_us)) return true;
    return false;
}

/* Each layer repeats the key, so that a picture of it alone has its labels. */
static void add_layer(page *out, const comparison *all, size_t first, size_t end) {
    const result_cell *key = all->rows[first].key;
    page_text(out, "<section><h2>", line_of("%s, %s", key->shape, key->type).text,
              "</h2><p class='keys'>");
    for (size_t run = 0; run < all->run_count; run++) {
        page_raw(out, "<span>");
        plot_key(out, run);
        page_text(out, "", run_label(&all->runs[run]).text, "</span>");
    }
    page_raw(out, "</p><div class='figures'>\n");
    chart_lines(out, all, first, end);
    chart_passes(out, all, first, end);
    page_raw(out, "</div></section>\n");
}

static void add_figure_cell(page *out, double value) {
    page_text(out, "<td>", isnan(value) ? "" : figure_line(value).text, "</td>");
}

static void add_row(page *out, const comparison *all, const compared_row *row) {
    page_text(out, "<tr><td class='word'>", row->key->shape, "</td>");
    page_text(out, "<td class='word'>", row->key->type, "</td>");
    page_add(out, "<td>%u</td>", row->key->tokens);
    for (size_t run = 0; run < all->run_count; run++) {
        const result_cell *cell = row->cells[run];
        page_text(out, cell && cell->failed ? "<td class='first failed'>" : "<td class='first'>",
                  compared_time(cell).text, "</td>");
        add_figure_cell(out, cell ? cell->floor_percent : NAN);
        if (!run) continue;
        add_figure_cell(out, row->judged[run].ratio);
        const char *word = row->judged[run].verdict ? VERDICT_NAMES[row->judged[run].verdict] : "";
        page_add(out, "<td class='word %s'>%s</td>", word, word);
    }
    page_raw(out, "</tr>\n");
}

static void add_table(page *out, const comparison *all) {
    page_raw(out, "<section><h2>All cells</h2><div class='scroll'><table><thead><tr>"
                  "<th class='word'>shape</th><th class='word'>type</th><th>tokens</th>");
    for (size_t run = 0; run < all->run_count; run++) {
        page_add(out, "<th class='first'>%c, &micro;s</th><th>%% of floor</th>", run_letter(run));
        if (run) page_add(out, "<th>%c/A</th><th class='word'>verdict</th>", run_letter(run));
    }
    page_raw(out, "</tr></thead><tbody>\n");
    for (size_t i = 0; i < all->row_count; i++) add_row(out, all, &all->rows[i]);
    page_raw(out, "</tbody></table></div><ul class='notes quiet'>\n");
    comparison_notes(all, add_note, out);
    page_raw(out, "</ul><p class='quiet'>Times are medians. The floor is the least time that the "
                  "device's measured ceilings allow.");
    if (all->run_count > 1)
        page_add(out,
                 " A cell is faster or slower when it differs from A by more than %u%% and by more "
                 "than the noise.",
                 all->threshold_percent);
    page_raw(out, "</p></section>\n");
}

int comparison_write_html(const comparison *all, const char *path) {
    page out = page_open("Mixture-of-experts layer benchmark");
    chart_pass_patterns(&out);
    add_runs(&out, all);
    for (size_t first = 0, end; first < all->row_count; first = end) {
        end = comparison_layer_end(all, first);
        if (has_time(all, first, end)) add_layer(&out, all, first, end);
    }
    chart_rooflines(&out, all);
    add_table(&out, all);
    return page_save(&out, path);
}

int report_write_html(const char *path, json_object *const *documents, size_t count) {
    comparison all = {0};
    int code = EXIT_OK;
    for (size_t i = 0; code == EXIT_OK && i < count; i++)
        code = comparison_add(&all, documents[i], "vkmoe bench");
    if (code == EXIT_OK) {
        comparison_judge(&all, DEFAULT_THRESHOLD_PERCENT);
        code = comparison_write_html(&all, path);
    }
    comparison_release(&all);
    return code;
}
