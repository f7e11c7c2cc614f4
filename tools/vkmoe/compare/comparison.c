#include "comparison.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "util/json.h"

static bool same_layer(const result_cell *one, const result_cell *other) {
    return !strcmp(one->shape, other->shape) && !strcmp(one->type, other->type);
}

size_t comparison_layer_end(const comparison *all, size_t first) {
    size_t end = first + 1;
    while (end < all->row_count && same_layer(all->rows[first].key, all->rows[end].key)) end++;
    return end;
}

/* A cell that a run repeats gets a further row, which the repeats of other runs join. */
static int place(comparison *all, size_t run, const result_cell *cell) {
    size_t at = 0;
    while (at < all->row_count && !same_layer(all->rows[at].key, cell)) at++;
    for (; at < all->row_count; at++) {
        compared_row *row = &all->rows[at];
        if (!same_layer(row->key, cell) || row->key->tokens > cell->tokens) break;
        if (row->key->tokens < cell->tokens || row->cells[run]) continue;
        row->cells[run] = cell;
        return EXIT_OK;
    }
    if (all->row_count == MAX_ROWS)
        return FAIL("%s: the runs have more than %d different cells", all->runs[run].source,
                    MAX_ROWS);
    memmove(all->rows + at + 1, all->rows + at, (all->row_count++ - at) * sizeof *all->rows);
    all->rows[at] = (compared_row){.key = cell};
    all->rows[at].cells[run] = cell;
    return EXIT_OK;
}

int comparison_add(comparison *all, json_object *document, const char *source) {
    if (all->run_count == MAX_RUNS)
        return FAIL("%s: at most %d runs can be compared", source, MAX_RUNS);
    if (!all->rows) all->rows = calloc(MAX_ROWS, sizeof *all->rows);
    if (!all->rows) return FAIL("out of host memory");
    const size_t index = all->run_count++;
    result_run *run = &all->runs[index];
    TRY(result_run_read(document, source, run));
    for (size_t i = 0; i < run->cell_count; i++) TRY(place(all, index, &run->cells[i]));
    return EXIT_OK;
}

static bool is_common(const comparison *all, const compared_row *row) {
    for (size_t run = 0; run < all->run_count; run++)
        if (!row->cells[run] || isnan(row->cells[run]->median_us)) return false;
    return true;
}

void comparison_judge(comparison *all, uint32_t threshold_percent) {
    all->threshold_percent = threshold_percent;
    for (size_t i = 0; i < all->row_count; i++) all->common_rows += is_common(all, &all->rows[i]);
    for (size_t run = 0; run < all->run_count; run++) {
        run_summary *summary = &all->summaries[run];
        *summary = (run_summary){.drift = verdict_drift(&all->runs[0], &all->runs[run])};
        double log_sum = 0;
        for (compared_row *row = all->rows; row < all->rows + all->row_count; row++) {
            const result_cell *cell = row->cells[run];
            const judgement found =
                verdict_judge(run ? row->cells[0] : NULL, cell, summary->drift, threshold_percent);
            row->judged[run] = found;
            summary->failed += cell && cell->failed;
            if (found.verdict == VERDICT_NONE) continue;
            summary->verdicts[found.verdict]++;
            summary->compared++;
            if (is_common(all, row)) log_sum += log(found.ratio);
        }
        summary->geometric_mean = run && all->common_rows ? exp(log_sum / all->common_rows) : NAN;
    }
}

void comparison_release(comparison *all) {
    for (size_t run = 0; run < all->run_count; run++) result_run_release(&all->runs[run]);
    free(all->rows);
}

enum { MAX_FILE_MIB = 32 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static vkmoe_bytes after(vkmoe_bytes text, size_t bytes) {
    return (vkmoe_bytes){text.data + bytes, text.size - bytes};
}

/* Files that were joined have a mark before each document. */
static vkmoe_bytes skip_gap(vkmoe_bytes text) {
    for (;;) {
        if (vkmoe_bytes_start_with(text, BYTE_ORDER_MARK))
            text = after(text, sizeof BYTE_ORDER_MARK - 1);
        else if (text.size && isspace(text.data[0])) text = after(text, 1);
        else return text;
    }
}

static int refuse_json(const char *path, vkmoe_bytes file, vkmoe_bytes rest,
                       enum json_tokener_error cause) {
    if (cause == json_tokener_continue) return FAIL("%s: the JSON is cut short", path);
    unsigned number = 1;
    for (const uint8_t *at = file.data; at < rest.data; at++) number += *at == '\n';
    return FAIL("%s: line %u is not JSON: %s", path, number, json_tokener_error_desc(cause));
}

static int add_documents(comparison *all, const char *path, vkmoe_bytes file,
                         json_tokener *parser) {
    if (file.size > (size_t)MAX_FILE_MIB << 20)
        return FAIL("%s: at more than %d MiB, it is too large for a result file", path,
                    MAX_FILE_MIB);
    vkmoe_error error;
    TRY_LIBRARY(vkmoe_file_blame(path, vkmoe_json_check(file, &error), &error));
    vkmoe_bytes rest = skip_gap(file);
    if (!rest.size) return FAIL("%s: the file is empty", path);
    while (rest.size) {
        json_tokener_reset(parser);
        json_object *document =
            json_tokener_parse_ex(parser, (const char *)rest.data, (int)rest.size);
        rest = after(rest, json_tokener_get_parse_end(parser));
        const enum json_tokener_error cause = json_tokener_get_error(parser);
        if (cause != json_tokener_success) return refuse_json(path, file, rest, cause);
        const int code = comparison_add(all, document, path);
        json_object_put(document);
        TRY(code);
        rest = skip_gap(rest);
    }
    return EXIT_OK;
}

int comparison_add_file(comparison *all, const char *path) {
    vkmoe_error error;
    vkmoe_bytes file;
    TRY_LIBRARY(vkmoe_file_blame(path, vkmoe_file_map(path, &file, &error), &error));
    json_tokener *parser = json_tokener_new();
    const int code = parser ? add_documents(all, path, file, parser) : FAIL("out of host memory");
    if (parser) json_tokener_free(parser);
    vkmoe_platform_unmap(file);
    return code;
}
