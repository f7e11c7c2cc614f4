/* A comparison as a table for the terminal. */
#include <string.h>

#include "describe_runs.h"

enum { WIDEST_SHAPE = 40 };

static void print_note(void *context, const char *note) {
    (void)context;
    print_line("%s", note);
}

static void print_trimmed(line *row) {
    size_t length = strlen(row->text);
    while (length && row->text[length - 1] == ' ') length--;
    print_line("%.*s", (int)length, row->text);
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
    print_trimmed(&text);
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
    print_trimmed(&heading);
    for (size_t i = 0; i < all->row_count; i++) print_row(all, &all->rows[i], (int)width);
    putchar('\n');
    for (size_t run = 1; run < all->run_count; run++) print_line("%s.", run_outcome(all, run).text);
    comparison_notes(all, print_note, NULL);
}
