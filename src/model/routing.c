#include "model/routing.h"

#include <math.h>
#include <string.h>

#include "model/view.h"

void vkmoe_routing_init(vkmoe_routing *routing, const vkmoe_weights *weights) {
    const vkmoe_description *layer = &weights->description;
    routing->weights = weights;
    routing->masked = 0;
    routing->groups = layer->groups ? layer->groups : 1;
    routing->groups_kept = layer->groups ? layer->groups_kept : 1;
    routing->group_best = layer->groups ? layer->group_best : 1;
    routing->group_size = layer->experts / routing->groups;
    routing->scale = layer->scale != 0 ? layer->scale : 1;
    memset(routing->selection_bias, 0, sizeof routing->selection_bias);
    if (layer->selection_biased)
        vkmoe_matrix_decode_row(&weights->selection_bias, 0, routing->selection_bias);
}

double vkmoe_sigmoid(double logit) { return 1 / (1 + exp(-logit)); }

double vkmoe_log_sum_exp(const double *logits, uint32_t count) {
    double largest = -INFINITY, sum = 0;
    for (uint32_t i = 0; i < count; i++) largest = fmax(largest, logits[i]);
    for (uint32_t i = 0; i < count; i++) sum += exp(logits[i] - largest);
    return largest + log(sum);
}

double vkmoe_routing_score(vkmoe_scoring scoring, double logit, double log_sum) {
    if (scoring == VKMOE_SCORING_SOFTMAX) return exp(logit - log_sum);
    if (scoring == VKMOE_SCORING_SIGMOID) return vkmoe_sigmoid(logit);
    return sqrt(fmax(logit, 0) + log1p(exp(-fabs(logit))));
}

static double nan_last(double rank) { return isnan(rank) ? -INFINITY : rank; }

double vkmoe_routing_rank(const vkmoe_routing *routing, uint32_t expert, double score) {
    return nan_last(score + routing->selection_bias[expert]);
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

void vkmoe_routing_rank_groups(vkmoe_routing *routing, const double *ranks, double *group_ranks) {
    const uint32_t size = routing->group_size;
    for (uint32_t group = 0; group < routing->groups; group++) {
        const double *members = ranks + group * size;
        double sum = 0;
        fill(routing->eligible, size, true);
        for (uint32_t i = 0; i < routing->group_best; i++)
            sum += members[take_best(members, routing->eligible, size)];
        group_ranks[group] = nan_last(sum);
    }
}

static void choose_best(vkmoe_routing *routing, int32_t *expert_ids) {
    const vkmoe_description *layer = &routing->weights->description;
    for (uint32_t expert = 0; expert < layer->experts; expert++)
        routing->ranks[expert] = vkmoe_routing_rank(routing, expert, routing->scores[expert]);
    vkmoe_routing_rank_groups(routing, routing->ranks, routing->group_ranks);

    bool unkept[VKMOE_MAX_GROUPS] = {false};
    fill(unkept, routing->groups, true);
    fill(routing->eligible, layer->experts, false);
    for (uint32_t i = 0; i < routing->groups_kept; i++) {
        const uint32_t group = take_best(routing->group_ranks, unkept, routing->groups);
        fill(routing->eligible + group * routing->group_size, routing->group_size, true);
    }
    for (uint32_t i = 0; i < routing->masked; i++)
        take_best(routing->ranks, routing->eligible, layer->experts);
    for (uint32_t k = 0; k < layer->top_k; k++)
        expert_ids[k] = (int32_t)take_best(routing->ranks, routing->eligible, layer->experts);
}

void vkmoe_routing_select(vkmoe_routing *routing, const double *logits, int32_t token_id,
                          int32_t *expert_ids, double *expert_weights) {
    const vkmoe_description *layer = &routing->weights->description;
    const double log_sum = vkmoe_log_sum_exp(logits, layer->experts);
    bool has_nan = false;
    for (uint32_t expert = 0; expert < layer->experts; expert++) {
        routing->scores[expert] = vkmoe_routing_score(layer->scoring, logits[expert], log_sum);
        has_nan |= isnan(routing->scores[expert] + routing->selection_bias[expert]);
    }

    if (layer->hash_rows)
        for (uint32_t k = 0; k < layer->top_k; k++)
            expert_ids[k] =
                vkmoe_hash_expert(routing->weights, (size_t)token_id * layer->top_k + k);
    else choose_best(routing, expert_ids);

    double sum = VKMOE_NORMALIZE_EPSILON;
    for (uint32_t k = 0; k < layer->top_k; k++) sum += routing->scores[expert_ids[k]];
    const double divisor = has_nan ? NAN : layer->normalize ? sum : 1;
    for (uint32_t k = 0; k < layer->top_k; k++)
        expert_weights[k] = routing->scores[expert_ids[k]] / divisor * routing->scale;
}
