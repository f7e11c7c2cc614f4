/* vkmoe run */
#include "common/describe.h"
#include "common/overwrite.h"
#include "common/placement_report.h"
#include "common/routing_options.h"
#include "util/clock.h"

static const option_row OWN[] = {ROUTING_OPTION_ROWS};

typedef struct job {
    workload load;
    routing_options routing;
    vkmoe_drops drops;
    const char *path;
    double run_seconds;
    vkmoe_verdict verdict;
} job;

static int run_on_device(job *work) {
    vkmoe_error error;
    const workload *load = &work->load;
    TRY(routing_options_read(&work->routing, &work->load));
    TRY(workload_load(&work->load));
    progress_show("running the layer");
    const double loaded = vkmoe_now();
    TRY(routing_options_run(&work->routing, &work->load, &work->drops));
    work->run_seconds = vkmoe_seconds_since(loaded);
    TRY_LIBRARY(vkmoe_layer_find_path(load->layer, &load->tokens.batch, &work->path, &error));
    precision_complain(load->device, load->given->precision, &load->switched,
                       load->tokens.batch.tokens);
    return EXIT_OK;
}

static void print_summary(const job *work, const char *written) {
    print_line("device  %s", device_line(vkmoe_device_get_info(work->load.device)).text);
    placement_print(work->load.device);
    print_line("layer   %u, %s, on path %s", work->load.given->layer,
               plural_line(work->load.tokens.batch.tokens, "token").text, work->path);
    print_line("time    %.3f s to load, %.3f s to run once with set-up and copies",
               work->load.load_seconds, work->run_seconds);
    if (work->routing.capacity.factor != 0)
        print_line("dropped %s",
                   drops_line(work->routing.capacity, &work->drops, &work->load).text);
    if (GIVEN(work->load.given, VERIFY))
        print_line("verify  %s: %s", work->verdict.passed ? "passed" : "FAILED",
                   verdict_line(&work->verdict, work->load.given->precision).text);
    if (written) print_line("output  %s", written);
}

static void print_summary_json(const job *work) {
    json_object *document = workload_json(&work->load);
    put_text(document, "path", work->path);
    put_number(document, "load_seconds", work->load.load_seconds);
    put_number(document, "run_seconds", work->run_seconds);
    put_child(document, "verify",
              GIVEN(work->load.given, VERIFY) ? verdict_json(&work->verdict) : NULL);
    put_child(document, "drops", drops_json(work->routing.capacity, &work->drops));
    add_members(put_list(document, "placement"), work->load.device);
    print_json(document);
}

static int finish(job *work) {
    vkmoe_error error;
    const options *given = work->load.given;
    const vkmoe_batch *batch = &work->load.tokens.batch;
    const vkmoe_verdict *verdict = &work->verdict;
    if (GIVEN(given, VERIFY)) {
        progress_show("verifying on the CPU");
        TRY_LIBRARY(vkmoe_reference_verify_at(&work->load.weights, batch, given->precision,
                                              &work->verdict, &error));
    }
    const bool wrong = GIVEN(given, VERIFY) && !verdict->passed;
    const char *output = wrong ? NULL : given->output;
    if (output) TRY_LIBRARY(vkmoe_results_write(output, &work->load.switched, batch, &error));
    if (GIVEN(given, JSON)) print_summary_json(work);
    else print_summary(work, output);
    if (!wrong) return EXIT_OK;
    return FAIL("token %u differs from the CPU reference%s",
                verdict->misrouted ? verdict->first_misrouted : verdict->worst_token,
                given->output ? "; no output was written" : "");
}

static int run(const options *given) {
    job work = {.load.given = given};
    TRY(workload_check_usage(given, "run"));
    TRY(routing_options_parse(given, &work.routing));
    TRY(overwrite_check(given->output, given->input, work.routing.bias_path));
    int code = run_on_device(&work);
    if (code == EXIT_OK) code = finish(&work);
    workload_free(&work.load);
    return code;
}

const command RUN_COMMAND = {
    .name = "run",
    .summary = "Run one MoE layer of a model",
    .usage = WORKLOAD_USAGE,
    .details = "MODEL is a Hugging Face folder, any file in one, or any part of a GGUF.\n"
               "The input is [tokens, hidden] in F32, F16, BF16 or F64; a hash layer also reads\n"
               "`token_ids`. The result holds `output`, `expert_ids` and `expert_weights`.\n"
               "'--device 0,1' shares the routed experts among devices.",
    .example = "DeepSeek-V2-Lite/ --layer 1 --tokens 32 --verify --output y.safetensors",
    .model = MODEL_REQUIRED,
    .accepted = WORKLOAD_OPTIONS | OPTION_BIT(OUTPUT) | OPTION_BIT(RESIDUAL) | OPTION_BIT(VERIFY),
    .own = OWN,
    .own_count = VKMOE_COUNT(OWN),
    .run = run,
};
