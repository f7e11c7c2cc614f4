/* Runs a batch in rounds. In each, a rank routes some of its tokens, sends each to the ranks that
 * hold its experts, computes its shared expert while they travel, computes the rows that it was
 * sent, and adds up the partial sums that come back, in the order of the ranks.
 *
 * A rank that fails still takes part in each exchange, until the next point where all agree. */
#include "model/validate.h"
#include "mpi/layer.h"
#include "runtime/placement/dispatch.h"
#include "shared.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROUND_BYTES = 256 << 20 };

typedef struct running {
    vkmoe_mpi_layer *layer;
    vkmoe_description description; /* as switched */
    size_t row_words[VKMOE_ROW_ARRAYS];
    MPI_Datatype row_types[VKMOE_ROW_ARRAYS];
    vkmoe_batch tokens; /* of this round, with arrays for the routing */
    vkmoe_dispatch dispatch;
    uint32_t received;
} running;

/* Grows the arrays from `first` on. */
static vkmoe_status reserve(const running *r, vkmoe_mpi_rows *rows, uint32_t first, size_t count,
                            vkmoe_error *error) {
    for (uint32_t i = first; i < VKMOE_ROW_ARRAYS; i++) {
        const size_t bytes = (count + 1) * r->row_words[i] * sizeof(float);
        if (bytes <= rows->array_bytes[i]) continue;
        free(rows->arrays[i]);
        rows->arrays[i] = malloc(bytes);
        rows->array_bytes[i] = rows->arrays[i] ? bytes : 0;
        if (!rows->arrays[i]) return VKMOE_FAIL_MEMORY(error);
    }
    return VKMOE_OK;
}

static void *row_at(const running *r, const vkmoe_mpi_rows *rows, uint32_t array, int row) {
    return (float *)rows->arrays[array] + (size_t)row * r->row_words[array];
}

static vkmoe_status take_tokens(running *r, const vkmoe_batch *batch, size_t first, uint32_t most,
                                vkmoe_error *error) {
    vkmoe_batch *t = &r->tokens;
    vkmoe_mpi_rows *own = &r->layer->own;
    *t = (vkmoe_batch){.flags = batch->flags, .next = batch->next};
    if (first >= batch->tokens) return VKMOE_OK;
    const size_t values = first * r->description.hidden, picks = first * r->description.top_k;
    t->tokens = (uint32_t)VKMOE_MIN(most, batch->tokens - first);
    VKMOE_TRY(reserve(r, own, VKMOE_IDS, t->tokens, error));
    t->input = batch->input + values;
    t->output = batch->output ? batch->output + values : NULL;
    t->token_ids = batch->token_ids ? batch->token_ids + first : NULL;
    t->expert_ids = batch->expert_ids ? batch->expert_ids + picks : own->arrays[VKMOE_IDS];
    t->expert_weights =
        batch->expert_weights ? batch->expert_weights + picks : own->arrays[VKMOE_WEIGHTS];
    return VKMOE_OK;
}

static vkmoe_status route_and_pack(running *r, vkmoe_error *error) {
    vkmoe_mpi_layer *layer = r->layer;
    vkmoe_batch routing = r->tokens;
    routing.flags = VKMOE_FORWARD_ROUTE_ONLY;
    if (!(r->tokens.flags & VKMOE_FORWARD_GIVEN_ROUTING))
        VKMOE_TRY(vkmoe_layer_run(layer->part, &routing, error));
    if (r->tokens.flags & VKMOE_FORWARD_ROUTE_ONLY) r->tokens.tokens = 0;
    r->dispatch = (vkmoe_dispatch){.description = &r->description,
                                   .homes = layer->homes,
                                   .places = (uint32_t)layer->ranks,
                                   .tokens = r->tokens.tokens,
                                   .expert_ids = routing.expert_ids,
                                   .expert_weights = routing.expert_weights};
    VKMOE_TRY(vkmoe_dispatch_sort(&r->dispatch, error));
    vkmoe_mpi_rows *sent = &layer->sent;
    VKMOE_TRY(reserve(r, sent, VKMOE_VALUES, r->dispatch.starts[layer->ranks], error));
    const vkmoe_matrix input = {
        .data = routing.input, .rows = routing.tokens, .columns = r->description.hidden};
    for (uint32_t rank = 0; rank < r->dispatch.places; rank++) {
        const int start = sent->starts[rank] = (int)r->dispatch.starts[rank];
        sent->counts[rank] = (int)vkmoe_dispatch_rows(&r->dispatch, rank);
        vkmoe_dispatch_pack(&r->dispatch, rank, &input, 0, row_at(r, sent, VKMOE_VALUES, start));
        vkmoe_dispatch_pack_routing(&r->dispatch, rank, row_at(r, sent, VKMOE_IDS, start),
                                    row_at(r, sent, VKMOE_WEIGHTS, start));
    }
    return VKMOE_OK;
}

