/* The reference's capacity limit. */
#include "lab/reference/rules.h"

#include <math.h>
#include <stdlib.h>

typedef struct claim {
    float score;
    uint32_t pair;
} claim;

static int strongest_first(const void *left, const void *right) {
    const claim *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score)) return isnan(a->score) ? 1 : -1;
    if (a->score > b->score) return -1;
    if (a->score < b->score) return 1;
    return (a->pair > b->pair) - (a->pair < b->pair);
}

static void grant(const claim *claims, size_t count, const vkmoe_limit *limit,
                  const vkmoe_scored_routing *routing, vkmoe_drops *drops) {
    uint32_t kept[VKMOE_MAX_EXPERTS] = {0};
    for (const claim *c = claims; c < claims + count; c++) {
        const uint32_t holder = (uint32_t)routing->expert_ids[c->pair] / limit->holder_experts;
        if (kept[holder] < limit->pairs) {
            kept[holder]++;
            continue;
        }
        routing->expert_ids[c->pair] = -1;
        if (routing->expert_weights) routing->expert_weights[c->pair] = 0;
        drops->dropped_pairs++, drops->dropped_by_holder[holder]++;
    }
}

vkmoe_status vkmoe_reference_drop(const vkmoe_description *description,
                                  const vkmoe_balance_params *params,
                                  const vkmoe_scored_routing *routing, vkmoe_capacity capacity,
                                  vkmoe_drops *drops, vkmoe_error *error) {
    vkmoe_balance_params resolved;
    vkmoe_limit limit;
    VKMOE_TRY(vkmoe_balance_params_resolve(params, description, &resolved, error));
    VKMOE_TRY(vkmoe_scored_routing_validate(description, routing, error));
    if (routing->tokens) VKMOE_REQUIRE(routing->scores, error);
    VKMOE_REQUIRE(drops, error);
    VKMOE_TRY(
        vkmoe_limit_of(description, resolved.devices, capacity, routing->tokens, &limit, error));
    const size_t experts = description->experts, top_k = description->top_k;
    claim *claims = calloc(routing->tokens * top_k + 1, sizeof *claims);
    if (!claims) return VKMOE_FAIL_MEMORY(error);
    size_t count = 0;
    for (size_t token = 0, pair = 0; token < routing->tokens; token++)
        for (; pair < (token + 1) * top_k; pair++) {
            const uint32_t expert = (uint32_t)routing->expert_ids[pair];
            if (expert < experts)
                claims[count++] =
                    (claim){routing->scores[token * experts + expert], (uint32_t)pair};
        }
    qsort(claims, count, sizeof *claims, strongest_first);
    *drops = (vkmoe_drops){.holders = limit.holders, .capacity = limit.pairs};
    grant(claims, count, &limit, routing, drops);
    free(claims);
    return VKMOE_OK;
}
