/* What the reference, the core and the runtime all check and work out about balance. */
#pragma once

#include <vkmoe/balance.h>

#include "model/extensions.h"
#include "util/error.h"

/* That the pairs of so many tokens can be counted in 32 bits. */
vkmoe_status vkmoe_pairs_validate(const vkmoe_description *description, uint64_t tokens,
                                  vkmoe_error *error);

vkmoe_status vkmoe_sequences_validate(vkmoe_sequences sequences, uint32_t tokens,
                                      vkmoe_error *error);

/* All of a routing but its scores. */
vkmoe_status vkmoe_scored_routing_validate(const vkmoe_description *description,
                                           const vkmoe_scored_routing *routing, vkmoe_error *error);

/* That every value is finite. */
vkmoe_status vkmoe_bias_validate(uint32_t experts, const float *bias, vkmoe_error *error);

typedef struct vkmoe_limit {
    uint32_t holders, holder_experts;
    uint32_t pairs; /* that a holder may keep */
} vkmoe_limit;

/* What a capacity comes to for a batch. */
vkmoe_status vkmoe_limit_of(const vkmoe_description *description, uint32_t devices,
                            vkmoe_capacity capacity, uint32_t tokens, vkmoe_limit *limit,
                            vkmoe_error *error);
