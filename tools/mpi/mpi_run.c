/* vkmoe-mpi run */
#include <limits.h>
#include <stdlib.h>

#include "common/describe.h"
#include "common/overwrite.h"
#include "common/routing_options.h"
#include "ranks.h"

enum { OWN_SHARES = ROUTING_OPTION_COUNT };

static const option_row OWN[] = {ROUTING_OPTION_ROWS, {.name = "shares", .value = "LIST"}};

typedef struct job {
    const options *given;
    workload load; /* with all ranks' tokens, and no layer */
    routing_options routing;
    vkmoe_drops drops;
    number_list shares;   /* empty: equal ones */
    vkmoe_batch own;      /* this rank's run of them */
    int *counts, *starts; /* of each rank's tokens */
    vkmoe_mpi_layer *layer;
    double load_seconds, run_seconds, worst_error;
} job;

static int check_usage(job *work) {
    const options *given = work->given;
    TRY(workload_check_usage(given, "run"));
    TRY(routing_options_parse(given, &work->routing));
    if (given->own[OWN_SHARES]) {
        TRY(parse_list(&OWN[OWN_SHARES], given->own[OWN_SHARES], 0, 1U << 20, &work->shares));
        uint32_t any = 0;
        for (uint32_t i = 0; i < work->shares.count; i++) any |= work->shares.items[i];
        if (!any || work->shares.count != (uint32_t)rank_count())
            return MISUSE("--shares needs a number for each of the %d ranks, not all 0",
                          rank_count());
    }
    return own_rank() ? EXIT_OK
                      : overwrite_check(given->output, given->input, work->routing.bias_path);
}

static int read_files(job *work) {
    TRY(routing_options_read(&work->routing, &work->load));
    if (work->load.tokens.batch.tokens > INT_MAX)
        return FAIL("the input has more than %d tokens", INT_MAX);
    work->counts = calloc((size_t)rank_count(), sizeof(int));
    work->starts = calloc((size_t)rank_count(), sizeof(int));
    return work->counts && work->starts ? EXIT_OK : FAIL("out of host memory");
}

static uint64_t shares_before(const job *work, int rank) {
    uint64_t sum = 0;
    for (int i = 0; i < rank; i++) sum += work->shares.count ? work->shares.items[i] : 1;
    return sum;
}

