/* Records the statistics: chunks of tokens are marked and tallied, and then summed up. */
#include "lab/gpu/balance_plan.h"

/* 0 for each range that the call does not use. */
typedef struct addresses {
    uint64_t expert_ids, scores, sequence_ends, token_count, scratch, state, balance, pair_scores;
} addresses;

static vkmoe_status find_addresses(const vkmoe_balance_plan *plan, const vkmoe_statistics *call,
                                   addresses *at, vkmoe_error *error) {
    const vkmoe_description *d = &plan->description;
    const vkmoe_balance_sizes least = vkmoe_balance_plan_get_sizes(plan, 1);
    const uint64_t rows = (uint64_t)call->first_token + call->tokens;
    VKMOE_TRY(vkmoe_pairs_validate(d, rows, error));
    VKMOE_TRY(vkmoe_pairs_validate(d, (uint64_t)call->earlier_tokens + call->tokens, error));
    VKMOE_FIND(call, true, scratch, least.scratch_bytes);
    VKMOE_FIND(call, true, state, least.state_bytes);
    VKMOE_FIND(call, true, balance, sizeof(vkmoe_balance));
    if (!call->tokens) return VKMOE_OK;
    VKMOE_FIND(call, true, expert_ids, 4 * rows * d->top_k);
    VKMOE_FIND(call, call->scores.buffer || call->pair_scores.buffer, scores,
               4 * rows * d->experts);
    VKMOE_FIND(call, call->pair_scores.buffer, pair_scores, 4 * rows * d->top_k);
    VKMOE_FIND(call, call->sequences, sequence_ends, 4ULL * call->sequences);
    VKMOE_FIND(call, call->token_count.buffer, token_count, 4);
    return VKMOE_OK;
}

static void record_chunk(const vkmoe_balance_plan *plan, VkCommandBuffer commands,
                         const vkmoe_statistics *call, const addresses *at, uint32_t done,
                         uint32_t tokens) {
    const uint32_t experts = plan->description.experts, first = call->first_token + done;
    const uint64_t slots = 4ULL * first * plan->description.top_k;
    const vkmoe_statistics_push push = {
        .extent = {at->token_count ? at->token_count : at->scratch,
                   at->token_count ? first : VKMOE_NONE, tokens},
        .ids = at->expert_ids + slots,
        .scores = at->scores ? at->scores + 4ULL * first * experts : 0,
        .pair_scores = at->pair_scores ? at->pair_scores + slots : 0,
        .sequence_ends = at->sequence_ends ? at->sequence_ends : at->scratch,
        .marks = at->scratch + 4ULL * tokens,
        .score_sums = at->scratch,
        .tallies = at->state,
        .sequences = call->sequences,
        .earlier_tokens = call->earlier_tokens + done};
    if (tokens) {
        VKMOE_BALANCE_DISPATCH(plan, commands, MARK, push, tokens);
        vkmoe_record_barrier(plan->context, commands, false);
    }
    VKMOE_BALANCE_DISPATCH(plan, commands, TALLY, push, VKMOE_CEIL(experts, VKMOE_TALLY_EXPERTS));
    vkmoe_record_barrier(plan->context, commands, false);
}

vkmoe_status vkmoe_statistics_record(const vkmoe_balance_plan *plan, VkCommandBuffer commands,
                                     const vkmoe_statistics *statistics, vkmoe_error *error) {
    VKMOE_REQUIRE(statistics, error);
    VKMOE_TRY(vkmoe_extensions_validate("the statistics", statistics->next, error));
    addresses at = {0};
    VKMOE_TRY(find_addresses(plan, statistics, &at, error));
    const uint64_t fit = statistics->scratch.bytes / vkmoe_statistics_token_bytes(plan);
    const uint32_t most = (uint32_t)VKMOE_MIN(fit, VKMOE_STATISTICS_CHUNK_TOKENS);
    uint32_t done = 0;
    do { /* a chunk of no tokens still starts the state */
        const uint32_t tokens = VKMOE_MIN(most, statistics->tokens - done);
        record_chunk(plan, commands, statistics, &at, done, tokens);
        done += tokens;
    } while (done < statistics->tokens);

    const vkmoe_balance_params *p = &plan->params;
    const vkmoe_summary_push push = {at.state,
                                     at.balance,
                                     {p->expert_coefficient, p->device_coefficient,
                                      p->communication_coefficient, p->sequence_coefficient}};
    VKMOE_BALANCE_DISPATCH(plan, commands, SUMMARY, push, 1);
    return VKMOE_OK;
}
