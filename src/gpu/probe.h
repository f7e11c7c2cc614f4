/* Judging what the probe shader found. */
#ifndef VKMOE_GPU_PROBE_H
#define VKMOE_GPU_PROBE_H

#include "gpu/capabilities.h"
#include "interface.h"

/* The register kernel's view of the lanes in an answer, with row_lanes 0 where they do not suit. */
vkmoe_lane_map vkmoe_lane_map_fit(const vkmoe_matrix_units *units,
                                  const vkmoe_probe_answer *answer);

#endif
