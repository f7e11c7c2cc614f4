/* The reference's router: from one token's logits to its experts and their weights. */
#pragma once

#include <vkmoe/model.h>

/* Keeps a normalised weight finite where every chosen score is 0. */
#define VKMOE_NORMALIZE_EPSILON 1e-20

/* A layer's routing rule, with "none" spelt as one group and no bias, and room to apply it. */
typedef struct vkmoe_router {
    const vkmoe_weights *weights;
    uint32_t groups, groups_kept, group_size, group_best;
    uint32_t masked; /* see vkmoe_switches */
    double scale;
    float selection_bias[VKMOE_MAX_EXPERTS];
    double scores[VKMOE_MAX_EXPERTS], ranks[VKMOE_MAX_EXPERTS], group_ranks[VKMOE_MAX_GROUPS];
    bool eligible[VKMOE_MAX_EXPERTS];
} vkmoe_router;

void vkmoe_router_init(vkmoe_router *router, const vkmoe_weights *weights, uint32_t masked);

double vkmoe_sigmoid(double logit);

/* log(sum of e^logit) */
double vkmoe_log_sum_exp(const double *logits, uint32_t count);

/* `log_sum` is vkmoe_log_sum_exp of all the token's logits. Only softmax uses it. */
double vkmoe_router_score(vkmoe_scoring scoring, double logit, double log_sum);

/* What an expert is ranked by: its score plus its bias, or the lowest value for NaN. */
double vkmoe_router_rank(const vkmoe_router *router, uint32_t expert, double score);

/* Ranks every group by the ranks of its experts. */
void vkmoe_router_rank_groups(vkmoe_router *router, const double *ranks, double *group_ranks);

/* Writes top_k ids and weights. Only hash routing uses `token_id`. */
void vkmoe_router_select(vkmoe_router *router, const double *logits, int32_t token_id,
                         int32_t *expert_ids, double *expert_weights);
