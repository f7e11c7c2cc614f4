/* The least that a layer must read and compute, and the time that takes at a device's ceilings. */
#pragma once

#include "chain.h"

/* The weights that one token is multiplied by, the router's included. */
double floor_token_weights(const vkmoe_description *layer);

/* Routes the batch through each timed layer, which overwrites its routing. */
vkmoe_status floor_count_work(const chain *layers, const vkmoe_batch *tokens, layer_work *work,
                              vkmoe_error *error);

/* NaN where the work or the ceilings are. */
double floor_seconds(const layer_work *work, const vkmoe_ceilings *ceilings);
