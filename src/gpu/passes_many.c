/* Many tokens: score, select, bucket, the grouped up and down products, and combine. Unless a
 * product is in f32, the rows that it reads are narrowed first, or by the tile that writes them. */
#include "gpu/passes.h"

/* Workgroups that fill a large GPU by themselves, and beside the routed experts. */
enum { FILLING = 128, FILLING_BESIDE = 64 };

static uint32_t token_workgroups(const vkmoe_chunk *chunk, uint32_t job) {
    return VKMOE_CEIL(chunk->extent.most, vkmoe_constants_of(chunk, job)->TILE_TOKENS);
}

static uint32_t row_blocks(const vkmoe_chunk *chunk, uint32_t job) {
    return vkmoe_row_blocks(&chunk->plan->choice.kernels[job]);
}

/* All tokens in order, with a job's tile, or where that leaves the GPU idle, with a smaller one
 * from the jobs before it. */
static void record_dense(const vkmoe_chunk *chunk, uint32_t smallest_job, uint32_t job,
                         uint32_t filling, const vkmoe_tile_push *push) {
    const uint32_t splits = vkmoe_constants_of(chunk, job)->SPLITS;
    while (job > smallest_job && chunk->plan->pipelines[job - 1] &&
           row_blocks(chunk, job) * token_workgroups(chunk, job) * splits < filling)
        job--;
    VKMOE_BIND(chunk, job, *push);
    vkmoe_recording_dispatch(chunk->recording, row_blocks(chunk, job), token_workgroups(chunk, job),
                             splits);
}

static void record_score(const vkmoe_chunk *chunk) {
    const vkmoe_tile_push push = {.extent = chunk->extent,
                                  .source = vkmoe_values_of(chunk->input),
                                  .result.values = chunk->routing.logits,
                                  .entry = chunk->routing.router};
    record_dense(chunk, VKMOE_JOB_SCORE_SOME, VKMOE_JOB_SCORE_MANY, FILLING, &push);
}

static void record_clear(const vkmoe_chunk *chunk) {
    const vkmoe_clear_push push = {chunk->scratch.counts};
    VKMOE_BIND(chunk, VKMOE_JOB_CLEAR, push);
    vkmoe_recording_dispatch(chunk->recording,
                             VKMOE_CEIL(chunk->plan->description.experts,
                                        vkmoe_constants_of(chunk, VKMOE_JOB_CLEAR)->THREADS),
                             1, 1);
}

static void record_select(const vkmoe_chunk *chunk, bool counting) {
    const vkmoe_select_push push = {chunk->extent, chunk->routing,
                                    counting ? chunk->scratch.counts : 0, chunk->scratch.pair_rows,
                                    chunk->scores};
    VKMOE_BIND(chunk, VKMOE_JOB_SELECT_MANY, push);
    vkmoe_recording_dispatch(chunk->recording, token_workgroups(chunk, VKMOE_JOB_SELECT_MANY), 1,
                             1);
}

/* A bucket is no larger than the chunk unless routes repeat, and then it takes more tiles. */
static uint32_t largest_class(const vkmoe_chunk *chunk) {
    return vkmoe_choose_class(&chunk->plan->choice, chunk->extent.most);
}

static void record_bucket(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    vkmoe_bucket_push push = {.extent = chunk->extent,
                              .counts = s->counts,
                              .ids = chunk->routing.ids,
                              .ranks = s->pair_rows,
                              .row_tokens = s->row_tokens,
                              .table = chunk->table,
                              .tiles = s->tiles,
                              .dispatches = s->dispatches,
                              .classes = largest_class(chunk) + 1,
                              .tiles_per_class = s->tiles_per_class};
    for (uint32_t i = 0; i < push.classes * VKMOE_PRODUCTS; i++)
        push.row_blocks[i] =
            row_blocks(chunk, vkmoe_tile_job(VKMOE_ROUTED, i % VKMOE_PRODUCTS, i / VKMOE_PRODUCTS));
    VKMOE_BIND(chunk, VKMOE_JOB_BUCKET, push);
    const uint32_t pairs = chunk->extent.most * chunk->plan->description.top_k;
    vkmoe_recording_dispatch(
        chunk->recording, VKMOE_CEIL(pairs, vkmoe_constants_of(chunk, VKMOE_JOB_BUCKET)->THREADS),
        1, 1);
}

