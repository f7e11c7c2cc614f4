/* Asking the matrix units for known products, and judging their answers. */
#pragma once

#include "gpu/capabilities.h"
#include "interface.h"

/* One for each kind of unit that the context's device offers. A kind whose probe the driver cannot
 * build is not used. */
void vkmoe_probes_create(vkmoe_context *context);
void vkmoe_probes_destroy(vkmoe_context *context);

/* The register kernel's view of the lanes in an answer, with row_lanes 0 where they do not suit. */
vkmoe_lane_map vkmoe_lane_map_fit(const vkmoe_matrix_units *units,
                                  const vkmoe_probe_answer *answer);
