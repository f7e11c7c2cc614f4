/* Which routings f32 rounding can explain. Every score becomes an interval, and a routing is
 * accepted if some scores within those intervals lead to it. */
#pragma once

#include "model/router.h"

typedef struct vkmoe_bound {
    double scores[VKMOE_MAX_EXPERTS], ranks[VKMOE_MAX_EXPERTS], group_ranks[VKMOE_MAX_GROUPS];
} vkmoe_bound;

typedef struct vkmoe_margin {
    vkmoe_router *router;
    vkmoe_bound low, high;
} vkmoe_margin;

/* Finds one token's intervals, from its logits and the summed magnitudes of their terms. */
void vkmoe_margin_measure(vkmoe_margin *margin, const double *logits, const double *logit_sizes);

/* Whether these distinct, valid experts can be the best ones. */
bool vkmoe_margin_allows_experts(const vkmoe_margin *margin, const int32_t *expert_ids);

/* Whether these can be the weights of those experts. Writes the nearest weights that can. */
bool vkmoe_margin_allows_weights(const vkmoe_margin *margin, const int32_t *expert_ids,
                                 const float *expert_weights, double *nearest);
