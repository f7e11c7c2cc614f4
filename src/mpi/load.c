/* Divides a layer among the ranks, and loads this rank's part. */
#include "model/validate.h"
#include "mpi/layer.h"
#include "runtime/placement/homes.h"

#include <stdlib.h>
#include <string.h>

/* What all ranks must have in common. */
typedef struct terms {
    vkmoe_description description;
    uint64_t router_hash;
    uint32_t homes[VKMOE_MAX_EXPERTS];
} terms;

typedef struct loading {
    vkmoe_mpi_layer *layer;
    vkmoe_device *device;
    vkmoe_weights weights; /* with this rank's experts alone */
    vkmoe_expert *experts;
    uint64_t *memory_bytes; /* of each rank */
    uint64_t member_bytes[VKMOE_MAX_DEVICES];
    vkmoe_mpi_params params;
    terms mine, first;
} loading;

/* FNV-1a over the router's values, which tells apart two layers of one shape. */
static vkmoe_status hash_router(const vkmoe_matrix *router, uint64_t *hash, vkmoe_error *error) {
    float *row = calloc(router->columns, sizeof *row);
    if (!row) return VKMOE_FAIL_MEMORY(error);
    *hash = UINT64_C(0xcbf29ce484222325);
    for (uint32_t i = 0; i < router->rows; i++) {
        vkmoe_matrix_decode_row(router, i, row);
        for (size_t byte = 0; byte < router->columns * sizeof *row; byte++)
            *hash = (*hash ^ ((const uint8_t *)row)[byte]) * UINT64_C(0x100000001b3);
    }
    free(row);
    return VKMOE_OK;
}

static vkmoe_status check(const loading *load, const vkmoe_weights *weights, vkmoe_error *error) {
    const vkmoe_layer_params *params = &load->params.layer;
    VKMOE_REQUIRE(load->device, error);
    VKMOE_TRY(vkmoe_extensions_validate("params", load->params.next, error));
    VKMOE_TRY(vkmoe_extensions_allow("params.layer", params->next, VKMOE_TAKES(PLACEMENT), error));
    if (params->experts_of) return VKMOE_REFUSE(error, "a layer on MPI takes no experts_of");
    return vkmoe_weights_validate(weights, error);
}

static vkmoe_status prepare(loading *load, const vkmoe_weights *weights, vkmoe_error *error) {
    vkmoe_mpi_layer *layer = load->layer;
    VKMOE_TRY(check(load, weights, error));
    const size_t ranks = (size_t)layer->ranks, experts = weights->description.experts;
    layer->description = load->mine.description = weights->description;
    layer->round_tokens = load->params.round_tokens ? load->params.round_tokens : UINT32_MAX;
    load->weights = *weights;
    load->weights.experts = load->experts = calloc(experts, sizeof *load->experts);
    load->memory_bytes = calloc(ranks, sizeof *load->memory_bytes);
    int *numbers = layer->sent.counts = calloc(4 * ranks, sizeof *numbers);
    if (!load->experts || !load->memory_bytes || !numbers) return VKMOE_FAIL_MEMORY(error);
    layer->sent.starts = numbers + ranks;
    layer->received.counts = numbers + 2 * ranks, layer->received.starts = numbers + 3 * ranks;
    memcpy(load->experts, weights->experts, experts * sizeof *load->experts);
    return hash_router(&weights->router, &load->mine.router_hash, error);
}

static vkmoe_status divide(loading *load, vkmoe_error *error) {
    const vkmoe_mpi_layer *layer = load->layer;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < vkmoe_device_count_members(load->device); i++)
        bytes += load->member_bytes[i] =
            vkmoe_device_get_info(vkmoe_device_get_member(load->device, i))->memory_bytes;
    VKMOE_MPI_TRY(MPI_Allgather(&bytes, 1, MPI_UINT64_T, load->memory_bytes, 1, MPI_UINT64_T,
                                layer->communicator));
    return vkmoe_homes_resolve(&layer->description, load->params.layer.next, load->memory_bytes,
                               (uint32_t)layer->ranks, load->mine.homes, error);
}

static vkmoe_status compare(loading *load, vkmoe_error *error) {
    const terms *mine = &load->mine, *first = &load->first;
    load->first = *mine;
    VKMOE_MPI_TRY(MPI_Bcast(&load->first, sizeof(terms), MPI_BYTE, 0, load->layer->communicator));
    const char *other = !vkmoe_descriptions_equal(&mine->description, &first->description)
                            ? "description"
                        : mine->router_hash != first->router_hash                    ? "router"
                        : memcmp(mine->homes, first->homes, sizeof mine->homes) != 0 ? "placement"
                                                                                     : NULL;
    return other ? VKMOE_REFUSE(error, "its layer has another %s than that of rank 0", other)
                 : VKMOE_OK;
}

