/* What the commands of vkmoe-mpi do on all ranks together. Every call that returns an exit code
 * returns the same on each. */
#pragma once

#include <vkmoe/mpi.h>

#include "common/device_options.h"

/* `details` is the whole help. */
extern const command MPI_RUN_COMMAND, MPI_BENCH_COMMAND;

#define DEVICE_HELP                                                                                \
    "  --device LIST       the devices that each machine's ranks take in turn\n"                   \
    "                      (default: all of its best kind)\n"

int own_rank(void);
int rank_count(void);

/* The highest of the ranks' exit codes. Those that failed have said why. */
int worst_code(int code);

/* For a status that all ranks share. Rank 0 reports it. */
int shared_outcome(vkmoe_status status, const vkmoe_error *error);

/* For a status of this rank's own. Rank 0 reports the first failure. */
int own_outcome(vkmoe_status status, vkmoe_error *error);

/* Between the two, this rank's complaints are held back. Rank 0 reports the first that failed. */
void hold_complaints(void);
int held_outcome(int code);

int open_rank_device(const options *given, vkmoe_device **device);

/* Judges up to `most` of each rank's tokens, and finds the worst error. A wrong result fails. */
int verify_ranks(const options *given, const vkmoe_weights *weights, const vkmoe_batch *batch,
                 uint32_t most, double *worst);

/* The last run's traffic: summed over the ranks, but for the most ranks that a token reached. */
vkmoe_mpi_traffic total_traffic(const vkmoe_mpi_layer *layer);

line rank_traffic_line(const vkmoe_mpi_traffic *traffic);
void put_rank_traffic(json_object *object, const vkmoe_mpi_traffic *traffic);
