/* vkmoe perplexity */
#include <math.h>
#include <stdlib.h>

#include "common/describe.h"
#include "common/stopping.h"
#include "common/sweeps.h"
#include "common/whole_model.h"

enum { OWN_NO_SHARED = SWEEP_OPTION_COUNT, OWN_COUNT };

/* Enough rows for the head to be a matrix product. They take 150 MB with Qwen's vocabulary. */
enum { STEP_OUTPUTS = 256 };

static const option_row OWN[OWN_COUNT] = {
    SWEEP_OPTION_ROWS,
    {"no-shared", NULL, "leave the shared expert out of every row but the first", NULL}};

typedef struct job {
    whole_model load;
    sweep_table table;
    uint32_t context, windows, predicted;
    float *log_probabilities; /* of one window */
    json_object *document;
} job;

static int leave_shared_out(sweep_table *table, const vkmoe_description *layer) {
    vkmoe_error error;
    vkmoe_ablation alone;
    if (vkmoe_ablation_make(layer, VKMOE_SWEEP_NO_SHARED, 0, 0, &alone, &error) != VKMOE_OK)
        return FAIL("--no-shared: %s", error.message);
    if (table->row_count == 1) {
        table->labels[1].sweep = vkmoe_sweep_name(VKMOE_SWEEP_NO_SHARED);
        table->labels[1].value = 0;
        table->rows[table->row_count++] = alone;
    }
    for (uint32_t row = 1; row < table->row_count; row++) table->rows[row].no_shared = true;
    return EXIT_OK;
}

/* The rows suit the first layer with experts. The library holds them to the others. */
static int add_rows(job *work) {
    const vkmoe_architecture *model = &work->load.weights->architecture;
    const bool no_shared = work->load.given->own[OWN_NO_SHARED] != NULL;
    const vkmoe_description *layer = main_mlp(model);
    work->table.dense = layer->experts == 1;
    if (work->table.dense && (work->table.any_named || no_shared))
        return FAIL("the model is dense, so it has no routing to switch");
    TRY(sweeps_add_rows(&work->table, layer, false));
    return no_shared ? leave_shared_out(&work->table, layer) : EXIT_OK;
}

static int choose_windows(job *work) {
    vkmoe_error error;
    vkmoe_model_sizes sizes;
    const uint32_t count = work->load.input.count;
    work->context = work->load.given->capacity.context;
    if (!work->context) {
        TRY_LIBRARY(
            vkmoe_architecture_get_sizes(&work->load.weights->architecture, NULL, &sizes, &error));
        work->context = sizes.capacity.context;
    }
    if (work->context > count) work->context = count;
    if (work->context < 2) return FAIL("a loss takes a window of at least 2 ids, but there is 1");
    /* A last window of one id would predict nothing. */
    work->windows = (count - 2) / work->context + 1;
    work->predicted = count - (count - 1) / work->context - 1;
    work->log_probabilities = calloc(work->context, sizeof *work->log_probabilities);
    return work->log_probabilities ? EXIT_OK : FAIL("out of host memory");
}

/* In nats, as the mean over the predicted ids. */
static int measure_loss(const job *work, uint32_t row, double *loss) {
    vkmoe_error error;
    vkmoe_model *model = work->load.model;
    vkmoe_switches switches = work->table.rows[row].switches;
    switches.head = (vkmoe_extension){.type = VKMOE_EXTENSION_SWITCHES};
    if (row)
        TRY_LIBRARY(vkmoe_model_switch(model, &switches, work->table.rows[row].no_shared, &error));
    double sum = 0;
    for (uint32_t window = 0; window < work->windows; window++) {
        const uint32_t first = window * work->context, left = work->load.input.count - first;
        const vkmoe_feed feed = {.ids = work->load.input.ids + first,
                                 .count = left < work->context ? left : work->context,
                                 .log_probabilities = work->log_probabilities};
        progress_show("row %u of %u: window %u of %u", row + 1, work->table.row_count, window + 1,
                      work->windows);
        vkmoe_model_keep_prefix(model, 0, NULL, 0);
        TRY_LIBRARY(vkmoe_model_feed(model, &feed, 1, &error));
        for (uint32_t i = 0; i + 1 < feed.count; i++) sum -= work->log_probabilities[i];
    }
    *loss = sum / work->predicted;
    return EXIT_OK;
}

