#include "gpu/choice_few.h"

#include "gpu/choice_tiles.h"

static uint32_t pieces_of(uint32_t columns) { return VKMOE_CEIL(columns, VKMOE_PIECE); }

static uint32_t threads_for(const vkmoe_choosing *in, uint32_t wanted, uint32_t most) {
    return vkmoe_doubled(64, wanted, VKMOE_MIN(most, in->device->max_threads));
}

static uint32_t threads_by_knob(const vkmoe_choosing *in, vkmoe_knob knob, uint32_t usual) {
    return in->choice->knobs[knob] = threads_for(in, vkmoe_knob_or(in, knob, usual), UINT32_MAX);
}

static vkmoe_constants *assign_product(const vkmoe_choosing *in, uint32_t job, vkmoe_shader shader,
                                       uint32_t threads) {
    vkmoe_constants *c = vkmoe_assign(
        in, job,
        vkmoe_kernel_of(shader, in->choice->few_arithmetic, in->device->subgroup_size, threads));
    c->TOP_BIT = in->top_bit;
    return c;
}

/* A thread loads as many of its pieces at once as its registers hold, in rounds of equal length. */
static void set_ahead(const vkmoe_choosing *in, vkmoe_constants *c, uint32_t pieces) {
    const uint32_t bits =
        VKMOE_MAX(vkmoe_bits_of(c->FORMAT_0).code, vkmoe_bits_of(c->FORMAT_1).code);
    const uint32_t words = in->device->lean ? 8 : 32;
    const uint32_t most = VKMOE_MAX(words / (2 * VKMOE_MAX(bits, 4)), 1);
    c->AHEAD = VKMOE_CEIL(pieces, VKMOE_CEIL(pieces, most));
}

static void choose_score(const vkmoe_choosing *in, uint32_t job, uint32_t splits) {
    const uint32_t pieces = VKMOE_CEIL(pieces_of(in->layer->hidden), splits);
    vkmoe_constants *c = vkmoe_assign(in, job,
                                      vkmoe_kernel_of(VKMOE_SHADER_matvec_score, VKMOE_IN_F32,
                                                      in->device->subgroup_size,
                                                      threads_for(in, pieces * VKMOE_BAND, 512)));
    vkmoe_set_router(in, splits, c);
    c->NORMED = in->choice->few_norms;
    if (job == VKMOE_JOB_SCORE_FEW) return;
    c->ROUTER = 0, c->ROWS = 1, c->FORMAT_0 = c->FORMAT_1 = VKMOE_FORMAT_F32;
    c->MATRIX_AT_0 = vkmoe_expert_layout_of(in->layer, VKMOE_SHARED).shared_gate;
}

/* On an H100, up was fastest on 128 to 256 threads. */
static void choose_up(const vkmoe_choosing *in, uint32_t bank, uint32_t splits) {
    const uint32_t pieces = pieces_of(in->layer->hidden);
    const uint32_t threads =
        threads_by_knob(in, VKMOE_KNOB_UP_THREADS, threads_for(in, pieces * VKMOE_BLOCK / 4, 128));
    vkmoe_constants *c =
        assign_product(in, VKMOE_JOB_UP_FEW + bank, VKMOE_SHADER_matvec_up, threads);
    if (bank == VKMOE_ROUTED) vkmoe_set_routing(in, in->choice->selecting_tokens ? splits : 0, c);
    else c->EXPERTS = 0;
    vkmoe_set_product(in, bank, VKMOE_UP, c);
    vkmoe_set_reads_tokens(in, c);
    set_ahead(in, c, VKMOE_CEIL(pieces, threads / VKMOE_BLOCK));
}

/* Down takes as many of its threads as whole spans fill. */
static void choose_down(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t pieces = pieces_of(d->routed.width);
    const uint32_t shared_spans = VKMOE_CEIL(pieces_of(d->shared.width), pieces);
    const uint32_t spans = d->top_k + shared_spans;
    const uint32_t most = threads_by_knob(in, VKMOE_KNOB_DOWN_THREADS,
                                          threads_for(in, spans * pieces * VKMOE_BAND / 2, 256));
    const uint32_t span = vkmoe_doubled(1, pieces, most / VKMOE_BAND / spans);
    const uint32_t unit = VKMOE_MAX(in->device->subgroup_size, 32);
    vkmoe_constants *c =
        assign_product(in, VKMOE_JOB_DOWN_FEW, VKMOE_SHADER_matvec_down,
                       VKMOE_MIN(VKMOE_ROUND_UP(spans * span * VKMOE_BAND, unit), most));
    vkmoe_set_product(in, VKMOE_ROUTED, VKMOE_DOWN, c);
    vkmoe_set_writes_output(in, c);
    c->EXPERTS = d->experts, c->SLOT_SPAN = span, c->SHARED_SPANS = shared_spans;
    if (shared_spans) {
        const vkmoe_expert_layout shared = vkmoe_expert_layout_of(d, VKMOE_SHARED);
        c->FORMAT_1 = d->shared.down_format;
        c->MATRIX_AT_1 = shared.down, c->BIAS_AT_1 = shared.down_bias;
    }
    set_ahead(in, c, VKMOE_CEIL(pieces, span));
}