static vkmoe_status exchange_counts(running *r, vkmoe_status status, vkmoe_error *error) {
    vkmoe_mpi_layer *layer = r->layer;
    if (status != VKMOE_OK) memset(layer->sent.counts, 0, (size_t)layer->ranks * sizeof(int));
    VKMOE_MPI_TRY(MPI_Alltoall(layer->sent.counts, 1, MPI_INT, layer->received.counts, 1, MPI_INT,
                               layer->communicator));
    r->received = 0;
    for (int rank = 0; rank < layer->ranks; rank++) {
        layer->received.starts[rank] = (int)r->received;
        r->received += (uint32_t)layer->received.counts[rank];
    }
    if (status == VKMOE_OK) status = reserve(r, &layer->received, VKMOE_VALUES, r->received, error);
    return vkmoe_mpi_agree(layer->communicator, status, error);
}

/* Starts the sums with the residual and the shared expert. */
static vkmoe_status open_sums(const running *r, vkmoe_error *error) {
    vkmoe_batch opening = r->tokens;
    const size_t bytes = sizeof(float) * opening.tokens * r->description.hidden;
    if (!bytes || !opening.output) return VKMOE_OK;
    if (!r->description.shared.width || opening.flags & VKMOE_FORWARD_NO_SHARED) {
        if (opening.flags & VKMOE_FORWARD_RESIDUAL) memmove(opening.output, opening.input, bytes);
        else memset(opening.output, 0, bytes);
        return VKMOE_OK;
    }
    opening.flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    opening.expert_ids = memset(r->layer->own.arrays[VKMOE_IDS], 0xff,
                                sizeof(int32_t) * opening.tokens * r->description.top_k);
    return vkmoe_layer_run(r->layer->part, &opening, error);
}

static vkmoe_status run_received(const running *r, vkmoe_error *error) {
    void *const *arrays = r->layer->received.arrays;
    const vkmoe_batch rows = {.tokens = r->received,
                              .flags = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_NO_SHARED,
                              .input = arrays[VKMOE_VALUES],
                              .output = arrays[VKMOE_VALUES],
                              .expert_ids = arrays[VKMOE_IDS],
                              .expert_weights = arrays[VKMOE_WEIGHTS],
                              .next = r->tokens.next};
    return vkmoe_layer_run(r->layer->part, &rows, error);
}

static vkmoe_status exchange_rows(const running *r, vkmoe_error *error) {
    const vkmoe_mpi_rows *sent = &r->layer->sent, *received = &r->layer->received;
    MPI_Comm all = r->layer->communicator;
    MPI_Request requests[VKMOE_ROW_ARRAYS];
    for (uint32_t i = 0; i < VKMOE_ROW_ARRAYS; i++)
        VKMOE_MPI_TRY(MPI_Ialltoallv(sent->arrays[i], sent->counts, sent->starts, r->row_types[i],
                                     received->arrays[i], received->counts, received->starts,
                                     r->row_types[i], all, &requests[i]));
    vkmoe_status status = open_sums(r, error);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Ialltoallv */
    VKMOE_MPI_TRY(MPI_Waitall(VKMOE_ROW_ARRAYS, requests, MPI_STATUSES_IGNORE));
    if (status == VKMOE_OK) status = run_received(r, error);
    VKMOE_TRY(vkmoe_mpi_agree(all, status, error));
    MPI_Datatype row = r->row_types[VKMOE_VALUES];
    return vkmoe_mpi_status(MPI_Alltoallv(received->arrays[VKMOE_VALUES], received->counts,
                                          received->starts, row, sent->arrays[VKMOE_VALUES],
                                          sent->counts, sent->starts, row, all),
                            error);
}

