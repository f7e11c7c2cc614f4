/* A comparison as JSON. */
#include <math.h>

#include "describe_runs.h"

static json_object *add_object(json_object *list) {
    json_object *object = json_object_new_object();
    json_object_array_add(list, object);
    return object;
}

static void add_note(void *list, const char *note) {
    json_object_array_add(list, json_object_new_string(note));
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
    json_object *list = put_child(object, "runs", json_object_new_array());
    for (size_t run = 0; run < all->run_count; run++) {
        json_object *entry = add_object(list);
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
    json_object *runs = put_child(document, "runs", json_object_new_array());
    for (size_t run = 0; run < all->run_count; run++) put_run(add_object(runs), all, run);
    json_object *cells = put_child(document, "cells", json_object_new_array());
    for (size_t i = 0; i < all->row_count; i++) put_row(add_object(cells), all, &all->rows[i]);
    comparison_notes(all, add_note, put_child(document, "notes", json_object_new_array()));
    print_json(document);
    json_object_put(document);
}
