#include "gpu/scratch.h"

static uint64_t take(vkmoe_scratch *scratch, uint64_t count, uint64_t item_bytes) {
    const uint64_t at = scratch->end;
    scratch->end += VKMOE_ROUND_UP(count * item_bytes, 256U);
    return at;
}

static vkmoe_rows take_floats(vkmoe_scratch *scratch, uint64_t rows, uint32_t columns,
                              uint32_t unit) {
    const uint32_t stride = VKMOE_ROUND_UP(columns, unit);
    return (vkmoe_rows){take(scratch, rows * stride, sizeof(float)), 0, columns, stride};
}

/* Rows of f16 or of bytes, with an f32 for each `run` values, or with 0 for each row. */
static vkmoe_rows take_narrowed(vkmoe_scratch *scratch, vkmoe_arithmetic arithmetic, uint64_t rows,
                                uint32_t columns, uint32_t unit, uint32_t run) {
    vkmoe_rows taken = {.columns = columns, .stride = VKMOE_ROUND_UP(columns, unit)};
    taken.values = take(scratch, rows * taken.stride, arithmetic == VKMOE_IN_INT8 ? 1 : 2);
    taken.scales = take(scratch, run ? rows * taken.stride / run : rows, sizeof(float));
    return taken;
}

enum { IN_BLOCKS = VKMOE_BLOCK / 2 }; /* the run of blocks, which have a scale and a sum each */

static uint64_t take_logits(const vkmoe_plan *plan, uint32_t job, uint64_t tokens,
                            vkmoe_scratch *s) {
    const vkmoe_constants *c = &plan->choice.kernels[job].constants;
    return take_floats(s, tokens * c->SPLITS, c->ROWS, 4).values;
}

static uint64_t bank_rows(const vkmoe_description *d, uint32_t bank, uint32_t tokens) {
    return bank == VKMOE_ROUTED ? (uint64_t)tokens * d->top_k : d->shared.width ? tokens : 0;
}

static void take_for_few(const vkmoe_plan *plan, uint32_t tokens, vkmoe_scratch *s) {
    const vkmoe_description *d = &plan->description;
    const vkmoe_arithmetic arithmetic = plan->choice.few_arithmetic;
    const bool narrows = arithmetic != VKMOE_IN_F32;
    s->logits = take_logits(plan, VKMOE_JOB_SCORE_FEW, tokens, s);
    if (narrows)
        s->narrow_tokens = take_narrowed(s, arithmetic, tokens, d->hidden, VKMOE_PIECE, IN_BLOCKS);
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++) {
        const uint64_t rows = bank_rows(d, bank, tokens);
        const uint32_t width = vkmoe_bank(d, bank)->width;
        s->hidden[bank] = narrows
                              ? take_narrowed(s, arithmetic, rows, width, VKMOE_PIECE, IN_BLOCKS)
                              : take_floats(s, rows, width, VKMOE_PIECE);
    }
}

static void take_operands(const vkmoe_plan *plan, uint32_t tokens, vkmoe_scratch *s) {
    const vkmoe_description *d = &plan->description;
    const vkmoe_choice *choice = &plan->choice;
    const vkmoe_kernel *narrow = &choice->kernels[VKMOE_JOB_NARROW_TOKENS];
    const bool in_blocks = narrow->shader == VKMOE_SHADER_narrow_blocks;
    s->narrow_tokens = take_narrowed(s, narrow->arithmetic, tokens, d->hidden, choice->step_columns,
                                     in_blocks ? IN_BLOCKS : 0);
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++)
        s->narrow_hidden[bank] = take_narrowed(s, narrow->arithmetic, bank_rows(d, bank, tokens),
                                               vkmoe_bank(d, bank)->width, choice->step_columns,
                                               in_blocks ? IN_BLOCKS : choice->run_columns);
}

