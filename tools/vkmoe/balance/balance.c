/* vkmoe balance */
#include "forms.h"

#include <stdlib.h>
#include <string.h>

#include "common/page.h"
#include "util/file.h"

enum {
    OWN_STEPS = ROUTING_OPTION_COUNT,
    OWN_RATE,
    OWN_STEP_TOKENS,
    OWN_SEQUENCES,
    OWN_COEFFICIENTS,
    OWN_SAVE_BIAS,
    OWN_COUNT
};

enum { DEFAULT_STEPS = 100, MOST_STEPS = 1000000, STEPS_BETWEEN_PROGRESS = 16 };

static const option_row OWN[OWN_COUNT] = {
    ROUTING_OPTION_ROWS,
    {"steps", "N", "steps of the bias controller (default 100; 0 for none)", NULL},
    {"rate", "F", "how far a step moves each bias (default 0.001)", NULL},
    {"step-tokens", "N", "tokens in a step (default: all)", NULL},
    {"sequences", "LIST", "the length of each sequence, or one for all", NULL},
    {"coefficients", "LIST", "of the four losses (default 0.003,0.05,0.02,0.0001)", NULL},
    {"save-bias", "FILE", "write the last selection bias as safetensors", NULL}};

typedef struct job {
    balance_report report;
    number_list listed_lengths;
    uint32_t *equal_lengths;
    vkmoe_sequences sequences, file_sequences;
    vkmoe_balancer *balancer;
} job;

static int parse_coefficients(const char *text, vkmoe_balance_params *params) {
    float *const coefficients[] = {&params->expert_coefficient, &params->device_coefficient,
                                   &params->communication_coefficient,
                                   &params->sequence_coefficient};
    for (size_t i = 0; i < VKMOE_COUNT(coefficients); i++) {
        const size_t length = strcspn(text, ",");
        if (!text[length] != (i + 1 == VKMOE_COUNT(coefficients)))
            return MISUSE("--coefficients takes four: expert, device, communication and sequence");
        double value;
        TRY(parse_real(&OWN[OWN_COEFFICIENTS], line_of("%.*s", (int)length, text).text, 1e-12, 1e6,
                       &value));
        *coefficients[i] = (float)value;
        text += length + 1;
    }
    return EXIT_OK;
}

static int parse(const options *given, job *task) {
    const char *const *own = given->own;
    vkmoe_control *control = &task->report.control;
    TRY(workload_check_usage(given, "balance"));
    TRY(routing_options_parse(given, &task->report.routing));
    double rate = VKMOE_BIAS_RATE;
    TRY(parse_real(&OWN[OWN_RATE], own[OWN_RATE], 1e-12, 1000, &rate));
    *control = (vkmoe_control){.steps = DEFAULT_STEPS, .rate = (float)rate};
    TRY(parse_count(&OWN[OWN_STEPS], own[OWN_STEPS], 0, MOST_STEPS, &control->steps));
    TRY(parse_count(&OWN[OWN_STEP_TOKENS], own[OWN_STEP_TOKENS], 1, UINT32_MAX,
                    &control->step_tokens));
    TRY(parse_list(&OWN[OWN_SEQUENCES], own[OWN_SEQUENCES], 0, UINT32_MAX, &task->listed_lengths));
    return own[OWN_COEFFICIENTS]
               ? parse_coefficients(own[OWN_COEFFICIENTS], &task->report.routing.params)
               : EXIT_OK;
}

/* Only an earlier bias of this size is replaced, which no model or file of tokens is. */
static const char *judge_bias(const vkmoe_file_start *file, const void *experts) {
    float bias[VKMOE_MAX_EXPERTS];
    const vkmoe_status read = vkmoe_bias_read(file->path, *(const uint32_t *)experts, bias, NULL);
    return read == VKMOE_OK ? NULL : "not a bias of this layer";
}

static int check_bias_target(const balance_report *report, const char *path) {
    if (vkmoe_text_ends_with(path, ".npy"))
        return MISUSE("--save-bias writes safetensors, not .npy");
    vkmoe_error error;
    const vkmoe_file_guard guard = {
        "--save-bias", {report->routing.bias_path}, judge_bias, &report->work.switched.experts};
    TRY_LIBRARY(vkmoe_file_may_replace(path, &guard, &error));
    return EXIT_OK;
}

static int find_sequences(job *task) {
    vkmoe_error error;
    const workload *work = &task->report.work;
    const number_list *listed = &task->listed_lengths;
    const uint32_t tokens = work->tokens.batch.tokens, length = listed->items[0];
    task->sequences = (vkmoe_sequences){listed->count, listed->items};
    if (!listed->count && work->given->input) {
        TRY_LIBRARY(
            vkmoe_sequences_read(work->given->input, tokens, &task->file_sequences, &error));
        task->sequences = task->file_sequences;
    }
    if (listed->count != 1 || !length) return EXIT_OK;
    const uint32_t whole = tokens / length;
    uint32_t *lengths = task->equal_lengths = calloc((size_t)whole + 1, sizeof *lengths);
    if (!lengths) return FAIL("out of host memory");
    for (uint32_t i = 0; i < whole; i++) lengths[i] = length;
    lengths[whole] = tokens % length;
    task->sequences = (vkmoe_sequences){whole + 1, lengths};
    return EXIT_OK;
}

