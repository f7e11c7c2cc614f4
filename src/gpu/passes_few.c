/* A few tokens, with no bucketing: score, then up, then down with the weighted sum. Selection is
 * part of up for the fewest tokens, and else a pass of its own beside the shared expert's up. */
#include "gpu/passes.h"

static void record_score(const vkmoe_chunk *chunk) {
    const vkmoe_score_push push = {.tokens = chunk->input.values,
                                   .logits = chunk->routing.logits,
                                   .entry = chunk->routing.router,
                                   .rows = chunk->plan->description.experts};
    VKMOE_BIND(chunk, VKMOE_JOB_SCORE_FEW, push);
    vkmoe_record_dispatch(chunk, chunk->tokens, VKMOE_CEIL(push.rows, VKMOE_BAND), 1);
}

static void record_narrow(const vkmoe_chunk *chunk) {
    const vkmoe_narrow_push push = {chunk->input, chunk->scratch.narrow_tokens};
    const uint32_t blocks = push.result.stride / VKMOE_BLOCK;
    VKMOE_BIND(chunk, VKMOE_JOB_NARROW_BLOCKS, push);
    vkmoe_record_dispatch(chunk, vkmoe_workgroups(chunk, VKMOE_JOB_NARROW_BLOCKS, blocks),
                          chunk->tokens, 1);
}

static void record_select(const vkmoe_chunk *chunk) {
    const vkmoe_select_push push = {.routing = chunk->routing};
    VKMOE_BIND(chunk, VKMOE_JOB_SELECT, push);
    vkmoe_record_dispatch(chunk, chunk->tokens, 1, 1);
}

static void record_up(const vkmoe_chunk *chunk, uint32_t bank, bool selecting) {
    const vkmoe_plan *plan = chunk->plan;
    const vkmoe_rows *source = plan->choice.float16 ? &chunk->scratch.narrow_tokens : &chunk->input;
    const vkmoe_rows *result = &chunk->scratch.hidden[bank];
    vkmoe_up_push push = {.source = source->values,
                          .source_scales = source->scales,
                          .result = result->values,
                          .result_scales = result->scales,
                          .table = bank == VKMOE_ROUTED ? chunk->table : chunk->sum.shared_entry,
                          .routing = chunk->routing,
                          .product = vkmoe_product_of(plan, bank, VKMOE_UP)};
    if (!selecting) push.routing.router = 0;
    const uint32_t slots = bank == VKMOE_ROUTED ? plan->description.top_k : 1;
    VKMOE_BIND(chunk, VKMOE_JOB_UP_FEW + bank, push);
    vkmoe_record_dispatch(chunk, chunk->tokens * slots, result->stride / VKMOE_BLOCK, 1);
}

static void record_down(const vkmoe_chunk *chunk) {
    vkmoe_down_push push = {.sum = chunk->sum,
                            .table = chunk->table,
                            .ids = chunk->routing.ids,

                            .product.rows = chunk->plan->description.hidden};
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++) {
        push.sources[bank] = chunk->scratch.hidden[bank].values;
        push.source_scales[bank] = chunk->scratch.hidden[bank].scales;
        push.product.matrix_at[bank] = chunk->plan->experts[bank].down;
        push.product.bias_at[bank] = chunk->plan->experts[bank].down_bias;
    }
    VKMOE_BIND(chunk, VKMOE_JOB_DOWN_FEW, push);
    vkmoe_record_dispatch(chunk, chunk->tokens, VKMOE_CEIL(push.product.rows, VKMOE_BAND), 1);
}

void vkmoe_record_few(const vkmoe_chunk *chunk) {
    const vkmoe_choice *choice = &chunk->plan->choice;
    const bool routes = chunk->routing.router != 0, computes = chunk->sum.values != 0;
    const bool up_selects = routes && computes && chunk->tokens <= choice->selecting_tokens;
    const bool narrows = computes && choice->float16;
    if (routes) record_score(chunk);
    if (narrows) record_narrow(chunk);
    vkmoe_record_shared_gate(chunk);
    if (routes || narrows) vkmoe_record_barrier(chunk, false);

    if (routes && !up_selects) record_select(chunk);
    if (!computes) return;
    if (chunk->with_shared) record_up(chunk, VKMOE_SHARED, false);
    if (routes && !up_selects) vkmoe_record_barrier(chunk, false);
    record_up(chunk, VKMOE_ROUTED, up_selects);
    vkmoe_record_barrier(chunk, false);
    record_down(chunk);
}
