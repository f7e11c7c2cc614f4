#include "describe_runs.h"

#include <math.h>
#include <string.h>

static void add_names(line *label, const char *prefix, json_object *names) {
    for (size_t i = 0; names && i < json_object_array_length(names); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(names, i));
        line_append(label, ", %s%s", prefix, name ? name : "?");
    }
}

line run_label(const result_run *run) {
    line label = line_of("%.200s%s", run->device, run->software ? " [software on the CPU]" : "");
    if (*run->program && strcmp(run->program, "vkmoe") != 0)
        line_append(&label, ", %.200s", run->program);
    add_names(&label, "no ", run->disabled);
    add_names(&label, "", run->settings);
    return label;
}

static line path_list(const result_run *run) {
    line list = {""};
    for (size_t i = 0; i < run->cell_count; i++) {
        size_t first = 0;
        while (strcmp(run->cells[first].path, run->cells[i].path) != 0) first++;
        if (first == i && *run->cells[i].path) line_add_item(&list, ", ", "%s", run->cells[i].path);
    }
    return list;
}

static line skew_line(const result_run *run) {
    return isnan(run->skew) ? (line){""} : line_of("%g", run->skew);
}

static void add_detail(line *details, const char *name, const char *value) {
    if (*value) line_append(details, "; %s %.200s", name, value);
}

line run_details(const result_run *run) {
    line details = line_of("%s", run->source);
    add_detail(&details, *run->program ? run->program : "version", run->version);
    add_detail(&details, "driver", run->driver);
    add_detail(&details, "path", path_list(run).text);
    add_detail(&details, "precision", run->precision);
    add_detail(&details, "tuning", run->tuning);
    if (run->skew != 1) add_detail(&details, "skew", skew_line(run).text);
    return details;
}

line figure_line(double value) {
    return value >= 999.5 && value < 1e9   ? line_of("%.0f", value)
           : value >= 99.95 && value < 1e9 ? line_of("%.3g", value)
                                           : line_of("%#.3g", value);
}

line run_outcome(const comparison *all, size_t run) {
    const run_summary *summary = &all->summaries[run];
    if (!summary->compared)
        return line_of("%c has no timed cell in common with A", run_letter(run));
    line counts = {""};
    for (int kind = VERDICT_FASTER; kind < VERDICT_COUNT; kind++)
        if (summary->verdicts[kind])
            line_add_item(&counts, ", ", "%u %s", summary->verdicts[kind], VERDICT_NAMES[kind]);
    if (!all->common_rows)
        return line_of("%c has no mean, since no cell was timed in every run: %s", run_letter(run),
                       counts.text);
    line mean = line_of("geometric mean");
    for (size_t other = 1; other < all->run_count; other++)
        if (all->summaries[other].compared != all->common_rows)
            mean = line_of("geometric mean of the %s that every run timed",
                           plural_line(all->common_rows, "cell").text);
    return line_of("%c takes %s times as long as A (%s): %s", run_letter(run),
                   figure_line(summary->geometric_mean).text, mean.text, counts.text);
}

const char *compared_status(const result_cell *cell) { return cell ? cell->status : "absent"; }

line compared_time(const result_cell *cell) {
    if (!cell || isnan(cell->median_us)) return line_of("%s", compared_status(cell));
    return line_of("%s%s", cell->unsettled ? "~" : "", figure_line(cell->median_us).text);
}

static void note_settings(const comparison *all, size_t index, note_taker *take, void *context) {
    const result_run *base = &all->runs[0], *run = &all->runs[index];
    const line skews[] = {skew_line(base), skew_line(run)};
    const struct {
        const char *name, *base, *own;
    } settings[] = {{"skew", skews[0].text, skews[1].text},
                    {"precision", base->precision, run->precision},
                    {"seed", base->seed, run->seed}};
    for (size_t i = 0; i < VKMOE_COUNT(settings); i++)
        if (strcmp(settings[i].base, settings[i].own) != 0)
            take(context, line_of("The %s differs: %s in A, %s in %c.", settings[i].name,
                                  *settings[i].base ? settings[i].base : "unknown",
                                  *settings[i].own ? settings[i].own : "unknown", run_letter(index))
                              .text);
    const double drift_percent = 100 * (all->summaries[index].drift - 1);
    if (drift_percent > all->threshold_percent)
        take(context, line_of("The device's own ceilings moved by %.0f%% between A and %c, so a "
                              "smaller change is too noisy to call.",
                              drift_percent, run_letter(index))
                          .text);
}

static line row_gaps(const comparison *all, const compared_row *row) {
    line gaps = {""};
    for (size_t run = 0; run < all->run_count; run++) {
        const result_cell *cell = row->cells[run];
        if (cell && !isnan(cell->median_us)) continue;
        line_add_item(&gaps, "; ", "%s in %c", compared_status(cell), run_letter(run));
        if (cell && *cell->note) line_append(&gaps, " (%.200s)", cell->note);
    }
    return gaps;
}

void comparison_notes(const comparison *all, note_taker *take, void *context) {
    for (size_t run = 1; run < all->run_count; run++) note_settings(all, run, take, context);
    bool unsettled = false;
    for (const compared_row *row = all->rows; row < all->rows + all->row_count; row++) {
        const line gaps = row_gaps(all, row);
        if (gaps.text[0])
            take(context, line_of("%s %s at %s: %s.", row->key->shape, row->key->type,
                                  plural_line(row->key->tokens, "token").text, gaps.text)
                              .text);
        for (size_t run = 0; run < all->run_count; run++)
            unsettled |= row->cells[run] && row->cells[run]->unsettled;
    }
    if (unsettled) take(context, "A time marked ~ had not settled when sampling ended.");
}