static int prepare(job *task) {
    vkmoe_error error;
    balance_report *report = &task->report;
    workload *work = &report->work;
    vkmoe_control *control = &report->control;
    const char *const *own = work->given->own;
    if (work->given->html) TRY(page_check_path(work->given->html));
    TRY(routing_options_read(&report->routing, work));
    const uint32_t tokens = work->tokens.batch.tokens;
    if (work->switched.hash_rows && !own[OWN_STEPS]) control->steps = 0;
    if (!control->step_tokens) control->step_tokens = tokens;
    if (control->step_tokens > tokens)
        return FAIL("--step-tokens is %u, but there are only %u tokens", control->step_tokens,
                    tokens);
    if (control->steps || own[OWN_SAVE_BIAS])
        TRY_LIBRARY(vkmoe_weights_with_bias(&work->weights, NULL, &work->weights, &error));
    if (own[OWN_SAVE_BIAS]) TRY(check_bias_target(report, own[OWN_SAVE_BIAS]));
    TRY(find_sequences(task));
    control->max_violations = calloc(control->steps + 1, sizeof *control->max_violations);
    if (!control->max_violations) return FAIL("out of host memory");
    routing_leave_experts_out(&work->weights);
    TRY(workload_load(work));
    if (work->given->precision == VKMOE_PRECISION_FAST)
        complain("the fast precision has no effect: balance runs only the router");
    TRY_LIBRARY(
        vkmoe_balancer_create(work->layer, &report->routing.params, &task->balancer, &error));
    return EXIT_OK;
}

static int measure(const job *task, balance_state *state) {
    vkmoe_error error;
    const workload *work = &task->report.work;
    vkmoe_batch batch = work->tokens.batch;
    batch.flags = VKMOE_FORWARD_ROUTE_ONLY, batch.expert_ids = NULL, batch.expert_weights = NULL;
    const vkmoe_balancing asked = {.sequences = task->sequences,
                                   .capacity = task->report.routing.capacity,
                                   .balance = &state->balance,
                                   .drops = &state->drops};
    progress_show("routing the tokens");
    TRY_LIBRARY(vkmoe_balancer_run(task->balancer, &batch, &asked, &error));
    if (work->weights.description.selection_biased)
        TRY_LIBRARY(vkmoe_layer_get_bias(work->layer, state->bias, &error));
    return EXIT_OK;
}

/* Random tokens are new in each step, so the measured ones, which come back, were never seen. */
static int run_controller(const job *task) {
    vkmoe_error error;
    const workload *work = &task->report.work;
    const vkmoe_control *whole = &task->report.control;
    float *random = work->tokens.input;
    const size_t values = (size_t)whole->step_tokens * work->switched.hidden;
    const uint32_t most = random ? 1 : STEPS_BETWEEN_PROGRESS;
    for (uint32_t step = 0; step < whole->steps; step += most) {
        progress_show("step %u of %u", step, whole->steps);
        vkmoe_control part = *whole;
        part.steps = whole->steps - step < most ? whole->steps - step : most;
        part.first_step = random ? 0 : step, part.max_violations += step;
        if (random) vkmoe_values_generate(work->given->seed + 1 + step, random, values);
        TRY_LIBRARY(vkmoe_balancer_control(task->balancer, &work->tokens.batch, &part, &error));
    }
    if (random) vkmoe_values_generate(work->given->seed, random, values);
    return EXIT_OK;
}

static int run(job *task) {
    vkmoe_error error;
    balance_report *report = &task->report;
    const options *given = report->work.given;
    TRY(parse(given, task));
    TRY(prepare(task));
    TRY(measure(task, &report->states[0]));
    if (report->control.steps) {
        TRY(run_controller(task));
        TRY(measure(task, &report->states[1]));
    }
    if (GIVEN(given, JSON)) balance_print_json(report);
    else balance_print(report);
    if (given->own[OWN_SAVE_BIAS])
        TRY_LIBRARY(vkmoe_bias_write(given->own[OWN_SAVE_BIAS], report->work.switched.experts,
                                     report->states[balance_state_count(report) - 1].bias, &error));
    return given->html ? balance_write_html(report, given->html) : EXIT_OK;
}

static int balance(const options *given) {
    static job task; /* too large for the stack */
    task.report.work.given = given;
    const int code = run(&task);
    vkmoe_balancer_destroy(task.balancer);
    workload_free(&task.report.work);
    vkmoe_sequences_free(&task.file_sequences);
    free(task.equal_lengths);
    free(task.report.control.max_violations);
    return code;
}

const command BALANCE_COMMAND = {
    .name = "balance",
    .summary = "Measure how evenly a layer loads its experts, and even it out",
    .usage = WORKLOAD_USAGE,
    .details = "Prints loads, MaxVio and the balance losses of DeepSeek-V2 and V3, before and\n"
               "after steps of V3's bias controller. The model's files are never changed.\n"
               "Sequences come from --sequences, the input file's `sequence_lengths`, or an\n"
               "input of [sequences, length, hidden].",
    .example = "DeepSeek-V2-Lite/ --layer 1 --input x.npy --devices 8 --html b.html",
    .model = MODEL_REQUIRED,
    .accepted = WORKLOAD_OPTIONS | OPTION_BIT(HTML),
    .own = OWN,
    .own_count = OWN_COUNT,
    .run = balance,
};
