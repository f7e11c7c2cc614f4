/* Runs a layer on host arrays. */
#pragma once

#include "runtime/slice.h"

/* Runs all of the tokens of `batch`, on a layer as `next` has varied it, wherever its experts are.
 */
vkmoe_status vkmoe_batch_run(const vkmoe_layer *layer, const vkmoe_extension *next,
                             const vkmoe_slice *batch, vkmoe_error *error);