/* Codes that are not evenly spaced are cheaper to turn into f16 than into bytes. Where f16 pairs
 * are no faster than f32, integers are cheaper to turn into that. */
static vkmoe_arithmetic arithmetic_of(const vkmoe_choosing *in) {
    const uint32_t uneven = VKMOE_CODE_E2M1 | VKMOE_CODE_NONLINEAR;
    const uint32_t floats = uneven | VKMOE_CODE_PLAIN | VKMOE_CODE_E4M3;
    const bool packed = in->float16 && (in->device->packs_float16 || in->traits & floats);
    if (in->int8 && !(packed && in->traits & uneven)) return VKMOE_IN_INT8;
    return packed ? VKMOE_IN_F16 : VKMOE_IN_F32;
}

vkmoe_arithmetic vkmoe_device_arithmetic(const vkmoe_capabilities *device) {
    return arithmetic_of(
        &(vkmoe_choosing){.device = device, .float16 = device->float16, .int8 = device->int8});
}

/* Where the rows alone fill the GPU, fewer threads spend less on narrowing and on summing. */
vkmoe_kernel vkmoe_projection_kernel(const vkmoe_choosing *in) {
    const uint32_t pieces = pieces_of(in->layer->hidden);
    const uint32_t threads =
        threads_for(in, pieces * VKMOE_BAND / 2, in->layer->routed.width >= 1536 ? 128 : 256);
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_project, arithmetic_of(in),
                                          in->device->subgroup_size, threads);
    vkmoe_constants *c = &kernel.constants;
    c->TOP_BIT = in->top_bit, c->FORMAT_0 = c->FORMAT_1 = in->layer->routed.up_format;
    vkmoe_set_reads_tokens(in, c);
    set_ahead(in, c, VKMOE_CEIL(pieces, threads / VKMOE_BAND));
    return kernel;
}

/* The mat-vec decodes an expert once for each token, and a tile does so once for all. Without
 * matrix units, a tile's empty places cost enough to make two tokens an expert the crossing. */
static void choose_crossings(const vkmoe_choosing *in, const vkmoe_kernel *select) {
    vkmoe_choice *choice = in->choice;
    const uint32_t crossing =
        vkmoe_tiling_uses_matrices(choice->tiling) ? 0 : 2 * in->layer->experts / in->layer->top_k;
    choice->few_tokens = choice->knobs[VKMOE_KNOB_FEW_TOKENS] =
        vkmoe_knob_or(in, VKMOE_KNOB_FEW_TOKENS, VKMOE_MIN(VKMOE_MAX(crossing, 8), 64));
    if (!select->constants.SUBGROUP_SIZE) return;
    choice->knobs[VKMOE_KNOB_SELECT_APART] = vkmoe_knob_or(in, VKMOE_KNOB_SELECT_APART, 5);
    choice->selecting_tokens = choice->knobs[VKMOE_KNOB_SELECT_APART] - 1;
}

void vkmoe_choose_few(const vkmoe_choosing *in) {
    const vkmoe_description *d = in->layer;
    const vkmoe_arithmetic arithmetic = in->choice->few_arithmetic = arithmetic_of(in);
    /* Splits spread the router over the GPU, and each workgroup that selects has to add them up. */
    const uint32_t splits = vkmoe_doubled(1, d->hidden / 512, 4);
    const vkmoe_kernel select = vkmoe_team_kernel(in->device, VKMOE_SHADER_select, d->experts);
    /* On a software device, a barrier costs less than compiling these kernels' second half. */
    in->choice->few_norms = !in->device->software;
    choose_crossings(in, &select);
    choose_score(in, VKMOE_JOB_SCORE_FEW, splits);
    if (d->shared_gated) choose_score(in, VKMOE_JOB_SHARED_GATE, 1);
    vkmoe_set_routing(in, splits, vkmoe_assign(in, VKMOE_JOB_SELECT_FEW, select));
    if (arithmetic != VKMOE_IN_F32) {
        vkmoe_constants *c =
            vkmoe_assign(in, VKMOE_JOB_NARROW_BLOCKS, vkmoe_block_narrowing(in, arithmetic, 1));
        vkmoe_set_reads_tokens(in, c);
        c->NORMED = in->choice->few_norms;
    }
    for (uint32_t bank = 0; bank < in->banks; bank++) choose_up(in, bank, splits);
    choose_down(in);
}

const char *vkmoe_few_path_name(vkmoe_arithmetic arithmetic) {
    static const char *const NAMES[] = {"matvec-f32", "matvec-f16", "matvec-int8"};
    return NAMES[arithmetic];
}
