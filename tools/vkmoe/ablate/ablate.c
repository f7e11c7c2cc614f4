/* vkmoe ablate */

#include "common/describe.h"
#include "common/workload.h"

enum { OWN_SWEEP, OWN_MASK, OWN_TOP_K, OWN_DEVICES, OWN_DEVICES_KEPT, OWN_SAMPLES, OWN_COUNT };
enum {
    DEFAULT_SAMPLES = 5,
    MOST_SAMPLES = 1000,
    MOST_ROWS = 1 + VKMOE_SWEEP_COUNT * MAX_LIST_ITEMS
};

static const char *sweep_name(uint32_t index) { return vkmoe_sweep_name((vkmoe_sweep)index); }

static const option_row OWN[OWN_COUNT] = {
    {"sweep", "LIST", "sweeps to run (default: those given values, or else all):", sweep_name},
    {"mask", "LIST", "how many of each token's best experts to pass over", NULL},
    {"top-k", "LIST", "how many routed experts a token gets", NULL},
    {"devices", "D", "logical devices (default: the layer's groups, or up to 8)", NULL},
    {"devices-kept", "LIST", "how many of them a token may reach", NULL},
    {"samples", "N", "timings of each row (default 5; 0 for none)", NULL}};

typedef struct sweep {
    bool named; /* on the command line, or through its values */
    number_list values;
    vkmoe_error why_skipped; /* empty unless it is */
} sweep;

typedef struct job {
    workload work;
    uint32_t devices, samples, row_count;
    sweep sweeps[VKMOE_SWEEP_COUNT];
    vkmoe_ablation rows[MOST_ROWS]; /* the first is the layer as it is */
    struct {
        const char *sweep;
        uint32_t value;
    } labels[MOST_ROWS];
} job;

static int parse_values(job *task, uint32_t id, vkmoe_sweep which, uint32_t most) {
    const char *text = task->work.given->own[id];
    task->sweeps[which].named |= text != NULL;
    return parse_set(&OWN[id], text, 1, most, &task->sweeps[which].values);
}

static int parse(job *task) {
    const char *const *own = task->work.given->own;
    TRY(workload_check_usage(task->work.given, "ablate"));
    number_list named = {0};
    TRY(parse_set(&OWN[OWN_SWEEP], own[OWN_SWEEP], 0, 0, &named));
    for (uint32_t i = 0; i < named.count; i++) task->sweeps[named.items[i]].named = true;
    TRY(parse_values(task, OWN_MASK, VKMOE_SWEEP_MASK, VKMOE_MAX_EXPERTS));
    TRY(parse_values(task, OWN_TOP_K, VKMOE_SWEEP_TOP_K, VKMOE_MAX_TOP_K));
    TRY(parse_values(task, OWN_DEVICES_KEPT, VKMOE_SWEEP_DEVICES, VKMOE_MAX_GROUPS));
    TRY(parse_count(&OWN[OWN_DEVICES], own[OWN_DEVICES], 1, VKMOE_MAX_GROUPS, &task->devices));
    task->samples = DEFAULT_SAMPLES;
    TRY(parse_count(&OWN[OWN_SAMPLES], own[OWN_SAMPLES], 0, MOST_SAMPLES, &task->samples));
    return EXIT_OK;
}

/* A sweep that does not apply is skipped, but a value that does not suit is an error. */
static int add_sweep(job *task, vkmoe_sweep which) {
    const vkmoe_description *layer = &task->work.switched;
    sweep *s = &task->sweeps[which];
    vkmoe_error error;
    vkmoe_status status = VKMOE_OK;
    if (!s->values.count)
        status = vkmoe_sweep_suggest(layer, which, task->devices, s->values.items, &s->values.count,
                                     &error);
    for (uint32_t i = 0; status == VKMOE_OK && i < s->values.count; i++) {
        task->labels[task->row_count].sweep = vkmoe_sweep_name(which);
        task->labels[task->row_count].value = s->values.items[i];
        status = vkmoe_ablation_make(layer, which, s->values.items[i], task->devices,
                                     &task->rows[task->row_count], &error);
        task->row_count += status == VKMOE_OK;
    }
    if (status == VKMOE_ERROR_UNSUPPORTED) s->why_skipped = error;
    else if (status != VKMOE_OK) return FAIL("%s: %s", vkmoe_sweep_name(which), error.message);
    return EXIT_OK;
}

