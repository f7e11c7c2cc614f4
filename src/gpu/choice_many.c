#include "gpu/choice_many.h"

#include "gpu/choice_tiles.h"

enum {
    MOST_SPLITS = 8,
    SPLIT_COLUMNS = 256,
    MOST_ARRAY_FLOATS = 1 << 29,
    MOST_PADDING = 128, /* of a row */
    SOLO_THREADS = 64,
    SOLO_TOP_K = 8,
    SOLO_GROUPS = 16,
};

/* The same for any number of tokens, so that a token's logits do not depend on its batch. */
static uint32_t splits_of(const vkmoe_description *d) {
    return vkmoe_doubled(1, d->hidden / SPLIT_COLUMNS, MOST_SPLITS);
}

/* The largest tile, and for batches that would not fill the GPU with it, a small and deep one. Both
 * add in the same order. */
static void choose_score(const vkmoe_choosing *in) {
    const uint32_t side_rows = vkmoe_doubled(8, VKMOE_CEIL(in->layer->experts, 2U), 64);
    const uint32_t tokens = vkmoe_plain_tile_area(in) / VKMOE_MAX(side_rows, 32);
    vkmoe_kernel tile = vkmoe_plain_tile(in, tokens, side_rows);
    vkmoe_constants *c = &tile.constants;
    vkmoe_set_router(in, splits_of(in->layer), c);
    vkmoe_assign(in, VKMOE_JOB_SCORE_MANY, tile);
    if (in->small) return;
    c->TILE_TOKENS = VKMOE_SMALLEST_TILE, c->THREAD_TOKENS = 2, c->STRIP = VKMOE_STRIP_ROWS;
    c->TILE_ROWS = vkmoe_doubled(VKMOE_STRIP_ROWS, side_rows, 32);
    c->STEP_PIECES = c->THREADS / (2 * c->TILE_ROWS);
    vkmoe_assign(in, VKMOE_JOB_SCORE_SOME, tile);
}

static void choose_select(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const bool solo = in->small && d->experts <= 2 * vkmoe_member_experts(in->device) &&
                      d->top_k <= SOLO_TOP_K && d->groups <= SOLO_GROUPS;
    vkmoe_constants *c =
        vkmoe_assign(in, VKMOE_JOB_SELECT_MANY,
                     solo ? vkmoe_kernel_of(VKMOE_SHADER_select, VKMOE_IN_F32, 0, SOLO_THREADS)
                          : in->choice->kernels[VKMOE_JOB_SELECT_FEW]);
    vkmoe_set_routing(in, splits_of(d), c);
    c->SOLO = solo, c->TILE_TOKENS = solo ? SOLO_THREADS : 1;
}

/* Keeps every grid within the device's limit, and every array's indices within 32 bits. */
static uint32_t chunk_tokens(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const vkmoe_choice *choice = in->choice;
    const uint32_t workgroups = in->device->max_workgroups;
    const uint32_t widest =
        VKMOE_MAX(VKMOE_MAX(d->hidden, d->experts), VKMOE_MAX(d->routed.width, d->shared.width));
    uint32_t most = MOST_ARRAY_FLOATS / d->top_k / (widest + MOST_PADDING);
    most = VKMOE_MIN(most, MOST_ARRAY_FLOATS / splits_of(d) / (d->experts + MOST_PADDING));
    most = VKMOE_MIN(most, MOST_ARRAY_FLOATS / VKMOE_MAX(in->wishes->tokens.input_stride,
                                                         in->wishes->tokens.output_stride));
    most = VKMOE_MIN(most, (workgroups - vkmoe_most_tiles(choice, d, 0)) *
                               vkmoe_class_tokens(choice, choice->classes - 1) / d->top_k);
    static const uint32_t BY_TOKEN[] = {VKMOE_JOB_SCORE_MANY, VKMOE_JOB_SELECT_MANY,
                                        VKMOE_JOB_COMBINE};
    for (size_t i = 0; i < sizeof BY_TOKEN / sizeof *BY_TOKEN; i++)
        most = VKMOE_MIN(most, workgroups * choice->kernels[BY_TOKEN[i]].constants.TILE_TOKENS);
    /* Narrowing and the shared expert's gate take a workgroup a token. */
    return choice->step_columns || d->shared_gated ? VKMOE_MIN(most, workgroups) : most;
}

void vkmoe_choose_many(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t threads = vkmoe_doubled(VKMOE_SMALL_THREADS, 256, in->device->max_threads);
    choose_score(in);
    choose_select(in);
    vkmoe_assign(in, VKMOE_JOB_CLEAR, vkmoe_kernel_of(VKMOE_SHADER_clear, VKMOE_IN_F32, 0, threads))
        ->EXPERTS = d->experts;
    vkmoe_constants *c = vkmoe_assign(
        in, VKMOE_JOB_BUCKET, vkmoe_kernel_of(VKMOE_SHADER_bucket, VKMOE_IN_F32, 0, threads));
    c->EXPERTS = d->experts, c->TOP_K = d->top_k, c->WHOLE_TILES = in->device->lean;
    c->TILE_TOKENS = vkmoe_class_tokens(in->choice, 0);
    c = vkmoe_assign(in, VKMOE_JOB_COMBINE,
                     vkmoe_kernel_of(VKMOE_SHADER_combine, VKMOE_IN_F32, 0, threads));
    c->TILE_TOKENS = threads / vkmoe_doubled(1, VKMOE_CEIL(d->hidden, 4U), threads);
    vkmoe_set_writes_output(in, c);
    c->RUN_COLUMNS = in->choice->run_columns;
    in->choice->chunk_tokens = chunk_tokens(in);
}
