/* Runs a layer that takes more than one forward: on several members, or with streamed experts. */
#pragma once

#include "runtime/executor.h"

typedef struct vkmoe_spread vkmoe_spread;

/* Whether a batch of this size must be spread. */
bool vkmoe_layer_spreads(const vkmoe_layer *layer, uint32_t tokens);

/* Runs all of the tokens of `batch`, on a layer as `next` has varied it. */
vkmoe_status vkmoe_spread_run(const vkmoe_layer *layer, const vkmoe_extension *next,
                              const vkmoe_slice *batch, vkmoe_error *error);

/* Accepts NULL. */
void vkmoe_spread_destroy(vkmoe_spread *p);
