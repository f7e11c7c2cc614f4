#include "print.h"

#include <math.h>
#include <string.h>

#include "describe_runs.h"

enum { WIDEST_SHAPE = 40 };

static void print_note(void *context, const char *note) {
    (void)context;
    print_line("%s", note);
}

static void append_columns(line *row, size_t run, const char *time, const char *ratio,
                           const char *word) {
    line_append(row, " %9s", time);
    if (run) line_append(row, " %6s %-9s", ratio, word);
}

static void print_row(const comparison *all, const compared_row *row, int shape_width) {
    line text = line_of("%-*.200s %-7.200s %6u", shape_width, row->key->shape, row->key->type,
                        row->key->tokens);
    for (size_t run = 0; run < all->run_count; run++) {
        const judgement *found = &row->judged[run];
        const char *word = VERDICT_NAMES[found->verdict];
        append_columns(&text, run, compared_time(row->cells[run]).text,
                       word ? figure_line(found->ratio).text : "", word ? word : "");
    }
    print_line("%s", text.text);
}

void comparison_print_text(const comparison *all) {
    for (size_t run = 0; run < all->run_count; run++) {
        print_line("%c  %s", run_letter(run), run_label(&all->runs[run]).text);
        print_line("   %s", run_details(&all->runs[run]).text);
    }
    size_t width = strlen("shape");
    for (size_t i = 0; i < all->row_count; i++) {
        const size_t length = strlen(all->rows[i].key->shape);
        if (length > width && length <= WIDEST_SHAPE) width = length;
    }
    line heading = line_of("%-*s %-7s %6s", (int)width, "shape", "type", "tokens");
    for (size_t run = 0; run < all->run_count; run++)
        append_columns(&heading, run, line_of("%c us", run_letter(run)).text,
                       line_of("%c/A", run_letter(run)).text, "");
    putchar('\n');
    print_line("%s", heading.text);
    for (size_t i = 0; i < all->row_count; i++) print_row(all, &all->rows[i], (int)width);
    putchar('\n');
    for (size_t run = 1; run < all->run_count; run++) print_line("%s.", run_outcome(all, run).text);
    comparison_notes(all, print_note, NULL);
}

static void put_run(json_object *object, const comparison *all, size_t run) {
    put_text(object, "letter", line_of("%c", run_letter(run)).text);
    put_text(object, "file", all->runs[run].source);
    put_text(object, "label", run_label(&all->runs[run]).text);
    put_text(object, "details", run_details(&all->runs[run]).text);
    put_count(object, "compared", all->summaries[run].compared);
    put_count(object, "failed", all->summaries[run].failed);
    put_number(object, "geometric_mean", all->summaries[run].geometric_mean);
    put_number(object, "drift", all->summaries[run].drift);
}

static void put_row(json_object *object, const comparison *all, const compared_row *row) {
    put_text(object, "shape", row->key->shape);
    put_text(object, "type", row->key->type);
    put_count(object, "tokens", row->key->tokens);
    json_object *list = put_list(object, "runs");
    for (size_t run = 0; run < all->run_count; run++) {
        json_object *entry = add_child(list, json_object_new_object());
        put_text(entry, "status", compared_status(row->cells[run]));
        put_number(entry, "median_us", row->cells[run] ? row->cells[run]->median_us : NAN);
        put_number(entry, "ratio", row->judged[run].ratio);
        put_number(entry, "ratio_low", row->judged[run].low);
        put_number(entry, "ratio_high", row->judged[run].high);
        put_text(entry, "verdict", VERDICT_NAMES[row->judged[run].verdict]);
    }
}

void comparison_print_json(const comparison *all) {
    json_object *document = json_object_new_object();
    put_count(document, "threshold_percent", all->threshold_percent);
    put_count(document, "common_cells", all->common_rows);
    json_object *runs = put_list(document, "runs");
    for (size_t run = 0; run < all->run_count; run++)
        put_run(add_child(runs, json_object_new_object()), all, run);
    json_object *cells = put_list(document, "cells");
    for (size_t i = 0; i < all->row_count; i++)
        put_row(add_child(cells, json_object_new_object()), all, &all->rows[i]);
    comparison_notes(all, add_text, put_list(document, "notes"));
    print_json(document);
}
