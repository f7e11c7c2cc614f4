/* Examples that are small enough to work out by hand, for the reference and for the GPU. */
#pragma once

#include "support/suite.h"
#include <vkmoe/balance.h>

typedef struct balance_calls {
    vkmoe_status (*balance)(const vkmoe_description *, const vkmoe_balance_params *,
                            const vkmoe_scored_routing *, vkmoe_balance *, vkmoe_error *);
    vkmoe_status (*drop)(const vkmoe_description *, const vkmoe_balance_params *,
                         const vkmoe_scored_routing *, vkmoe_capacity, vkmoe_drops *,
                         vkmoe_error *);
} balance_calls;

void add_examples(TCase *tests, balance_calls calls);

static inline vkmoe_description layer_of(uint32_t experts, uint32_t top_k) {
    return (vkmoe_description){.hidden = 8, .experts = experts, .top_k = top_k, .routed.width = 8};
}
