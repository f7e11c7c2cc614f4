/* Many tokens: score, select, bucket, the grouped up and down products, and combine. For matrix
 * units, the rows that each product reads are narrowed to f16 first. */
#include "gpu/passes.h"

static void record_score(const vkmoe_chunk *chunk) {
    const vkmoe_kernel *kernel = &chunk->plan->choice.kernels[VKMOE_JOB_SCORE_MANY];
    const uint32_t experts = chunk->plan->description.experts;
    const vkmoe_tile_push push = {.source = chunk->input,
                                  .result = chunk->routing.logits,
                                  .table = chunk->routing.router,
                                  .product = {.rows = experts, .bias_at = {VKMOE_NONE}},
                                  .tokens = chunk->tokens,
                                  .result_stride = VKMOE_ROUND_UP(experts, 4U)};
    VKMOE_BIND(chunk, VKMOE_JOB_SCORE_MANY, push);
    vkmoe_record_dispatch(chunk, vkmoe_row_blocks(kernel, experts),
                          VKMOE_CEIL(chunk->tokens, kernel->constants.TILE_TOKENS),
                          chunk->routing.splits);
}

static void record_clear(const vkmoe_chunk *chunk) {
    const vkmoe_clear_push push = {chunk->scratch.counts};
    VKMOE_BIND(chunk, VKMOE_JOB_CLEAR, push);
    vkmoe_record_dispatch(
        chunk, vkmoe_workgroups(chunk, VKMOE_JOB_CLEAR, chunk->plan->description.experts), 1, 1);
}

static void record_narrow(const vkmoe_chunk *chunk, vkmoe_rows source, vkmoe_rows result,
                          uint32_t rows_a_token) {
    const vkmoe_narrow_push push = {source, result};
    VKMOE_BIND(chunk, VKMOE_JOB_NARROW_ROWS, push);
    vkmoe_record_dispatch(chunk, rows_a_token, chunk->tokens, 1);
}

static void record_select(const vkmoe_chunk *chunk, bool counting) {
    const vkmoe_select_push push = {chunk->routing, counting ? chunk->scratch.counts : 0,
                                    chunk->table, chunk->scratch.pair_rows};
    VKMOE_BIND(chunk, VKMOE_JOB_SELECT, push);
    vkmoe_record_dispatch(chunk, chunk->tokens, 1, 1);
}

/* A bucket is no larger than the chunk unless routes repeat, and then it takes more tiles. */
static uint32_t largest_class(const vkmoe_chunk *chunk) {
    return vkmoe_choose_class(&chunk->plan->choice, chunk->tokens);
}

static uint32_t row_blocks(const vkmoe_plan *plan, uint32_t bank, uint32_t product,
                           uint32_t size_class) {
    return vkmoe_row_blocks(&plan->choice.kernels[vkmoe_tile_job(bank, product, size_class)],
                            vkmoe_product_of(plan, bank, product).rows);
}

static void record_bucket(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    vkmoe_bucket_push push = {.counts = s->counts,
                              .ids = chunk->routing.ids,
                              .ranks = s->pair_rows,
                              .row_tokens = s->row_tokens,
                              .tiles = s->tiles,
                              .dispatches = s->dispatches,
                              .pairs = chunk->tokens * chunk->plan->description.top_k,
                              .classes = largest_class(chunk) + 1,
                              .tiles_per_class = s->tiles_per_class};
    for (uint32_t i = 0; i < push.classes * VKMOE_PRODUCTS; i++)
        push.row_blocks[i] =
            row_blocks(chunk->plan, VKMOE_ROUTED, i % VKMOE_PRODUCTS, i / VKMOE_PRODUCTS);
    VKMOE_BIND(chunk, VKMOE_JOB_BUCKET, push);
    vkmoe_record_dispatch(chunk, vkmoe_workgroups(chunk, VKMOE_JOB_BUCKET, push.pairs), 1, 1);
}