/* Rank 0 cuts the tokens into runs, so that no two ranks can see them differently. */
static int split_tokens(job *work) {
    const vkmoe_batch *all = &work->load.tokens.batch;
    const int ranks = rank_count(), rank = own_rank(), tokens = (int)all->tokens;
    const vkmoe_switches *switches = &work->routing.switches;
    const int terms[] = {tokens,
                         (int)all->flags,
                         GIVEN(work->given, VERIFY),
                         (int)work->load.switched.top_k,
                         (int)switches->masked,
                         (int)switches->devices,
                         (int)switches->devices_kept,
                         work->routing.capacity.factor != 0};
    for (size_t i = 0; i < VKMOE_COUNT(terms); i++)
        if (worst_code(terms[i]) != -worst_code(-terms[i]))
            return rank ? EXIT_FAILED
                        : FAIL("the ranks differ in their tokens, routing, --residual or --verify");
    const double whole = (double)shares_before(work, ranks);
    for (int i = 0, start = 0; !rank && i < ranks; start += work->counts[i++]) {
        work->starts[i] = start;
        work->counts[i] = (int)((double)shares_before(work, i + 1) / whole * tokens) - start;
    }
    MPI_Bcast(work->counts, ranks, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Bcast(work->starts, ranks, MPI_INT, 0, MPI_COMM_WORLD);
    const vkmoe_description *layer = &work->load.switched;
    const size_t first = (size_t)work->starts[rank];
    work->own = (vkmoe_batch){
        .tokens = (uint32_t)work->counts[rank], .flags = all->flags, .next = all->next};
    if (!work->own.tokens) return EXIT_OK;
    work->own.input = all->input + first * layer->hidden;
    work->own.token_ids = all->token_ids ? all->token_ids + first : NULL;
    work->own.output = all->output + first * layer->hidden;
    work->own.expert_ids = all->expert_ids + first * layer->top_k;
    work->own.expert_weights = all->expert_weights + first * layer->top_k;
    return EXIT_OK;
}

static MPI_Datatype row_of(uint32_t columns, MPI_Datatype word) {
    MPI_Datatype row;
    MPI_Type_contiguous((int)columns, word, &row);
    MPI_Type_commit(&row);
    return row;
}

/* The reverse of gather. */
static void scatter(const job *work, const void *all, void *own, MPI_Datatype word) {
    MPI_Datatype row = row_of(work->load.switched.top_k, word);
    MPI_Scatterv(all, work->counts, work->starts, row, own_rank() ? own : MPI_IN_PLACE,
                 (int)work->own.tokens, row, 0, MPI_COMM_WORLD);
    MPI_Type_free(&row);
}

static int route_all(job *work) {
    vkmoe_error error;
    workload router = work->load;
    routing_leave_experts_out(&router.weights);
    router.tokens.batch.flags = VKMOE_FORWARD_ROUTE_ONLY;
    TRY_LIBRARY(vkmoe_layer_load(router.device, &router.weights, NULL, &router.layer, &error));
    const int code = routing_options_run(&work->routing, &router, &work->drops);
    vkmoe_layer_destroy(router.layer);
    return code;
}

/* A capacity is the whole batch's, so rank 0 routes all tokens, and gives out the pairs left. */
static int apply_capacity(job *work) {
    hold_complaints();
    TRY(held_outcome(own_rank() ? EXIT_OK : route_all(work)));
    const vkmoe_batch *all = &work->load.tokens.batch;
    scatter(work, all->expert_ids, work->own.expert_ids, MPI_INT32_T);
    scatter(work, all->expert_weights, work->own.expert_weights, MPI_FLOAT);
    work->own.flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    return EXIT_OK;
}

static int run_layer(job *work) {
    vkmoe_error error;
    workload *load = &work->load;
    TRY(open_rank_device(work->given, &load->device));
    if (!own_rank()) precision_complain(load->device, work->given->precision, &load->switched, 0);
    if (work->routing.capacity.factor != 0) TRY(apply_capacity(work));
    const double opened = MPI_Wtime();
    TRY(shared_outcome(vkmoe_mpi_layer_load(MPI_COMM_WORLD, load->device, &load->weights, NULL,
                                            &work->layer, &error),
                       &error));
    const double loaded = MPI_Wtime();
    TRY(shared_outcome(vkmoe_mpi_layer_run(work->layer, &work->own, &error), &error));
    work->load_seconds = loaded - opened, work->run_seconds = MPI_Wtime() - loaded;
    if (!GIVEN(work->given, VERIFY)) return EXIT_OK;
    return verify_ranks(work->given, &load->weights, &work->own, UINT32_MAX, &work->worst_error);
}

/* Rank 0's own rows are in their place already. */
static void gather(const job *work, const void *own, void *all, uint32_t columns,
                   MPI_Datatype word) {
    MPI_Datatype row = row_of(columns, word);
    MPI_Gatherv(own_rank() ? own : MPI_IN_PLACE, (int)work->own.tokens, row, all, work->counts,
                work->starts, row, 0, MPI_COMM_WORLD);
    MPI_Type_free(&row);
}

static void print_summary(const job *work, const vkmoe_mpi_traffic *traffic) {
    const options *given = work->given;
    print_line("layer   %u, %s, on %s", given->layer,
               plural_line(work->load.tokens.batch.tokens, "token").text,
               plural_line((uint32_t)rank_count(), "rank").text);
    print_line("time    %.3f s to load, %.3f s to run once with set-up and copies",
               work->load_seconds, work->run_seconds);
    print_line("traffic %s", rank_traffic_line(traffic).text);
    if (work->routing.capacity.factor != 0)
        print_line("dropped %s",
                   drops_line(work->routing.capacity, &work->drops, &work->load).text);
    if (GIVEN(given, VERIFY)) print_line("verify  passed: worst error %.1e", work->worst_error);
    if (given->output) print_line("output  %s", given->output);
}

static void print_summary_json(const job *work, const vkmoe_mpi_traffic *traffic) {
    json_object *document = json_object_new_object();
    put_count(document, "ranks", (uint64_t)rank_count());
    put_count(document, "layer", work->given->layer);
    put_count(document, "tokens", work->load.tokens.batch.tokens);
    json_object *counts = put_list(document, "rank_tokens");
    for (int i = 0; i < rank_count(); i++) add_child(counts, json_object_new_int(work->counts[i]));
    put_number(document, "load_seconds", work->load_seconds);
    put_number(document, "run_seconds", work->run_seconds);
    put_rank_traffic(put_object(document, "traffic"), traffic);
    put_child(document, "drops", drops_json(work->routing.capacity, &work->drops));
    put_child(document, "error",
              GIVEN(work->given, VERIFY) ? number_json(work->worst_error) : NULL);
    print_json(document);
}

/* Nothing is written until every rank's results have arrived. */
static int finish(const job *work) {
    vkmoe_error error;
    const vkmoe_description *layer = &work->load.switched;
    const vkmoe_batch *all = &work->load.tokens.batch, *own = &work->own;
    gather(work, own->output, all->output, layer->hidden, MPI_FLOAT);
    gather(work, own->expert_ids, all->expert_ids, layer->top_k, MPI_INT32_T);
    gather(work, own->expert_weights, all->expert_weights, layer->top_k, MPI_FLOAT);
    const vkmoe_mpi_traffic traffic = total_traffic(work->layer);
    const char *output = own_rank() ? NULL : work->given->output;
    TRY(own_outcome(output ? vkmoe_results_write(output, layer, all, &error) : VKMOE_OK, &error));
    if (!own_rank())
        (GIVEN(work->given, JSON) ? print_summary_json : print_summary)(work, &traffic);
    return EXIT_OK;
}

static int run(const options *given) {
    job work = {.given = given, .load.given = given};
    TRY(worst_code(own_rank() ? EXIT_OK : check_usage(&work)));
    TRY(worst_code(own_rank() ? check_usage(&work) : EXIT_OK));
    hold_complaints();
    int code = held_outcome(read_files(&work));
    if (code == EXIT_OK) code = split_tokens(&work);
    if (code == EXIT_OK) code = run_layer(&work);
    if (code == EXIT_OK) code = finish(&work);
    vkmoe_mpi_layer_destroy(work.layer);
    workload_free(&work.load);
    free(work.counts);
    free(work.starts);
    return code;
}

const command MPI_RUN_COMMAND = {
    .name = "run",
    .details =
        "Usage: mpirun -n RANKS vkmoe-mpi run MODEL --layer N (--input FILE | --tokens N)\n\n"
        "Run one MoE layer of a model, with its experts spread over the ranks. Each rank\n"
        "reads MODEL and the input, and takes a run of the tokens. Rank 0 writes the output.\n\n"
        "Options: those of 'vkmoe run --help', and\n"
        "  --shares LIST       each rank's share of the tokens, such as 2,0,1,1\n"
        "                      (default: equal)\n" DEVICE_HELP "\nExample:\n"
        "  mpirun -n 4 vkmoe-mpi run DeepSeek-V3/ --layer 3 --tokens 512 --verify\n",
    .model = MODEL_REQUIRED,
    .accepted = WORKLOAD_OPTIONS | OPTION_BIT(OUTPUT) | OPTION_BIT(RESIDUAL) | OPTION_BIT(VERIFY),
    .own = OWN,
    .own_count = VKMOE_COUNT(OWN),
    .run = run,
};
