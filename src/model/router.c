#include "model/router.h"

#include <math.h>
#include <string.h>

#include "model/view.h"

void vkmoe_router_init(vkmoe_router *router, const vkmoe_weights *weights, uint32_t masked) {
    const vkmoe_description *layer = &weights->description;
    router->weights = weights;
    router->masked = masked;
    router->groups = layer->groups ? layer->groups : 1;
    router->groups_kept = layer->groups ? layer->groups_kept : 1;
    router->group_best = layer->groups ? layer->group_best : 1;
    router->group_size = layer->experts / router->groups;
    router->scale = layer->scale != 0 ? layer->scale : 1;
    memset(router->selection_bias, 0, sizeof router->selection_bias);
    if (layer->selection_biased)
        vkmoe_matrix_decode_row(&weights->selection_bias, 0, router->selection_bias);
}

double vkmoe_sigmoid(double logit) { return 1 / (1 + exp(-logit)); }

double vkmoe_log_sum_exp(const double *logits, uint32_t count) {
    double largest = -INFINITY, sum = 0;
    for (uint32_t i = 0; i < count; i++) largest = fmax(largest, logits[i]);
    for (uint32_t i = 0; i < count; i++) sum += exp(logits[i] - largest);
    return largest + log(sum);
}

double vkmoe_router_score(vkmoe_scoring scoring, double logit, double log_sum) {
    if (scoring == VKMOE_SCORING_SOFTMAX) return exp(logit - log_sum);
    if (scoring == VKMOE_SCORING_SIGMOID) return vkmoe_sigmoid(logit);
    return sqrt(fmax(logit, 0) + log1p(exp(-fabs(logit))));
}

static double nan_last(double rank) { return isnan(rank) ? -INFINITY : rank; }

double vkmoe_router_rank(const vkmoe_router *router, uint32_t expert, double score) {
    return nan_last(score + router->selection_bias[expert]);
}

/* Takes the best eligible entry, of which there must be one. Ties go to the lower index. */
static uint32_t take_best(const double *ranks, bool *eligible, uint32_t count) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < count; i++)
        if (eligible[i] && (!eligible[best] || ranks[i] > ranks[best])) best = i;
    eligible[best] = false;
    return best;
}

static void fill(bool *flags, uint32_t count, bool value) {
    for (uint32_t i = 0; i < count; i++) flags[i] = value;
}

void vkmoe_router_rank_groups(vkmoe_router *router, const double *ranks, double *group_ranks) {
    const uint32_t size = router->group_size;
    for (uint32_t group = 0; group < router->groups; group++) {
        const double *members = ranks + group * size;
        double sum = 0;
        fill(router->eligible, size, true);
        for (uint32_t i = 0; i < router->group_best; i++)
            sum += members[take_best(members, router->eligible, size)];
        group_ranks[group] = nan_last(sum);
    }
}

static void choose_best(vkmoe_router *router, int32_t *expert_ids) {
    const vkmoe_description *layer = &router->weights->description;
    for (uint32_t expert = 0; expert < layer->experts; expert++)
        router->ranks[expert] = vkmoe_router_rank(router, expert, router->scores[expert]);
    vkmoe_router_rank_groups(router, router->ranks, router->group_ranks);

    bool unkept[VKMOE_MAX_GROUPS] = {false};
    fill(unkept, router->groups, true);
    fill(router->eligible, layer->experts, false);
    for (uint32_t i = 0; i < router->groups_kept; i++) {
        const uint32_t group = take_best(router->group_ranks, unkept, router->groups);
        fill(router->eligible + group * router->group_size, router->group_size, true);
    }
    for (uint32_t i = 0; i < router->masked; i++)
        take_best(router->ranks, router->eligible, layer->experts);
    for (uint32_t k = 0; k < layer->top_k; k++)
        expert_ids[k] = (int32_t)take_best(router->ranks, router->eligible, layer->experts);
}

void vkmoe_router_select(vkmoe_router *router, const double *logits, int32_t token_id,
                         int32_t *expert_ids, double *expert_weights) {
    const vkmoe_description *layer = &router->weights->description;
    const double log_sum = vkmoe_log_sum_exp(logits, layer->experts);
    bool has_nan = false;
    for (uint32_t expert = 0; expert < layer->experts; expert++) {
        router->scores[expert] = vkmoe_router_score(layer->scoring, logits[expert], log_sum);
        has_nan |= isnan(router->scores[expert] + router->selection_bias[expert]);
    }

    if (layer->hash_rows)
        for (uint32_t k = 0; k < layer->top_k; k++)
            expert_ids[k] = vkmoe_hash_expert(router->weights, (size_t)token_id * layer->top_k + k);
    else choose_best(router, expert_ids);

    double sum = VKMOE_NORMALIZE_EPSILON;
    for (uint32_t k = 0; k < layer->top_k; k++) sum += router->scores[expert_ids[k]];
    const double divisor = has_nan ? NAN : layer->normalize ? sum : 1;
    for (uint32_t k = 0; k < layer->top_k; k++)
        expert_weights[k] = router->scores[expert_ids[k]] / divisor * router->scale;
}
