/* lavapipe 22.3 gives a thread 65535 iterations for all of its loops together, and then leaves each
 * loop after one pass, without a word. */
#pragma once

#include "gpu/capabilities.h"
#include "gpu/jobs.h"

#define VKMOE_LOOP_LIMIT 65535U

/* Refuses a layer whose kernels could pass the limit, on a device that has it. */
vkmoe_status vkmoe_loops_validate(const vkmoe_capabilities *device, const vkmoe_choice *choice,
                                  vkmoe_error *error);