static vkmoe_tile_push tile_push(const vkmoe_chunk *chunk, uint32_t bank, uint32_t product) {
    const vkmoe_scratch *s = &chunk->scratch;
    const bool narrowed = chunk->plan->choice.matrix;
    vkmoe_tile_push push = {.table = bank == VKMOE_ROUTED ? chunk->table : chunk->sum.shared_entry,
                            .product = vkmoe_product_of(chunk->plan, bank, product),
                            .tiles = s->tiles,
                            .tokens = bank == VKMOE_ROUTED ? 0 : chunk->tokens};
    push.result_stride = VKMOE_ROUND_UP(push.product.rows, 4U);
    if (product == VKMOE_UP) {
        push.source = narrowed ? s->narrow_tokens : chunk->input;
        push.result = s->hidden[bank].values;
        push.row_tokens = bank == VKMOE_ROUTED ? s->row_tokens : 0;
    } else {
        push.source = narrowed ? s->narrow_hidden[bank] : s->hidden[bank];
        push.result = s->results[bank];
    }
    return push;
}

/* These dispatches run side by side. The longest-lived workgroups go first. */
static void record_product(const vkmoe_chunk *chunk, uint32_t product) {
    const uint32_t largest = largest_class(chunk);
    if (chunk->with_shared) {
        const vkmoe_tile_push push = tile_push(chunk, VKMOE_SHARED, product);
        VKMOE_BIND(chunk, vkmoe_tile_job(VKMOE_SHARED, product, largest), push);
        vkmoe_record_dispatch(chunk, row_blocks(chunk->plan, VKMOE_SHARED, product, largest),
                              VKMOE_CEIL(chunk->tokens, VKMOE_SMALLEST_TILE << largest), 1);
    }
    vkmoe_tile_push push = tile_push(chunk, VKMOE_ROUTED, product);
    for (uint32_t size_class = largest + 1; size_class-- > 0;) {
        push.tiles = chunk->scratch.tiles +
                     4 * sizeof(uint32_t) * size_class * chunk->scratch.tiles_per_class;
        VKMOE_BIND(chunk, vkmoe_tile_job(VKMOE_ROUTED, product, size_class), push);
        chunk->plan->context->vk.CmdDispatchIndirect(chunk->commands, chunk->dispatch_buffer,
                                                     chunk->dispatch_offset +
                                                         (size_class * VKMOE_PRODUCTS + product) *
                                                             VKMOE_DISPATCH_BYTES);
    }
}

static void record_combine(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    const vkmoe_combine_push push = {chunk->sum, s->pair_rows, s->results[VKMOE_ROUTED],
                                     s->results[VKMOE_SHARED], chunk->plan->description.hidden};
    VKMOE_BIND(chunk, VKMOE_JOB_COMBINE, push);
    vkmoe_record_dispatch(chunk,
                          vkmoe_workgroups(chunk, VKMOE_JOB_COMBINE, VKMOE_CEIL(push.hidden, 4U)),
                          chunk->tokens, 1);
}

void vkmoe_record_many(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    const bool computes = chunk->sum.values != 0, narrows = computes && chunk->plan->choice.matrix;
    if (chunk->routing.router) record_score(chunk);
    if (computes) record_clear(chunk);
    if (narrows) record_narrow(chunk, chunk->input, s->narrow_tokens, 1);
    vkmoe_record_shared_gate(chunk);
    vkmoe_record_barrier(chunk, false);

    record_select(chunk, computes);
    if (!computes) return;
    vkmoe_record_barrier(chunk, false);
    record_bucket(chunk);
    vkmoe_record_barrier(chunk, true);

    record_product(chunk, VKMOE_UP);
    vkmoe_record_barrier(chunk, false);
    if (narrows) {
        record_narrow(chunk, s->hidden[VKMOE_ROUTED], s->narrow_hidden[VKMOE_ROUTED],
                      chunk->plan->description.top_k);
        if (chunk->with_shared)
            record_narrow(chunk, s->hidden[VKMOE_SHARED], s->narrow_hidden[VKMOE_SHARED], 1);
        vkmoe_record_barrier(chunk, false);
    }
    record_product(chunk, VKMOE_DOWN);
    vkmoe_record_barrier(chunk, false);
    record_combine(chunk);
}
