/* Finding a layer's best knobs, one at a time. */
#pragma once

#include "bench/chain.h"

typedef struct knob_result {
    uint32_t usual, best; /* both 0 where the knob has no part */
    double speedup;       /* at the token counts where it counts */
    bool noisy;           /* it was not judged: `best` is what it had before, and `speedup` is 1 */
} knob_result;

typedef struct search_result {
    vkmoe_tuning tuning; /* the knobs that beat their defaults */
    knob_result knobs[VKMOE_KNOB_COUNT];
    uint32_t tried, rejected; /* candidates; those that were wrong, or that the driver refused */
} search_result;

/* On a loaded chain, whose device has its earlier tuning. Fails where the default kernels do. */
vkmoe_status search_knobs(const chain *layers, search_result *found, vkmoe_error *error);
