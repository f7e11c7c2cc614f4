#pragma once

#include "util/error.h"
#include <vkmoe/mpi.h>

enum { VKMOE_VALUES, VKMOE_IDS, VKMOE_WEIGHTS, VKMOE_ROW_ARRAYS };

/* Rows on one side of an exchange, in the order of the ranks. */
typedef struct vkmoe_mpi_rows {
    int *counts, *starts; /* for each rank */
    void *arrays[VKMOE_ROW_ARRAYS];
    size_t array_bytes[VKMOE_ROW_ARRAYS];
} vkmoe_mpi_rows;

struct vkmoe_mpi_layer {
    MPI_Comm communicator; /* its own */
    int rank, ranks;
    vkmoe_description description;
    uint32_t round_tokens;
    vkmoe_layer *part;
    vkmoe_mpi_rows own, sent, received; /* `own` is routing that the batch has no room for */
    vkmoe_mpi_traffic traffic;
    uint32_t homes[VKMOE_MAX_EXPERTS];
};

vkmoe_status vkmoe_mpi_status(int code, vkmoe_error *error);

#define VKMOE_MPI_TRY(call) VKMOE_TRY(vkmoe_mpi_status(call, error))
