#include "bench_report.h"

#include <math.h>

#include "describe.h"

/* Rises when a key goes or changes its meaning, not when one is added. */
enum { FORMAT_VERSION = 1 };

#define ROW "%-16s %-6s %7s %12s %8s %5s  %s"

static const char *const STATUSES[] = {
    [CELL_OK] = "ok", [CELL_SKIPPED] = "skipped", [CELL_FAILED] = "failed"};

report report_begin(const vkmoe_device_info *device, uint64_t seed, bool json) {
    static const char SOFTWARE[] =
        "This device is the CPU running Vulkan in software: its times are not a GPU's.";
    report results = {0};
    if (json) {
        if (device->kind == VKMOE_DEVICE_SOFTWARE) complain("%s", SOFTWARE);
        results.document = json_object_new_object();
        put_count(results.document, "format_version", FORMAT_VERSION);
        put_text(results.document, "vkmoe_version", vkmoe_version());
        put_child(results.document, "device", device_json(device));
        put_count(results.document, "seed", seed);
        results.results = put_child(results.document, "results", json_object_new_array());
        return results;
    }
    print_line("%s", device_line(device).text);
    if (device->kind == VKMOE_DEVICE_SOFTWARE) print_line("%s", SOFTWARE);
    putchar('\n');
    print_line(ROW, "shape", "type", "tokens", "us/layer", "error", "chain", "path");
    return results;
}

static json_object *cell_json(const cell *result) {
    json_object *object = json_object_new_object();
    put_text(object, "shape", result->shape);
    put_text(object, "type", result->type);
    put_count(object, "tokens", result->tokens);
    put_text(object, "status", STATUSES[result->status]);
    put_number(object, "median_us", result->median_us);
    put_number(object, "error", result->error);
    put_text(object, "path", result->path);
    put_count(object, "chain_layers", result->chain_layers);
    put_count(object, "weight_copies", result->weight_copies);
    put_count(object, "samples", result->samples);
    put_text(object, "note", result->note.text[0] ? result->note.text : NULL);
    return object;
}

static void print_row(const cell *result) {
    const bool timed = result->status == CELL_OK;
    const line time =
        timed ? line_of("%.1f", result->median_us) : line_of("%s", STATUSES[result->status]);
    const line error = isnan(result->error) ? line_of("-") : line_of("%.1e", result->error);
    const line length = timed ? line_of("%u", result->chain_layers) : line_of("-");
    line remarks = line_of("%s", result->path ? result->path : "");
    if (result->note.text[0]) line_add_item(&remarks, "; ", result->note.text);
    print_line(ROW, result->shape, result->type, line_of("%u", result->tokens).text, time.text,
               error.text, length.text, remarks.text);
}

void report_add(report *results, const cell *result) {
    results->counts[result->status]++;
    if (results->document) json_object_array_add(results->results, cell_json(result));
    else print_row(result);
}

int report_end(report *results) {
    if (results->document) print_json(results->document);
    json_object_put(results->document);
    if (results->counts[CELL_FAILED])
        return FAIL("%s failed", plural_line(results->counts[CELL_FAILED], "cell").text);
    return results->counts[CELL_OK] ? EXIT_OK : FAIL("every cell was skipped");
}
