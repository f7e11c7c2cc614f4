/* The mat-vec kernels, and up to how many tokens they serve. */
#include "gpu/choosing.h"

static uint32_t pieces_of(uint32_t columns) { return VKMOE_CEIL(columns, VKMOE_PIECE); }

static vkmoe_constants *assign_matvec(const vkmoe_choosing *in, uint32_t job, vkmoe_shader shader,
                                      uint32_t wanted_threads, uint32_t most_threads) {
    const bool float16 = in->choice->float16 && shader != VKMOE_SHADER_matvec_score;
    const uint32_t threads =
        vkmoe_doubled(64, wanted_threads, VKMOE_MIN(most_threads, in->device->max_threads));
    return vkmoe_assign(in, job,
                        vkmoe_kernel_of(shader, float16, in->device->subgroup_size, threads));
}

/* A thread loads up to 32 words of weights at once, in rounds of equal length. */
static void set_ahead(vkmoe_constants *c, uint32_t row_pieces, uint32_t rows, uint32_t matrices) {
    const uint32_t bits =
        VKMOE_MAX(vkmoe_bits_of(c->FORMAT_0).code, vkmoe_bits_of(c->FORMAT_1).code);
    const uint32_t pieces = VKMOE_CEIL(row_pieces * rows, c->THREADS);
    const uint32_t most = VKMOE_MAX(32 / (matrices * VKMOE_MAX(bits, 4)), 1);
    const uint32_t rounds = VKMOE_MAX(VKMOE_CEIL(pieces, most), 1);
    c->AHEAD = VKMOE_CEIL(pieces, rounds);
}

static void choose_score(const vkmoe_choosing *in, uint32_t job, vkmoe_format format) {
    vkmoe_constants *c = assign_matvec(in, job, VKMOE_SHADER_matvec_score,
                                       pieces_of(in->layer->hidden) * VKMOE_BAND, 512);
    c->ROUTER = job == VKMOE_JOB_SCORE_FEW, c->FORMAT_0 = format, c->COLUMNS_0 = in->layer->hidden;
    vkmoe_set_reads_tokens(in, c);
}

/* On an H100, up was fastest on 128 to 256 threads. */
static void choose_up(const vkmoe_choosing *in, uint32_t bank) {
    const uint32_t pieces = pieces_of(in->layer->hidden);
    vkmoe_constants *c = assign_matvec(in, VKMOE_JOB_UP_FEW + bank, VKMOE_SHADER_matvec_up,
                                       pieces * VKMOE_BLOCK / 4, 256);
    if (bank == VKMOE_ROUTED) vkmoe_set_routing(in, c);
    else c->EXPERTS = 0;
    vkmoe_set_product(in, bank, VKMOE_UP, c);
    vkmoe_set_reads_tokens(in, c);
    c->COLUMNS_0 = in->layer->hidden;
    set_ahead(c, pieces, VKMOE_BLOCK, 2);
}

/* And down on 512 to 1024. */
static void choose_down(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t pieces = d->top_k * pieces_of(d->routed.width);
    vkmoe_constants *c = assign_matvec(in, VKMOE_JOB_DOWN_FEW, VKMOE_SHADER_matvec_down,
                                       pieces * VKMOE_BAND / 4, 512);
    vkmoe_set_writes_output(in, c);
    c->EXPERTS = d->experts;
    c->FORMAT_0 = d->routed.down_format, c->COLUMNS_0 = d->routed.width;
    c->FORMAT_1 = vkmoe_bank(d, in->banks - 1)->down_format, c->COLUMNS_1 = d->shared.width;
    set_ahead(c, pieces, VKMOE_BAND, 1);
}

void vkmoe_choose_few(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t subgroup_size = in->device->subgroup_size;
    /* The mat-vec decodes an expert once for each token, and a tile does so once for all. Without
     * matrix units, a tile's empty places cost enough to make two tokens an expert the crossing. */
    const uint32_t crossing = in->choice->tiling == VKMOE_TILES_F32 ? 2 * d->experts / d->top_k : 0;
    in->choice->few_tokens = VKMOE_MIN(VKMOE_MAX(crossing, 8), 64);
    in->choice->selecting_tokens = subgroup_size ? 2 : 0;

    choose_score(in, VKMOE_JOB_SCORE_FEW, d->router_format);
    if (d->shared_gated) choose_score(in, VKMOE_JOB_SHARED_GATE, VKMOE_FORMAT_F32);
    vkmoe_set_routing(in, vkmoe_assign(in, VKMOE_JOB_SELECT_FEW,
                                       vkmoe_kernel_of(VKMOE_SHADER_select, false, subgroup_size,
                                                       subgroup_size ? subgroup_size : 32)));
    if (in->choice->float16)
        vkmoe_set_reads_tokens(
            in, vkmoe_assign(in, VKMOE_JOB_NARROW_BLOCKS,
                             vkmoe_kernel_of(VKMOE_SHADER_narrow_blocks, true, 0, 64)));
    for (uint32_t bank = 0; bank < in->banks; bank++) choose_up(in, bank);
    choose_down(in);
}
