/* Checks a forward's ranges, and cuts it into chunks that fit the scratch and the device's limits.
 */
#include "gpu/passes.h"
#include "model/validate.h"

/* 0 for each range that this forward does not use. */
typedef struct addresses {
    uint64_t router, table, scratch, input, token_ids, output, expert_ids, expert_weights;
} addresses;

static vkmoe_status find_addresses(const vkmoe_plan *plan, const vkmoe_forward *forward,
                                   addresses *at, vkmoe_error *error) {
    const vkmoe_description *d = &plan->description;
    const bool routes = !(forward->flags & VKMOE_FORWARD_GIVEN_ROUTING);
    const bool computes = !(forward->flags & VKMOE_FORWARD_ROUTE_ONLY);
    const uint64_t column_bytes = 4ULL * forward->tokens;
#define FIND(used, name, bytes)                                                                    \
    if (used)                                                                                      \
    VKMOE_TRY(vkmoe_range_address(plan->context, #name, forward->name, bytes, &at->name, error))
    FIND(routes, router, plan->sizes.router_bytes);
    FIND(computes, table, plan->sizes.table_bytes);
    FIND(true, scratch, vkmoe_plan_get_scratch_bytes(plan, 1));
    FIND(true, input, column_bytes * d->hidden);
    FIND(routes && d->hash_rows, token_ids, column_bytes);
    FIND(computes, output, column_bytes * d->hidden);
    FIND(!routes || !computes || forward->expert_ids.buffer, expert_ids, column_bytes * d->top_k);
    FIND(!routes || !computes || forward->expert_weights.buffer, expert_weights,
         column_bytes * d->top_k);
    const uint64_t apart = VKMOE_MAX(at->input, at->output) - VKMOE_MIN(at->input, at->output);
    if (computes && apart && apart < column_bytes * d->hidden)
        return VKMOE_FAIL(error, VKMOE_ERROR_ARGUMENT,
                          "output overlaps input without being the same range");
    return VKMOE_OK;
}

/* Chunks of nearly equal size, so that the last is not a slow remnant. */
static uint32_t chunk_size(const vkmoe_plan *plan, const vkmoe_forward *forward) {
    uint32_t size = VKMOE_MIN(forward->tokens, plan->choice.chunk_tokens);
    while (vkmoe_plan_get_scratch_bytes(plan, size) > forward->scratch.bytes)
        size -= VKMOE_CEIL(size, 8U);
    const uint32_t chunks = (forward->tokens - 1) / size + 1;
    return (forward->tokens - 1) / chunks + 1;
}

static vkmoe_chunk chunk_at(const vkmoe_plan *plan, const vkmoe_forward *forward,
                            const addresses *at, uint64_t first, uint32_t tokens) {
    const vkmoe_description *d = &plan->description;
    const uint64_t values = 4 * first * d->hidden, slots = 4 * first * d->top_k;
    vkmoe_chunk chunk = {.plan = plan,
                         .tokens = tokens,
                         .input = {at->input + values, 0, d->hidden, d->hidden},
                         .table = at->table,
                         .scratch = vkmoe_scratch_of(plan, tokens, at->scratch),
                         .dispatch_buffer = forward->scratch.buffer};
    chunk.dispatch_offset = forward->scratch.offset + (chunk.scratch.dispatches - at->scratch);
    chunk.routing = (vkmoe_routing){
        .ids = at->expert_ids ? at->expert_ids + slots : chunk.scratch.ids,
        .weights = at->expert_weights ? at->expert_weights + slots : chunk.scratch.weights,
        .router = at->router,
        .logits = chunk.scratch.logits,
        .token_ids = at->token_ids + 4 * first,
        .splits =
            tokens <= plan->choice.few_tokens ? 1 : vkmoe_choose_splits(&plan->choice, d, tokens),
        .scale = d->scale != 0 ? d->scale : 1};
    if (!at->output) return chunk;
    chunk.sum.values = at->output + values;
    chunk.sum.weights = chunk.routing.weights;
    if (forward->flags & VKMOE_FORWARD_RESIDUAL) chunk.sum.residual = chunk.input.values;
    chunk.with_shared = d->shared.width && !(forward->flags & VKMOE_FORWARD_NO_SHARED);
    const uint32_t entry =
        chunk.with_shared ? VKMOE_SHARED_ENTRY(d->experts) : VKMOE_EMPTY_ENTRY(d->experts);
    chunk.sum.shared_entry = at->table + entry * sizeof(uint64_t);
    chunk.sum.shared_logits = chunk.scratch.shared_logits;
    return chunk;
}

vkmoe_status vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                  const vkmoe_forward *forward, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_flags_validate(forward->flags, error));
    if (!forward->tokens) return VKMOE_OK;
    addresses at = {0};
    VKMOE_TRY(find_addresses(plan, forward, &at, error));
    const uint32_t size = chunk_size(plan, forward);
    for (uint64_t first = 0; first < forward->tokens; first += size) {
        vkmoe_chunk chunk =
            chunk_at(plan, forward, &at, first, (uint32_t)VKMOE_MIN(size, forward->tokens - first));
        chunk.commands = commands;
        if (first) vkmoe_record_barrier(&chunk, false);
        (chunk.tokens <= plan->choice.few_tokens ? vkmoe_record_few : vkmoe_record_many)(&chunk);
    }
    return VKMOE_OK;
}
