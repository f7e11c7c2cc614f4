#include "report.h"

#include <math.h>

#include "common/describe.h"
#include "common/placement_report.h"
#include "common/stopping.h"
#include "compare/report.h"
#include "floor.h"
#include "table.h"

/* Rises when a key goes or changes its meaning, not when one is added. The results of a whole
 * model lack a layer's keys, so they have a version that 0.2.0 refuses. */
enum { FORMAT_VERSION = 1, WHOLE_FORMAT_VERSION = 2 };

static const char *const STATUSES[] = {
    [CELL_OK] = "ok", [CELL_SKIPPED] = "skipped", [CELL_FAILED] = "failed"};

static table table_of(const report *results) {
    const options *given = results->given;
    return (table){.format = GIVEN(given, JSON) ? FORMAT_JSON : (output_format)given->format,
                   .passes = GIVEN(given, PASSES),
                   .whole = results->model != NULL,
                   .document = results->documents[results->devices - 1]};
}

static void put_ceilings(json_object *object, const vkmoe_ceilings *ceilings) {
    put_number(object, "read_gb_s", ceilings->read_bytes_per_second / 1e9);
    put_number(object, "plain_tflop_s", ceilings->plain_flops / 1e12);
    put_number(object, "matrix_tflop_s",
               ceilings->matrix_flops > 0 ? ceilings->matrix_flops / 1e12 : NAN);
    put_number(object, "dispatch_us", ceilings->dispatch_seconds * 1e6);
}

static void add_settings(json_object *settings, const options *given, vkmoe_device *device) {
    for (uint32_t i = 1; i < vkmoe_device_count_members(device); i++) {
        const char *name = vkmoe_device_get_info(vkmoe_device_get_member(device, i))->name;
        add_text(settings, line_of("with %s", name).text);
    }
    if (given->memory_text) add_text(settings, line_of("memory %s", given->memory_text).text);
}

json_object *report_document(const options *given, vkmoe_device *opened) {
    json_object *document = json_object_new_object();
    put_count(document, "format_version", FORMAT_VERSION);
    put_text(document, "precision", precision_name(given->precision));
    put_text(document, "tuning", vkmoe_device_count_tuned(opened) ? "tuned" : "default");
    add_settings(put_list(document, "settings"), given, opened);
    engine_describe(document);
    put_child(document, "device", device_json(vkmoe_device_get_info(opened)));
    put_child(document, "disabled", features_json(given->device.disabled));
    put_count(document, "seed", given->seed);
    put_number(document, "skew", fmax(given->skew, 1));
    put_child(document, "ceilings", NULL);
    put_list(document, "results");
    return document;
}

void report_begin_device(report *results, vkmoe_device *opened, const vkmoe_ceilings *ceilings) {
    const options *given = results->given;
    json_object *document = results->documents[results->devices++] = report_document(given, opened);
    if (results->model) {
        put_count(document, "format_version", WHOLE_FORMAT_VERSION);
        put_child(document, "model", json_object_get(results->model));
        json_object_object_del(document, "skew");
        json_object_object_del(document, "ceilings");
    } else {
        results->ceilings = *ceilings;
        put_ceilings(put_object(document, "ceilings"), ceilings);
    }
    table_begin(table_of(results), vkmoe_device_get_info(opened), &given->device,
                results->devices == 1);
}

static void write_page(report *results) {
    const char *page = results->given->html;
    if (page)
        results->page_failed =
            report_write_html(page, results->documents, results->devices) != EXIT_OK;
}

static void put_times(json_object *object, const cell *result) {
    put_number(object, "median_us", result->median_us);
    put_number(object, "p95_us", result->p95_us);
    json_object *samples =
        put_child(object, "samples_us", result->samples ? json_object_new_array() : NULL);
    for (uint32_t i = 0; i < result->samples; i++)
        add_child(samples, number_json(result->samples_us[i]));
    put_flag(object, "settled", result->settled);
}

static void put_passes(json_object *object, const cell *result) {
    json_object *passes =
        put_child(object, "passes_us", result->has_passes ? json_object_new_object() : NULL);
    for (vkmoe_pass pass = 0; passes && pass < VKMOE_PASS_COUNT; pass++)
        put_number(passes, vkmoe_pass_name(pass), result->passes_us[pass]);
}

static void put_rates(json_object *object, const cell *result, const vkmoe_ceilings *ceilings) {
    const double floor_us = 1e6 * floor_seconds(&result->work, ceilings);
    put_number(object, "bytes", result->work.bytes);
    put_number(object, "flops", result->work.flops);
    put_number(object, "floor_us", floor_us);
    put_number(object, "floor_percent", 100 * floor_us / result->median_us);
    put_number(object, "gb_s", 1e-3 * result->work.bytes / result->median_us);
    put_number(object, "tflop_s", 1e-6 * result->work.flops / result->median_us);
}

static void put_outcome(json_object *object, const cell *result, double sequences) {
    put_count(object, "tokens", result->tokens);
    put_text(object, "status", STATUSES[result->status]);
    put_text(object, "note", result->note.text[0] ? result->note.text : NULL);
    put_times(object, result);
    put_number(object, "tokens_s", 1e6 * sequences * result->tokens / result->median_us);
}

static void put_test(json_object *object, const cell *result) {
    put_text(object, "test", result->test);
    put_count(object, "depth", result->depth);
    put_count(object, "sequences", result->sequences);
    put_outcome(object, result, result->sequences);
}

static void put_layer(json_object *object, const report *results, const cell *result) {
    const bool timed = result->status == CELL_OK;
    put_text(object, "shape", result->shape);
    put_text(object, "type", result->type);
    put_outcome(object, result, 1);
    put_text(object, "path", result->path);
    put_number(object, "error", result->error);
    put_passes(object, result);
    put_rates(object, result, &results->ceilings);
    put_number(object, "measured_skew", results->given->skew > 1 ? result->work.skew : NAN);
    put_number(object, "chain_layers", timed ? (double)result->chain_layers : NAN);
    put_number(object, "weight_copies", timed ? (double)result->weight_copies : NAN);
}

void report_add(report *results, const cell *result) {
    const table shown = table_of(results);
    const bool timed = result->status == CELL_OK;
    json_object *object =
        add_child(json_object_object_get(shown.document, "results"), json_object_new_object());
    if (shown.whole) put_test(object, result);
    else put_layer(object, results, result);
    put_child(object, "traffic",
              timed && result->forwards ? traffic_json(&result->traffic, result->forwards) : NULL);
    results->counts[result->status]++;
    if (shown.format == FORMAT_JSON) stopping_keep_json(shown.document, false);
    if (timed && !results->page_failed) write_page(results);
    table_add_row(shown, object);
}

void report_end_device(const report *results) {
    const table shown = table_of(results);
    if (shown.format == FORMAT_JSON) stopping_print_json(shown.document);
}

int report_end(report *results) {
    write_page(results);
    for (uint32_t i = 0; i < results->devices; i++) json_object_put(results->documents[i]);
    if (results->counts[CELL_FAILED])
        return FAIL("%s failed", plural_line(results->counts[CELL_FAILED], "cell").text);
    if (!results->counts[CELL_OK]) return FAIL("every cell was skipped");
    return results->page_failed ? EXIT_FAILED : EXIT_OK;
}
