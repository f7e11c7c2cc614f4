/* A layer whose routed experts are spread over the ranks of an MPI communicator. Link to vkmoe-mpi.
 *
 * All calls but the getters are collective. A failure on one rank is returned on every rank, with
 * that rank's number and message. A failure of MPI itself, such as a rank that dies, goes to the
 * communicator's error handler, which by default ends the job.
 *
 * The library calls MPI only on the calling thread, but Vulkan drivers start threads of their own.
 * So initialise MPI with at least MPI_THREAD_FUNNELED, or with MPI_THREAD_SERIALIZED to call from
 * another thread than the main one. */
#ifndef VKMOE_MPI_H
#define VKMOE_MPI_H

#include <mpi.h>
#include <vkmoe/placement.h>

typedef struct vkmoe_mpi_layer vkmoe_mpi_layer;

typedef struct vkmoe_mpi_params {
    /* For this rank's part. The homes of a vkmoe_placement_params are ranks here. Every rank must
     * give the same loads or homes, and none may give experts_of. */
    vkmoe_layer_params layer;
    /* The most tokens that a rank dispatches at once; the least of all ranks counts. It is lowered
     * until no rank can be sent more than 256 MiB. 0: that many. */
    uint32_t round_tokens;
    const vkmoe_extension *next;
} vkmoe_mpi_params;

/* Loads the router, the shared expert and this rank's routed experts; no others are read. Ranks get
 * experts in proportion to their devices' memory, and must agree on the description and the router.
 * `device` may have a budget or several members. `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_mpi_layer_load(MPI_Comm communicator, vkmoe_device *device,
                                            const vkmoe_weights *weights,
                                            const vkmoe_mpi_params *params, vkmoe_mpi_layer **layer,
                                            vkmoe_error *error);

/* Accepts NULL. Call it before MPI_Finalize. */
VKMOE_API void vkmoe_mpi_layer_destroy(vkmoe_mpi_layer *layer);

/* As vkmoe_layer_run, on this rank's own tokens, of which it may have none. Flags and switches may
 * differ between ranks, but top_k may not. After a failure the results are undefined. */
VKMOE_API vkmoe_status vkmoe_mpi_layer_run(vkmoe_mpi_layer *layer, const vkmoe_batch *batch,
                                           vkmoe_error *error);

/* The rank that holds each routed expert. */
VKMOE_API const uint32_t *vkmoe_mpi_layer_get_homes(const vkmoe_mpi_layer *layer);

/* Of this rank's tokens in the last run. */
typedef struct vkmoe_mpi_traffic {
    uint64_t sent_tokens; /* to other ranks, counted once for each */
    uint64_t sent_bytes, returned_bytes;
    uint32_t most_ranks; /* that one token had experts on, this one included */
    uint32_t rounds;
} vkmoe_mpi_traffic;

VKMOE_API vkmoe_mpi_traffic vkmoe_mpi_layer_get_traffic(const vkmoe_mpi_layer *layer);

/* Unstable from here on: only the program needs these, and any release may change them. */

/* Gives every rank the status and message of the lowest rank that failed, if any did. */
VKMOE_API vkmoe_status vkmoe_mpi_agree(MPI_Comm communicator, vkmoe_status status,
                                       vkmoe_error *error);

#endif