static void combine(const running *r) {
    vkmoe_mpi_layer *layer = r->layer;
    vkmoe_mpi_traffic *traffic = &layer->traffic;
    const size_t *words = r->row_words;
    for (int rank = 0; rank < layer->ranks; rank++) {
        vkmoe_dispatch_combine(&r->dispatch, (uint32_t)rank,
                               row_at(r, &layer->sent, VKMOE_VALUES, layer->sent.starts[rank]),
                               r->tokens.output);
        const uint64_t rows = rank == layer->rank ? 0 : (uint64_t)layer->sent.counts[rank];
        traffic->sent_tokens += rows;
        traffic->sent_bytes +=
            rows * sizeof(float) * (words[VKMOE_VALUES] + words[VKMOE_IDS] + words[VKMOE_WEIGHTS]);
        traffic->returned_bytes += rows * sizeof(float) * words[VKMOE_VALUES];
    }
    traffic->most_ranks = VKMOE_MAX(traffic->most_ranks, r->dispatch.most_places);
    traffic->rounds++;
}

static vkmoe_status run_rounds(running *r, const vkmoe_batch *batch, uint32_t most_tokens,
                               vkmoe_error *error) {
    const size_t row_bytes = sizeof(float) * (r->description.hidden + 2 * r->description.top_k);
    const size_t fitting = MOST_ROUND_BYTES / row_bytes / (size_t)r->layer->ranks;
    const uint32_t size = (uint32_t)VKMOE_MIN(VKMOE_MAX(fitting, 1), r->layer->round_tokens);
    for (size_t first = 0; first < most_tokens; first += size) {
        vkmoe_status status = take_tokens(r, batch, first, size, error);
        if (status == VKMOE_OK) status = route_and_pack(r, error);
        status = exchange_counts(r, status, error);
        if (status == VKMOE_OK) status = exchange_rows(r, error);
        if (status == VKMOE_OK) combine(r);
        vkmoe_dispatch_free(&r->dispatch);
        r->dispatch = (vkmoe_dispatch){0};
        VKMOE_TRY(status);
    }
    return VKMOE_OK;
}

static vkmoe_status check(running *r, const vkmoe_batch *batch, vkmoe_error *error) {
    const vkmoe_description *own = &r->layer->description;
    VKMOE_TRY(vkmoe_batch_validate(own, batch, error));
    return vkmoe_switches_apply(vkmoe_extension_find(batch->next, VKMOE_EXTENSION_SWITCHES), own,
                                &r->description, error);
}

static vkmoe_status run(running *r, const vkmoe_batch *batch, vkmoe_error *error) {
    MPI_Comm all = r->layer->communicator;
    const vkmoe_status checked = check(r, batch, error);
    const uint32_t top_k = r->description.top_k;
    enum { FAILED, TOKENS, TOP_K, NOT_TOP_K, TERMS };
    uint32_t most[TERMS] = {checked != VKMOE_OK, batch ? batch->tokens : 0, top_k, ~top_k};
    VKMOE_MPI_TRY(MPI_Allreduce(MPI_IN_PLACE, most, TERMS, MPI_UINT32_T, MPI_MAX, all));
    if (most[FAILED] || checked != VKMOE_OK) return vkmoe_mpi_agree(all, checked, error);
    if (most[TOP_K] != ~most[NOT_TOP_K])
        return VKMOE_REFUSE(error, "top_k is %u on one rank and %u on another", ~most[NOT_TOP_K],
                            most[TOP_K]);
    MPI_Datatype words[] = {MPI_FLOAT, MPI_INT32_T, MPI_FLOAT};
    for (uint32_t i = 0; i < VKMOE_ROW_ARRAYS; i++) {
        r->row_words[i] = i == VKMOE_VALUES ? r->description.hidden : top_k;
        VKMOE_MPI_TRY(MPI_Type_contiguous((int)r->row_words[i], words[i], &r->row_types[i]));
        VKMOE_MPI_TRY(MPI_Type_commit(&r->row_types[i]));
    }
    return run_rounds(r, batch, most[TOKENS], error);
}

vkmoe_status vkmoe_mpi_layer_run(vkmoe_mpi_layer *layer, const vkmoe_batch *batch,
                                 vkmoe_error *error) {
    vkmoe_error said; /* other ranks may want the message */
    running r = {.layer = layer,
                 .row_types = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL}};
    layer->traffic = (vkmoe_mpi_traffic){0};
    const vkmoe_status status = run(&r, batch, &said);
    for (uint32_t i = 0; i < VKMOE_ROW_ARRAYS; i++)
        if (r.row_types[i] != MPI_DATATYPE_NULL) MPI_Type_free(&r.row_types[i]);
    if (status != VKMOE_OK && error) *error = said;
    return status;
}