static vkmoe_tile_push tile_push(const vkmoe_chunk *chunk, uint32_t bank, uint32_t product) {
    const vkmoe_scratch *s = &chunk->scratch;
    const vkmoe_choice *choice = &chunk->plan->choice;
    const bool routed = bank == VKMOE_ROUTED, up = product == VKMOE_UP;
    const vkmoe_rows tokens = choice->step_columns ? s->narrow_tokens : chunk->input;
    const vkmoe_rows read = choice->step_columns ? s->narrow_hidden[bank] : s->hidden[bank];
    const vkmoe_rows written = choice->run_columns ? s->narrow_hidden[bank] : s->hidden[bank];
    return (vkmoe_tile_push){
        .extent = chunk->extent,
        .source = vkmoe_values_of(up ? tokens : read),
        .result =
            vkmoe_values_of(up && choice->tiling != VKMOE_TILES_FUSED ? written : s->results[bank]),
        .entry = chunk->sum.shared_entry,
        .tiles = s->tiles,
        .row_tokens = routed ? s->row_tokens : 0,
        .listed = routed,
        .hidden_rows = chunk->extent.most * (routed ? chunk->plan->description.top_k : 1)};
}

/* These dispatches run side by side. The longest-lived workgroups go first. */
static void record_product(const vkmoe_chunk *chunk, uint32_t product) {
    const uint32_t largest = largest_class(chunk);
    vkmoe_recording_indirect_barrier(chunk->recording);
    if (chunk->with_shared) {
        const vkmoe_tile_push push = tile_push(chunk, VKMOE_SHARED, product);
        record_dense(chunk, vkmoe_tile_job(VKMOE_SHARED, product, VKMOE_MIN(largest, 1)),
                     vkmoe_tile_job(VKMOE_SHARED, product, largest), FILLING_BESIDE, &push);
    }
    vkmoe_tile_push push = tile_push(chunk, VKMOE_ROUTED, product);
    for (uint32_t size_class = largest + 1; size_class-- > 0;) {
        push.tiles = chunk->scratch.tiles +
                     4 * sizeof(uint32_t) * size_class * chunk->scratch.tiles_per_class;
        VKMOE_BIND(chunk, vkmoe_tile_job(VKMOE_ROUTED, product, size_class), push);
        chunk->plan->context->vk.CmdDispatchIndirect(
            chunk->recording->commands, chunk->dispatch_buffer,
            chunk->dispatch_offset +
                (size_class * VKMOE_PRODUCTS + product) * VKMOE_DISPATCH_BYTES);
    }
}

static void record_combine(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    const vkmoe_combine_push push = {
        chunk->extent,
        chunk->sum,
        {vkmoe_values_of(s->results[0]), vkmoe_values_of(s->results[1])},
        s->pair_rows};
    const vkmoe_constants *c = vkmoe_constants_of(chunk, VKMOE_JOB_COMBINE);
    VKMOE_BIND(chunk, VKMOE_JOB_COMBINE, push);
    vkmoe_recording_dispatch(chunk->recording, VKMOE_CEIL(c->ROWS, 4 * c->THREADS / c->TILE_TOKENS),
                             token_workgroups(chunk, VKMOE_JOB_COMBINE), 1);
}

static void record_narrow_hidden(const vkmoe_chunk *chunk) {
    const vkmoe_scratch *s = &chunk->scratch;
    vkmoe_recording_require_barrier(chunk->recording);
    vkmoe_record_narrow(chunk, VKMOE_JOB_NARROW_HIDDEN, s->hidden[VKMOE_ROUTED],
                        s->narrow_hidden[VKMOE_ROUTED], chunk->plan->description.top_k);
    if (chunk->with_shared)
        vkmoe_record_narrow(chunk, VKMOE_JOB_NARROW_HIDDEN, s->hidden[VKMOE_SHARED],
                            s->narrow_hidden[VKMOE_SHARED], 1);
}

void vkmoe_record_many(const vkmoe_chunk *chunk, vkmoe_pass pass) {
    const vkmoe_choice *choice = &chunk->plan->choice;
    const bool computes = chunk->sum.values != 0, narrows = computes && choice->step_columns;
    switch (pass) {
    case VKMOE_PASS_SCORE:
        if (chunk->routing.router) record_score(chunk);
        if (computes) record_clear(chunk);
        if (narrows)
            vkmoe_record_narrow(chunk, VKMOE_JOB_NARROW_TOKENS, chunk->input,
                                chunk->scratch.narrow_tokens, 1);
        vkmoe_record_shared_gate(chunk);
        break;
    case VKMOE_PASS_SELECT: record_select(chunk, computes); break;
    case VKMOE_PASS_BUCKET: record_bucket(chunk); break;
    case VKMOE_PASS_UP:
        record_product(chunk, VKMOE_UP);
        if (narrows && !choice->run_columns) record_narrow_hidden(chunk);
        break;
    case VKMOE_PASS_DOWN:
        if (choice->tiling != VKMOE_TILES_FUSED) record_product(chunk, VKMOE_DOWN);
        break;
    default: record_combine(chunk);
    }
}
