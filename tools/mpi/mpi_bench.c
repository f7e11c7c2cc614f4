/* vkmoe-mpi bench */
#include "bench/report.h"
#include "common/batch.h"
#include "common/describe.h"
#include "common/stopping.h"
#include "common/subjects.h"
#include "ranks.h"

enum { CHECKED_TOKENS = 16, LEAST_SAMPLES = 5 };

typedef struct job {
    const options *given;
    vkmoe_device *device;
    json_object *document;
    bool reported; /* a cell, in JSON */
} job;

typedef struct rank_cell {
    const subject *subject;
    const vkmoe_weights *weights;
    vkmoe_mpi_layer *layer;
    uint32_t tokens; /* on each rank */
    timing timed;
    double error;
} rank_cell;

/* A sample is the slowest rank's time, so all ranks stop after the same one. Nothing comes between
 * two runs here, so one series grows until it is long enough. */
static int time_cell(rank_cell *c, const vkmoe_batch *batch) {
    vkmoe_error error;
    c->timed = timing_start(BENCH_TIMING(LEAST_SAMPLES));
    uint32_t runs = 0;
    do {
        const double start = MPI_Wtime();
        TRY(shared_outcome(vkmoe_mpi_layer_run(c->layer, batch, &error), &error));
        const double seconds = MPI_Wtime() - start;
        MPI_Allreduce(&seconds, &c->timed.seconds[runs], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        c->timed.runs = ++runs;
    } while (timing_needs_more(&c->timed));
    return EXIT_OK;
}

static void report_cell(job *work, const rank_cell *c, const vkmoe_mpi_traffic *traffic) {
    const line note =
        precision_line(work->device, work->given->precision, &c->subject->description, c->tokens);
    const timing *timed = &c->timed;
    if (!GIVEN(work->given, JSON)) {
        print_line("%s, %s a rank: %.1f us, error %.1e; %s%s%s", c->subject->name.text,
                   plural_line(c->tokens, "token").text, 1e6 * timed->median_seconds, c->error,
                   rank_traffic_line(traffic).text, note.text[0] ? "; " : "", note.text);
        return;
    }
    json_object *result =
        add_child(json_object_object_get(work->document, "results"), json_object_new_object());
    put_text(result, "shape", c->subject->shape.text);
    put_text(result, "type", c->subject->type.text);
    put_count(result, "tokens", c->tokens);
    put_text(result, "status", "ok");
    put_text(result, "note", note.text[0] ? note.text : NULL);
    put_number(result, "median_us", 1e6 * timed->median_seconds);
    put_count(result, "samples", timed->samples);
    json_object *samples = put_list(result, "samples_us");
    for (uint32_t i = 0; i < timed->samples; i++)
        add_child(samples, number_json(1e6 * timed->seconds[timed->first + i]));
    put_flag(result, "settled", timed->settled);
    put_number(result, "error", c->error);
    put_rank_traffic(put_object(result, "traffic"), traffic);
    stopping_keep_json(work->document, true);
    work->reported = true;
}

static int measure_batch(job *work, rank_cell *c, const vkmoe_batch *batch) {
    vkmoe_error error;
    TRY(shared_outcome(vkmoe_mpi_layer_run(c->layer, batch, &error), &error));
    TRY(verify_ranks(work->given, c->weights, batch, CHECKED_TOKENS, &c->error));
    TRY(time_cell(c, batch));
    const vkmoe_mpi_traffic traffic = total_traffic(c->layer);
    if (!own_rank()) report_cell(work, c, &traffic);
    return EXIT_OK;
}

static int measure_cell(job *work, rank_cell c) {
    vkmoe_error error;
    host_batch tokens;
    const uint64_t seed = work->given->seed * (uint64_t)rank_count() + (uint64_t)own_rank();
    int code = own_outcome(batch_generate(&c.subject->description, c.tokens, seed, &tokens, &error),
                           &error);
    if (code == EXIT_OK) code = measure_batch(work, &c, &tokens.batch);
    batch_free(&tokens);
    return code;
}

static int measure_subject(job *work, const subject *layer) {
    const options *given = work->given;
    const number_list *counts = GIVEN(given, TOKEN_LIST) ? &given->token_list : &DEFAULT_TOKENS;
    const vkmoe_generate_params params = {.seed = given->seed};
    vkmoe_error error;
    vkmoe_weights *weights = NULL;
    rank_cell c = {.subject = layer};
    int code =
        own_outcome(vkmoe_weights_generate(&layer->description, &params, &weights, &error), &error);
    if (code == EXIT_OK)
        code = shared_outcome(
            vkmoe_mpi_layer_load(MPI_COMM_WORLD, work->device, weights, NULL, &c.layer, &error),
            &error);
    c.weights = weights;
    for (uint32_t i = 0; code == EXIT_OK && i < counts->count; i++) {
        c.tokens = counts->items[i];
        code = measure_cell(work, c);
    }
    vkmoe_mpi_layer_destroy(c.layer);
    vkmoe_weights_destroy(weights);
    return code;
}

static int read_subjects(const options *given, subject_list *list) {
    if (!given->model && !GIVEN(given, SHAPE) && !GIVEN(given, CUSTOM))
        return MISUSE("bench needs a MODEL, --shape or --custom");
    return subjects_read(given, "bench", list);
}

static json_object *new_document(const options *given, vkmoe_device *device) {
    json_object *document = report_document(given, device);
    put_text(document, "program", "vkmoe-mpi");
    put_count(document, "ranks", (uint64_t)rank_count());
    const line ranks =
        line_of("%s, tokens for each", plural_line((uint32_t)rank_count(), "rank").text);
    add_text(json_object_object_get(document, "settings"), ranks.text);
    return document;
}

static int bench(const options *given) {
    static subject_list list;
    TRY(worst_code(own_rank() ? EXIT_OK : read_subjects(given, &list)));
    TRY(worst_code(own_rank() ? read_subjects(given, &list) : EXIT_OK));
    job work = {.given = given};
    int code = open_rank_device(given, &work.device);
    if (code == EXIT_OK) work.document = new_document(given, work.device);
    for (uint32_t i = 0; code == EXIT_OK && i < list.count; i++)
        code = measure_subject(&work, &list.items[i]);
    if (work.reported) stopping_print_json(work.document);
    json_object_put(work.document);
    close_device(work.device);
    return code;
}

const command MPI_BENCH_COMMAND = {
    .name = "bench",
    .details =
        "Usage: mpirun -n RANKS vkmoe-mpi bench (MODEL | --shape LIST | --custom SIZES)\n\n"
        "Check 16 tokens of each rank against the CPU reference, then time one layer with\n"
        "random weights, from tokens in host memory to results there.\n\n"
        "Options: --layer, --shape, --custom, --type, --seed, --groups, --json and those for\n"
        "the device, as in 'vkmoe bench --help', and\n"
        "  --tokens LIST       token counts on each rank (default 1,32,512)\n" DEVICE_HELP
        "\nExample:\n  mpirun -n 8 vkmoe-mpi bench --shape v3 --type q4_k --tokens 1,512\n",
    .model = MODEL_OPTIONAL,
    .accepted = SUBJECT_OPTIONS | OPTION_BIT(TOKEN_LIST) | OPTION_BIT(SEED) | DEVICE_OPTIONS,
    .run = bench,
};