/* The device's members divide this rank's experts, as if those were a layer without groups. */
static vkmoe_status choose_members(const loading *load, const double *loads, uint32_t *members,
                                   vkmoe_error *error) {
    const vkmoe_mpi_layer *layer = load->layer;
    vkmoe_description own = {.hidden = 1, .top_k = 1, .routed.width = 1};
    double own_loads[VKMOE_MAX_EXPERTS];
    for (uint32_t i = 0; i < layer->description.experts; i++)
        if (layer->homes[i] == (uint32_t)layer->rank)
            own_loads[own.experts++] = loads ? loads[i] : 0;
    if (!own.experts) return VKMOE_OK;
    uint32_t chosen[VKMOE_MAX_EXPERTS];
    VKMOE_TRY(vkmoe_homes_choose(&own, load->member_bytes, vkmoe_device_count_members(load->device),
                                 own_loads, chosen, error));
    for (uint32_t i = 0, next = 0; i < layer->description.experts; i++)
        if (layer->homes[i] == (uint32_t)layer->rank) members[i] = chosen[next++];
    return VKMOE_OK;
}

static vkmoe_status load_part(loading *load, vkmoe_error *error) {
    vkmoe_mpi_layer *layer = load->layer;
    memcpy(layer->homes, load->mine.homes, sizeof layer->homes);
    for (uint32_t i = 0; i < layer->description.experts; i++)
        if (layer->homes[i] != (uint32_t)layer->rank) load->experts[i] = (vkmoe_expert){0};
    vkmoe_layer_params params = load->params.layer;
    const vkmoe_placement_params *asked =
        vkmoe_extension_find(params.next, VKMOE_EXTENSION_PLACEMENT);
    uint32_t members[VKMOE_MAX_EXPERTS] = {0};
    const vkmoe_placement_params local = {
        {VKMOE_EXTENSION_PLACEMENT, NULL}, asked ? asked->loads : NULL, members};
    VKMOE_TRY(choose_members(load, local.loads, members, error));
    params.next = &local.head;
    return vkmoe_layer_load(load->device, &load->weights, &params, &layer->part, error);
}

static vkmoe_status load_together(loading *load, const vkmoe_weights *weights, vkmoe_error *error) {
    MPI_Comm all = load->layer->communicator;
    VKMOE_TRY(vkmoe_mpi_agree(all, prepare(load, weights, error), error));
    VKMOE_TRY(vkmoe_mpi_agree(all, divide(load, error), error));
    VKMOE_TRY(vkmoe_mpi_agree(all, compare(load, error), error));
    VKMOE_MPI_TRY(
        MPI_Allreduce(MPI_IN_PLACE, &load->layer->round_tokens, 1, MPI_UINT32_T, MPI_MIN, all));
    return vkmoe_mpi_agree(all, load_part(load, error), error);
}

vkmoe_status vkmoe_mpi_layer_load(MPI_Comm communicator, vkmoe_device *device,
                                  const vkmoe_weights *weights, const vkmoe_mpi_params *params,
                                  vkmoe_mpi_layer **layer, vkmoe_error *error) {
    vkmoe_error said; /* other ranks may want the message */
    loading load = {.layer = calloc(1, sizeof *load.layer), .device = device};
    if (params) load.params = *params;
    *layer = NULL;
    vkmoe_status status =
        vkmoe_mpi_agree(communicator, load.layer ? VKMOE_OK : VKMOE_FAIL_MEMORY(&said), &said);
    if (load.layer) load.layer->communicator = MPI_COMM_NULL;
    if (load.layer && status == VKMOE_OK) {
        MPI_Comm_rank(communicator, &load.layer->rank);
        MPI_Comm_size(communicator, &load.layer->ranks);
        status = vkmoe_mpi_status(MPI_Comm_dup(communicator, &load.layer->communicator), &said);
        if (status == VKMOE_OK) status = load_together(&load, weights, &said);
    }
    free(load.experts);
    free(load.memory_bytes);
    if (status == VKMOE_OK) *layer = load.layer;
    else vkmoe_mpi_layer_destroy(load.layer);
    if (status != VKMOE_OK && error) *error = said;
    return status;
}

void vkmoe_mpi_layer_destroy(vkmoe_mpi_layer *layer) {
    if (!layer) return;
    vkmoe_layer_destroy(layer->part);
    if (layer->communicator != MPI_COMM_NULL) MPI_Comm_free(&layer->communicator);
    for (uint32_t i = 0; i < VKMOE_ROW_ARRAYS; i++)
        free(layer->own.arrays[i]), free(layer->sent.arrays[i]), free(layer->received.arrays[i]);
    free(layer->sent.counts);
    free(layer);
}

const uint32_t *vkmoe_mpi_layer_get_homes(const vkmoe_mpi_layer *layer) { return layer->homes; }

vkmoe_mpi_traffic vkmoe_mpi_layer_get_traffic(const vkmoe_mpi_layer *layer) {
    return layer->traffic;
}