static int add_rows(job *task) {
    bool any_named = false;
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++) any_named |= task->sweeps[i].named;
    task->labels[task->row_count++].sweep = "none";
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (!any_named || task->sweeps[i].named) TRY(add_sweep(task, (vkmoe_sweep)i));
    return EXIT_OK;
}

static uint32_t top_k_of(const job *task, const vkmoe_ablation *row) {
    return row->switches.top_k ? row->switches.top_k : task->work.switched.top_k;
}

static line row_line(const job *task, const vkmoe_ablation *row) {
    const vkmoe_switches *s = &row->switches;
    if (s->masked) return line_of("best %u masked", s->masked);
    if (s->devices) return line_of("%u of %u devices", s->devices_kept, s->devices);
    return line_of("top %u%s", top_k_of(task, row), row->no_shared ? ", no shared" : "");
}

static void print_table(const job *task) {
    const workload *work = &task->work;
    const vkmoe_ablation *own = task->rows;
    print_line("device  %s", device_line(vkmoe_device_get_info(work->device)).text);
    print_line("layer   %u: top %u of %s, on %s%s", work->given->layer, work->switched.top_k,
               plural_line(work->switched.experts, "expert").text,
               plural_line(work->tokens.batch.tokens, "token").text,
               task->samples && own->timed_tokens < work->tokens.batch.tokens
                   ? line_of(", of which %u are timed", own->timed_tokens).text
                   : "");
    print_line("%s", "");
    print_line("%-10s %-20s %8s %8s %7s%s", "sweep", "routing", "change", "worst", "kept",
               task->samples ? "         ms   time" : "");
    for (const vkmoe_ablation *row = own; row < own + task->row_count; row++) {
        line text = line_of("%-10s %-20s %7.2f%% %7.2f%% %6.1f%%", task->labels[row - own].sweep,
                            row_line(task, row).text, 100 * row->change, 100 * row->worst_change,
                            100 * row->experts_kept);
        if (task->samples)
            line_append(&text, " %10.3f %5.2fx", 1e3 * row->seconds, row->seconds / own->seconds);
        print_line("%s", text.text);
    }
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (*task->sweeps[i].why_skipped.message)
            print_line("%-10s skipped: %s", sweep_name(i), task->sweeps[i].why_skipped.message);
    print_line("%s", "");
    print_line("change: of the output, in relative L2. worst: the same for the worst token.");
    print_line("kept: the share of the layer's own choices of expert that remain.");
}

static void put_row(json_object *object, const job *task, uint32_t index) {
    const vkmoe_ablation *row = &task->rows[index];
    put_text(object, "sweep", task->labels[index].sweep);
    put_count(object, "value", task->labels[index].value);
    put_count(object, "top_k", top_k_of(task, row));
    put_count(object, "masked", row->switches.masked);
    put_flag(object, "no_shared", row->no_shared);
    put_count(object, "devices", row->switches.devices);
    put_count(object, "devices_kept", row->switches.devices_kept);
    put_number(object, "change", row->change);
    put_number(object, "worst_change", row->worst_change);
    put_number(object, "experts_kept", row->experts_kept);
    put_child(object, "median_us", task->samples ? number_json(1e6 * row->seconds) : NULL);
}

static void print_document(const job *task) {
    json_object *document = workload_json(&task->work);
    put_count(document, "timed_tokens", task->rows[0].timed_tokens);
    json_object *rows = put_list(document, "results");
    for (uint32_t i = 0; i < task->row_count; i++)
        put_row(add_child(rows, json_object_new_object()), task, i);
    json_object *skipped = put_object(document, "skipped");
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (*task->sweeps[i].why_skipped.message)
            put_text(skipped, sweep_name(i), task->sweeps[i].why_skipped.message);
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
    TRY(add_rows(task));
    TRY(workload_read_tokens(work));
    TRY(workload_load(work));
    precision_complain(work->device, work->given->precision, &work->switched,
                       work->tokens.batch.tokens);
    const vkmoe_ablate_params params = {.samples = task->samples, .progress = show_runs};
    TRY_LIBRARY(vkmoe_layer_ablate(work->layer, &work->tokens.batch, &params, task->rows,
                                   task->row_count, &error));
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
               "in the layer's output, and its time. A LIST may hold ranges: 1-4, or 1-16*2.",
    .example = "DeepSeek-V2-Lite/ --layer 1 --input x.npy --top-k 1-8",
    .model = MODEL_REQUIRED,
    .accepted = WORKLOAD_OPTIONS | OPTION_BIT(RESIDUAL),
    .own = OWN,
    .own_count = OWN_COUNT,
    .run = ablate,
};
