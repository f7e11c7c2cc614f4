/* Running layers through ggml's scheduler, which reorders a graph as it does for llama.cpp. */
#pragma once

#include "backend.h"

/* Runs one layer, and fills in the batch's routing and, unless it asks for that alone, its output.
 * `logits` is [tokens, experts], or NULL. */
vkmoe_status forward_layer(engine_layer *layer, const vkmoe_batch *batch, float *logits,
                           vkmoe_error *error);
