/* A few tokens, with no bucketing: score, then up, then down with the weighted sum. Selection is
 * part of up for the fewest tokens, and else a pass of its own beside the shared expert's up. */
#include "gpu/passes.h"

static void record_score(const vkmoe_chunk *chunk) {
    const vkmoe_constants *c = vkmoe_constants_of(chunk, VKMOE_JOB_SCORE_FEW);
    const vkmoe_score_push push = {chunk->extent, chunk->input.values, chunk->routing.logits,
                                   chunk->routing.router, chunk->norm};
    VKMOE_BIND(chunk, VKMOE_JOB_SCORE_FEW, push);
    vkmoe_recording_dispatch(chunk->recording, chunk->extent.most, VKMOE_CEIL(c->ROWS, VKMOE_BAND),
                             c->SPLITS);
}

static void record_select(const vkmoe_chunk *chunk) {
    const vkmoe_select_push push = {
        .extent = chunk->extent, .routing = chunk->routing, .scores = chunk->scores};
    VKMOE_BIND(chunk, VKMOE_JOB_SELECT_FEW, push);
    vkmoe_recording_dispatch(chunk->recording, chunk->extent.most, 1, 1);
}

static void record_up(const vkmoe_chunk *chunk, uint32_t bank, bool selecting) {
    const vkmoe_plan *plan = chunk->plan;
    const vkmoe_rows *narrowed = &chunk->scratch.narrow_tokens;
    const vkmoe_rows *result = &chunk->scratch.hidden[bank];
    vkmoe_up_push push = {.extent = chunk->extent,
                          .source =
                              narrowed->values ? vkmoe_values_of(*narrowed) : chunk->expert_input,
                          .result = vkmoe_values_of(*result),
                          .table = bank == VKMOE_ROUTED ? chunk->table : chunk->sum.shared_entry,
                          .routing = chunk->routing};
    if (!selecting) push.routing.router = 0;
    const uint32_t slots = bank == VKMOE_ROUTED ? plan->description.top_k : 1;
    VKMOE_BIND(chunk, VKMOE_JOB_UP_FEW + bank, push);
    vkmoe_recording_dispatch(chunk->recording, chunk->extent.most * slots,
                             result->stride / VKMOE_BLOCK, 1);
}

static void record_down(const vkmoe_chunk *chunk) {
    const vkmoe_rows *hidden = chunk->scratch.hidden;
    const vkmoe_down_push push = {chunk->extent,
                                  chunk->sum,
                                  {vkmoe_values_of(hidden[0]), vkmoe_values_of(hidden[1])},
                                  chunk->table,
                                  chunk->routing.ids};
    VKMOE_BIND(chunk, VKMOE_JOB_DOWN_FEW, push);
    vkmoe_recording_dispatch(chunk->recording, chunk->extent.most,
                             VKMOE_CEIL(chunk->plan->description.hidden, 2 * VKMOE_BAND), 1);
}

void vkmoe_record_few(const vkmoe_chunk *chunk, vkmoe_pass pass) {
    const vkmoe_choice *choice = &chunk->plan->choice;
    const bool routes = chunk->routing.router != 0, computes = chunk->sum.values != 0;
    const bool may_overlap = routes && computes && !chunk->passes_apart;
    const bool up_selects =
        may_overlap && !chunk->scores && chunk->extent.most <= choice->selecting_tokens;
    const vkmoe_pass shared_pass = may_overlap && !up_selects ? VKMOE_PASS_SELECT : VKMOE_PASS_UP;
    if (pass == VKMOE_PASS_SCORE) {
        if (routes) record_score(chunk);
        if (computes && chunk->scratch.narrow_tokens.values)
            vkmoe_record_narrow(chunk, VKMOE_JOB_NARROW_BLOCKS, chunk->input,
                                chunk->scratch.narrow_tokens, 1);
        vkmoe_record_shared_gate(chunk);
    }
    if (pass == VKMOE_PASS_SELECT && routes && !up_selects) record_select(chunk);
    if (pass == shared_pass && chunk->with_shared) record_up(chunk, VKMOE_SHARED, false);
    if (pass == VKMOE_PASS_UP) record_up(chunk, VKMOE_ROUTED, up_selects);
    if (pass == VKMOE_PASS_DOWN) record_down(chunk);
}
