/* vkmoe ablate */

#include "common/describe.h"
#include "common/sweeps.h"
#include "common/workload.h"

enum { OWN_SAMPLES = SWEEP_OPTION_COUNT, OWN_COUNT };
enum { DEFAULT_SAMPLES = 5, MOST_SAMPLES = 1000 };

static const option_row OWN[OWN_COUNT] = {
    SWEEP_OPTION_ROWS, {"samples", "N", "timings of each row (default 5; 0 for none)", NULL}};

typedef struct job {
    workload work;
    uint32_t samples;
    sweep_table table;
} job;

static int parse(job *task) {
    const options *given = task->work.given;
    TRY(workload_check_usage(given, "ablate"));
    TRY(sweeps_parse(given, &task->table));
    task->samples = DEFAULT_SAMPLES;
    return parse_count(&OWN[OWN_SAMPLES], given->own[OWN_SAMPLES], 0, MOST_SAMPLES, &task->samples);
}

static void print_table(const job *task) {
    const workload *work = &task->work;
    const vkmoe_ablation *own = task->table.rows;
    print_line("device  %s", device_line(vkmoe_device_get_info(work->device)).text);
    print_line("layer   %u: top %u of %s, on %s%s", work->given->layer, work->switched.top_k,
               plural_line(work->switched.experts, "expert").text,
               plural_line(work->tokens.batch.tokens, "token").text,
               task->samples && own->timed_tokens < work->tokens.batch.tokens
                   ? line_of(", of which %u are timed", own->timed_tokens).text
                   : "");
    print_line("%s", "");
    print_line("%s %8s %8s %7s%s", sweeps_heading_line().text, "change", "worst", "kept",
               task->samples ? "         ms   time" : "");
    for (const vkmoe_ablation *row = own; row < own + task->table.row_count; row++) {
        line text = line_of("%s %7.2f%% %7.2f%% %6.1f%%",
                            sweeps_row_line(&task->table, (uint32_t)(row - own)).text,
                            100 * row->change, 100 * row->worst_change, 100 * row->experts_kept);
        if (task->samples)
            line_append(&text, " %10.3f %5.2fx", 1e3 * row->seconds, row->seconds / own->seconds);
        print_line("%s", text.text);
    }
    sweeps_print_skipped(&task->table);
    print_line("%s", "");
    print_line("change: of the output, in relative L2. worst: the same for the worst token.");
    print_line("kept: the share of the layer's own choices of expert that remain.");
}

static void put_row(json_object *object, const job *task, uint32_t index) {
    const vkmoe_ablation *row = &task->table.rows[index];
    sweeps_put_row(object, &task->table, index);
    put_number(object, "change", row->change);
    put_number(object, "worst_change", row->worst_change);
    put_number(object, "experts_kept", row->experts_kept);
    put_child(object, "median_us", task->samples ? number_json(1e6 * row->seconds) : NULL);
}

static void print_document(const job *task) {
    json_object *document = workload_json(&task->work);
    put_count(document, "timed_tokens", task->table.rows[0].timed_tokens);
    json_object *rows = put_list(document, "results");
    for (uint32_t i = 0; i < task->table.row_count; i++)
        put_row(add_child(rows, json_object_new_object()), task, i);
    sweeps_put_skipped(document, &task->table);
    print_json(document);
}

static void show_runs(void *unused, uint64_t done_runs, uint64_t total_runs) {
    (void)unused;
    progress_show("run %llu of %llu", (unsigned long long)done_runs,
                  (unsigned long long)total_runs);
}

static int run(job *task) {
    vkmoe_error error;
    workload *work = &task->work;
    TRY(parse(task));
    TRY(workload_read_layer(work));
    TRY(sweeps_add_rows(&task->table, &work->switched, !task->table.any_named));
    TRY(workload_read_tokens(work));
    TRY(workload_load(work));
    precision_complain(work->device, work->given->precision, &work->switched,
                       work->tokens.batch.tokens);
    const vkmoe_ablate_params params = {.samples = task->samples, .progress = show_runs};
    TRY_LIBRARY(vkmoe_layer_ablate(work->layer, &work->tokens.batch, &params, task->table.rows,
                                   task->table.row_count, &error));
    (GIVEN(work->given, JSON) ? print_document : print_table)(task);
    return EXIT_OK;
}

static int ablate(const options *given) {
    static job task; /* too large for the stack */
    task.work.given = given;
    const int code = run(&task);
    workload_free(&task.work);
    return code;
}

const command ABLATE_COMMAND = {
    .name = "ablate",
    .summary = "Sweep the DeepSeekMoE paper's ablations on one layer",
    .usage = WORKLOAD_USAGE,
    .details = "Masks each token's best experts, trades the shared expert for a routed one,\n"
               "varies K, and limits the devices that a token reaches. Each row has the change\n"
               "in the layer's output, and its time. A LIST may hold ranges: 1-4, or 1-16*2.\n"
               "With no sweep named and no values given, all sweeps run.",
    .example = "DeepSeek-V2-Lite/ --layer 1 --input x.npy --top-k 1-8",
    .model = MODEL_REQUIRED,
    .accepted = WORKLOAD_OPTIONS | OPTION_BIT(RESIDUAL),
    .own = OWN,
    .own_count = OWN_COUNT,
    .run = ablate,
};
