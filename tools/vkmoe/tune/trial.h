/* Checking and timing one set of knobs at one token count. */
#pragma once

#include "bench/chain.h"

/* A result that differs from the CPU reference is a failure of the device. */
vkmoe_status trial_check(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                         vkmoe_error *error);

/* One layer's median time, in about a tenth of a second. */
vkmoe_status trial_time(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                        double *seconds, vkmoe_error *error);