static void begin_report(job *work) {
    if (GIVEN(work->load.given, JSON)) {
        work->document = whole_model_json(&work->load);
        put_count(work->document, "ids", work->load.input.count);
        put_count(work->document, "windows", work->windows);
        put_count(work->document, "tokens", work->predicted);
        sweeps_put_skipped(work->document, &work->table);
        put_list(work->document, "results");
        return;
    }
    print_line("device  %s", device_line(vkmoe_device_get_info(work->load.device)).text);
    print_line("tokens  %u predicted, of %u ids in %s of up to %u", work->predicted,
               work->load.input.count, plural_line(work->windows, "window").text, work->context);
    print_line("%s", "");
    print_line("%s %10s %12s", sweeps_heading_line().text, "loss", "perplexity");
    sweeps_print_skipped(&work->table);
}

static void report_row(const job *work, uint32_t row, double loss) {
    if (!work->document) {
        print_line("%s %10.5f %12.4f", sweeps_row_line(&work->table, row).text, loss, exp(loss));
        return;
    }
    json_object *object =
        add_child(json_object_object_get(work->document, "results"), json_object_new_object());
    sweeps_put_row(object, &work->table, row);
    put_number(object, "loss", loss);
    put_number(object, "perplexity", exp(loss));
    stopping_keep_json(work->document, false);
}

static int measure_rows(const job *work) {
    for (uint32_t row = 0; row < work->table.row_count; row++) {
        double loss;
        TRY(measure_loss(work, row, &loss));
        report_row(work, row, loss);
    }
    return EXIT_OK;
}

static int run(job *work) {
    const options *given = work->load.given;
    TRY(whole_model_check_usage(given, "perplexity"));
    TRY(sweeps_parse(given, &work->table));
    if (work->table.devices && !work->table.sweeps[VKMOE_SWEEP_DEVICES].named)
        return MISUSE("--devices goes with --devices-kept or '--sweep devices'");
    TRY(whole_model_read(&work->load));
    TRY(add_rows(work));
    TRY(whole_model_read_input(&work->load));
    TRY(choose_windows(work));
    vkmoe_model_capacity capacity = given->capacity;
    capacity.context = work->context, capacity.step_outputs = STEP_OUTPUTS;
    TRY(whole_model_load(&work->load, capacity));
    begin_report(work);
    const int code = measure_rows(work);
    if (work->document) stopping_print_json(work->document);
    return code;
}

static int perplexity(const options *given) {
    static job work; /* too large for the stack */
    work.load.given = given;
    const int code = run(&work);
    json_object_put(work.document);
    free(work.log_probabilities);
    whole_model_free(&work.load);
    return code;
}

const command PERPLEXITY_COMMAND = {
    .name = "perplexity",
    .summary = "Measure a whole model's loss, under its own routing and others",
    .usage = WHOLE_MODEL_USAGE,
    .details = "The ids are cut into windows of --context (default: the trained context, up to\n"
               "4096), and every id of a window but the first is predicted. The first row is the\n"
               "model as it is. The sweeps of 'vkmoe ablate' add rows, each of which switches\n"
               "all layers at once. A LIST may hold ranges: 1-4, or 1-16*2.",
    .example = "DeepSeek-V2-Lite/ --input ids.txt --top-k 3-5 --mask 4",
    .model = MODEL_REQUIRED,
    .accepted = WHOLE_MODEL_OPTIONS,
    .own = OWN,
    .own_count = OWN_COUNT,
    .run = perplexity,
};
