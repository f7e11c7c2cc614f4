#include "model/margin.h"

#include <float.h>
#include <math.h>

#define UNIT (FLT_EPSILON / 2.0)   /* the relative error of one f32 operation */
#define SCORE_ROUNDING (64 * UNIT) /* Vulkan allows exp, log and division several units each */
#define FLUSH_LIMIT                                                                                \
    (4.0 * FLT_MIN) /* a device may flush what is smaller, or overflow its inverse */
#define WEIGHT_TOLERANCE 1e-4

/* Rounding errors of mixed signs stay within a few units of the terms' summed magnitudes. Where
 * terms agree in sign, partial sums are large and the errors add up as a random walk. */
static double logit_rounding(double logit, double size, uint32_t terms) {
    return UNIT * (8 * size + sqrt(terms) * fabs(logit));
}

/* Moves every logit by its rounding, up for a `side` of 1 and down for -1. */
static void move_logits(const vkmoe_description *layer, const double *logits, const double *sizes,
                        double side, double *moved) {
    uint32_t top = 0;
    for (uint32_t e = 0; e < layer->experts; e++) {
        moved[e] = logits[e] + side * logit_rounding(logits[e], sizes[e], layer->hidden);
        if (logits[e] > logits[top]) top = e;
    }
    if (layer->scoring != VKMOE_SCORING_SOFTMAX) return;
    /* Softmax sees only differences. Charging the largest logit's rounding to the others keeps the
     * interval of a clear winner narrow, however large the logits are. */
    const double shift = moved[top] - logits[top];
    for (uint32_t e = 0; e < layer->experts; e++) moved[e] += shift;
    moved[top] = logits[top];
}

/* Turns the moved logits in `bound->scores` into scores and ranks. */
static void bound_scores(vkmoe_router *router, double side, double log_sum, vkmoe_bound *bound) {
    const vkmoe_description *layer = &router->weights->description;
    const double least =
        layer->scoring == VKMOE_SCORING_SQRT_SOFTPLUS ? sqrt(FLUSH_LIMIT) : FLUSH_LIMIT;
    for (uint32_t e = 0; e < layer->experts; e++) {
        double score = vkmoe_router_score(layer->scoring, bound->scores[e], log_sum);
        if (layer->scoring == VKMOE_SCORING_SOFTMAX && score > 1) score = 1;
        score *= 1 + side * SCORE_ROUNDING;
        if (score < least) score = side > 0 ? least : 0;
        bound->scores[e] = score;
        /* Adding the bias rounds once, and so does each step of a group's sum. */
        const double rank = vkmoe_router_rank(router, e, score);
        bound->ranks[e] = rank * (1 + side * copysign(UNIT * (1 + router->group_best), rank));
    }
    vkmoe_router_rank_groups(router, bound->ranks, bound->group_ranks);
}

void vkmoe_margin_measure(vkmoe_margin *margin, const double *logits, const double *logit_sizes) {
    const vkmoe_description *layer = &margin->router->weights->description;
    move_logits(layer, logits, logit_sizes, -1, margin->low.scores);
    move_logits(layer, logits, logit_sizes, 1, margin->high.scores);
    const double low_sum = vkmoe_log_sum_exp(margin->low.scores, layer->experts);
    const double high_sum = vkmoe_log_sum_exp(margin->high.scores, layer->experts);
    bound_scores(margin->router, -1, high_sum, &margin->low);
    bound_scores(margin->router, 1, low_sum, &margin->high);
}

typedef struct group_evidence {
    bool used; /* holds a chosen expert, so it was kept */
    /* Its unchosen experts that clearly beat a chosen one, and that may beat all. In kept groups,
     * only the masked ones can. */
    uint16_t passed_over, maskable;
} group_evidence;

/* Whether the kept groups can be those that rank at `cut` or above. */
static bool allows_cut(const vkmoe_margin *margin, const group_evidence *evidence, double cut) {
    const vkmoe_router *router = margin->router;
    struct {
        uint32_t groups, passed_over, maskable;
    } needed = {0}, possible = {0};
    for (uint32_t group = 0; group < router->groups; group++) {
        const group_evidence *own = &evidence[group];
        const bool must = own->used || margin->low.group_ranks[group] > cut;
        const bool may =
            own->passed_over <= router->masked && margin->high.group_ranks[group] >= cut;
        if (must && !may) return false;
        if (must)
            needed.groups++, needed.passed_over += own->passed_over,
                needed.maskable += own->maskable;
        if (may)
            possible.groups++, possible.passed_over += own->passed_over,
                possible.maskable += own->maskable;
    }
    if (possible.groups == router->groups_kept) needed.passed_over = possible.passed_over;
    if (needed.groups == router->groups_kept) possible.maskable = needed.maskable;
    return needed.groups <= router->groups_kept && router->groups_kept <= possible.groups &&
           needed.passed_over <= router->masked && router->masked <= possible.maskable;
}

bool vkmoe_margin_allows_experts(const vkmoe_margin *margin, const int32_t *expert_ids) {
    const vkmoe_router *router = margin->router;
    const vkmoe_description *layer = &router->weights->description;
    bool chosen[VKMOE_MAX_EXPERTS] = {false};
    double weakest = INFINITY, strongest = -INFINITY;
    for (uint32_t k = 0; k < layer->top_k; k++) {
        chosen[expert_ids[k]] = true;
        weakest = fmin(weakest, margin->high.ranks[expert_ids[k]]);
        strongest = fmax(strongest, margin->low.ranks[expert_ids[k]]);
    }
    group_evidence evidence[VKMOE_MAX_GROUPS] = {{0}};
    for (uint32_t e = 0; e < layer->experts; e++) {
        group_evidence *group = &evidence[e / router->group_size];
        group->used |= chosen[e];
        group->passed_over += !chosen[e] && margin->low.ranks[e] > weakest;
        group->maskable += !chosen[e] && margin->high.ranks[e] >= strongest;
    }
    for (uint32_t group = 0; group < router->groups; group++)
        if (allows_cut(margin, evidence, margin->high.group_ranks[group])) return true;
    return false;
}

/* Weight k before scaling, with its own score at one bound and the other chosen ones at the other.
 */
static double weight_bound(const vkmoe_description *layer, const int32_t *expert_ids, uint32_t k,
                           const vkmoe_bound *own, const vkmoe_bound *others) {
    const double score = own->scores[expert_ids[k]];
    if (!layer->normalize) return score;
    double sum = score + VKMOE_NORMALIZE_EPSILON;
    for (uint32_t other = 0; other < layer->top_k; other++)
        if (other != k) sum += others->scores[expert_ids[other]];
    return score / sum;
}

bool vkmoe_margin_allows_weights(const vkmoe_margin *margin, const int32_t *expert_ids,
                                 const float *expert_weights, double *nearest) {
    const vkmoe_description *layer = &margin->router->weights->description;
    const double scale = margin->router->scale;
    bool allowed = true;
    for (uint32_t k = 0; k < layer->top_k; k++) {
        const double low = weight_bound(layer, expert_ids, k, &margin->low, &margin->high);
        const double high = weight_bound(layer, expert_ids, k, &margin->high, &margin->low);
        nearest[k] = scale * fmin(fmax(expert_weights[k] / scale, low), high);
        const double slack = WEIGHT_TOLERANCE * fabs(nearest[k]) + FLUSH_LIMIT;
        if (isnan(low) || !(fabs(expert_weights[k] - nearest[k]) <= slack)) allowed = false;
    }
    return allowed;
}