static void take_for_many(const vkmoe_plan *plan, uint32_t tokens, vkmoe_scratch *s) {
    const vkmoe_description *d = &plan->description;
    const vkmoe_choice *choice = &plan->choice;
    const uint32_t pairs = tokens * d->top_k, run = choice->run_columns;
    s->counts = take(s, d->experts, sizeof(uint32_t));
    s->pair_rows = take(s, pairs, sizeof(uint32_t));
    s->row_tokens = take(s, pairs, sizeof(uint32_t));
    s->tiles_per_class = vkmoe_most_tiles(choice, d, tokens);
    s->tiles = take(s, VKMOE_TILE_CLASSES * s->tiles_per_class, 4 * sizeof(uint32_t));
    s->dispatches = take(s, VKMOE_TILE_CLASSES * VKMOE_PRODUCTS, VKMOE_DISPATCH_BYTES);
    if (choice->step_columns) take_operands(plan, tokens, s);

    /* The logits make way for the f32 hidden values, and those, once narrowed, for the results. */
    const uint64_t begin = s->end;
    s->logits = take_logits(plan, VKMOE_JOB_SCORE_MANY, tokens, s);
    uint64_t end = s->end;
    s->end = begin;
    for (uint32_t bank = 0; bank < VKMOE_BANKS && !run && choice->tiling != VKMOE_TILES_FUSED;
         bank++)
        s->hidden[bank] = take_floats(s, bank_rows(d, bank, tokens), vkmoe_bank(d, bank)->width, 4);
    end = VKMOE_MAX(end, s->end);
    if (choice->step_columns) s->end = begin;
    for (uint32_t bank = 0; bank < VKMOE_BANKS; bank++) {
        const uint64_t rows = bank_rows(d, bank, tokens);
        s->results[bank] = run ? take_narrowed(s, VKMOE_IN_F16, rows, d->hidden, run, run)
                               : take_floats(s, rows, d->hidden, 4);
    }
    s->end = VKMOE_MAX(s->end, end);
}

vkmoe_scratch vkmoe_scratch_of(const vkmoe_plan *plan, uint32_t tokens, uint64_t address) {
    const vkmoe_description *d = &plan->description;
    vkmoe_scratch s = {.end = address};
    s.ids = take(&s, bank_rows(d, VKMOE_ROUTED, tokens), sizeof(int32_t));
    s.weights = take(&s, bank_rows(d, VKMOE_ROUTED, tokens), sizeof(float));
    if (d->shared_gated) s.shared_logits = take_floats(&s, tokens, 1, 4).values;
    (tokens <= plan->choice.few_tokens ? take_for_few : take_for_many)(plan, tokens, &s);
    return s;
}

VkDeviceSize vkmoe_plan_get_scratch_bytes(const vkmoe_plan *plan, uint32_t tokens) {
    const uint32_t chunk = VKMOE_MIN(VKMOE_MAX(tokens, 1), plan->choice.chunk_tokens);
    const uint64_t for_few =
        vkmoe_scratch_of(plan, VKMOE_MIN(chunk, plan->choice.few_tokens), 0).end;
    const uint64_t for_all = vkmoe_scratch_of(plan, chunk, 0).end;
    return VKMOE_MAX(for_few, for_all);
}

uint32_t vkmoe_plan_get_chunks(const vkmoe_plan *plan, uint32_t tokens,
                               VkDeviceSize scratch_bytes) {
    if (!tokens) return 0;
    const uint32_t most = VKMOE_MIN(tokens, plan->choice.chunk_tokens);
    uint32_t fits = vkmoe_plan_get_scratch_bytes(plan, most) <= scratch_bytes ? most : 1;
    for (uint32_t step = 1U << 30; fits < most && step; step /= 2)
        if (fits + step < most && vkmoe_plan_get_scratch_bytes(plan, fits + step) <= scratch_bytes)
            fits += step;
    return (tokens - 1) / VKMOE_MAX(fits, 1) + 1;
}
