/* Records dropping: a radix selection of each holder's best pair to drop. Its time is linear in the
 * pairs, and it counts in integers alone. */
#include "lab/gpu/balance_plan.h"

enum { DIGIT_BITS = 8, MOST_SCORES = 1 << 28 /* that a dispatch indexes */ };

typedef struct addresses {
    uint64_t scores, pair_scores, scratch, expert_ids, expert_weights, drops;
} addresses;

typedef struct recording {
    const vkmoe_balance_plan *plan;
    VkCommandBuffer commands;
    uint32_t tokens;
    vkmoe_limit limit;
    addresses at;
    vkmoe_drop_push push;
} recording;

static vkmoe_status find_addresses(const vkmoe_balance_plan *plan, const vkmoe_dropping *call,
                                   addresses *at, vkmoe_error *error) {
    const uint64_t column_bytes = 4ULL * call->tokens,
                   pair_bytes = column_bytes * plan->description.top_k;
    VKMOE_FIND(call, true, scratch, vkmoe_balance_plan_get_sizes(plan, 0).drop_scratch_bytes);
    VKMOE_FIND(call, true, drops, sizeof(vkmoe_drops));
    if (!call->tokens) return VKMOE_OK;
    if (!call->scores.buffer == !call->pair_scores.buffer)
        return VKMOE_REFUSE(error, "dropping takes either scores or pair_scores");
    VKMOE_FIND(call, call->scores.buffer, scores, column_bytes * plan->description.experts);
    VKMOE_FIND(call, call->pair_scores.buffer, pair_scores, pair_bytes);
    VKMOE_FIND(call, true, expert_ids, pair_bytes);
    VKMOE_FIND(call, call->expert_weights.buffer, expert_weights, pair_bytes);
    return VKMOE_OK;
}

static void record_claims(const recording *r) {
    const uint32_t top_k = r->plan->description.top_k, experts = r->plan->description.experts;
    const uint32_t most =
        VKMOE_MIN(VKMOE_BALANCE_WORKGROUPS * VKMOE_BALANCE_THREADS / top_k, MOST_SCORES / experts);
    vkmoe_drop_push push = r->push;
    if (r->tokens) vkmoe_record_barrier(r->plan->context, r->commands, false);
    for (uint64_t first = 0; first < r->tokens; first += most) {
        const uint64_t slots = 4 * first * top_k;
        push.ids = r->at.expert_ids + slots;
        push.weights = r->at.expert_weights ? r->at.expert_weights + slots : 0;
        push.scores = r->at.scores ? r->at.scores + 4 * first * experts : r->at.pair_scores + slots;
        push.pairs_left = (uint32_t)(r->tokens - first) * top_k;
        push.pairs = VKMOE_MIN(push.pairs_left, most * top_k);
        VKMOE_BALANCE_DISPATCH(r->plan, r->commands, CLAIMS, push,
                               VKMOE_CEIL(push.pairs, VKMOE_BALANCE_THREADS));
    }
}

/* One for each digit that a word of the keys can have, the highest first. */
static void record_rounds(recording *r, uint32_t word, uint32_t largest) {
    r->push.word = word;
    for (r->push.shift = 32; r->push.shift;) {
        r->push.shift -= DIGIT_BITS;
        if (!(largest >> r->push.shift)) continue;
        record_claims(r);
        vkmoe_record_barrier(r->plan->context, r->commands, false);
        VKMOE_BALANCE_DISPATCH(r->plan, r->commands, HOLDERS, r->push, r->limit.holders);
        r->push.stage = VKMOE_DROP_LATER_ROUND;
    }
}

vkmoe_status vkmoe_dropping_record(const vkmoe_balance_plan *plan, VkCommandBuffer commands,
                                   const vkmoe_dropping *dropping, vkmoe_error *error) {
    VKMOE_REQUIRE(dropping, error);
    VKMOE_TRY(vkmoe_extensions_validate("the dropping", dropping->next, error));
    recording r = {.plan = plan, .commands = commands, .tokens = dropping->tokens};
    VKMOE_TRY(vkmoe_limit_of(&plan->description, plan->params.devices, dropping->capacity, r.tokens,
                             &r.limit, error));
    VKMOE_TRY(find_addresses(plan, dropping, &r.at, error));
    r.push = (vkmoe_drop_push){.searches = r.at.scratch,
                               .counts = r.at.scratch + r.limit.holders * VKMOE_SEARCH_BYTES,
                               .drops = r.at.drops,
                               .stage = VKMOE_DROP_START,
                               .scores_by_pair = r.at.pair_scores != 0,
                               .holder_experts = r.limit.holder_experts,
                               .capacity = r.limit.pairs};
    VKMOE_BALANCE_DISPATCH(plan, commands, HOLDERS, r.push, r.limit.holders);
    r.push.stage = VKMOE_DROP_FIRST_ROUND;
    record_rounds(&r, 0, UINT32_MAX);
    record_rounds(&r, 1, r.tokens * plan->description.top_k);
    r.push.stage = VKMOE_DROP_END;
    record_claims(&r);
    return VKMOE_OK;
}
