#include "gpu/choice.h"

#include <string.h>

_Static_assert(VKMOE_SCORING_SOFTMAX == VKMOE_SOFTMAX && VKMOE_SCORING_SIGMOID == VKMOE_SIGMOID &&
                   VKMOE_ACTIVATION_GPT_OSS == VKMOE_GPT_OSS,
               "the shaders number these otherwise");

enum {
    SMALLEST_F16_SIZE = 32, /* under this, f16 roundings do not average out */
    SMALL_THREADS = 128,    /* which every device has */
    MOST_SPLITS = 16,
    SCORE_WORKGROUPS = 256, /* enough to fill a large GPU */
    MOST_ARRAY_FLOATS = 1 << 29,
    MOST_PADDING = 128, /* of a row */

    PLAIN_ROWS = SMALL_THREADS / 2,
};

typedef struct inputs {
    const vkmoe_capabilities *device;
    const vkmoe_description *layer;
    vkmoe_choice *choice;
    uint32_t banks;
} inputs;

static vkmoe_kernel new_kernel(vkmoe_shader shader, bool float16, uint32_t subgroup_size,
                               uint32_t threads) {
#define PLACEHOLDER(name, id, placeholder) .name = (placeholder),
    vkmoe_kernel kernel = {shader, float16, {VKMOE_CONSTANTS(PLACEHOLDER)}};
    kernel.constants.workgroup_size = kernel.constants.THREADS = threads;
    kernel.constants.SUBGROUP_SIZE = subgroup_size;
    return kernel;
}

static vkmoe_constants *assign(const inputs *in, uint32_t job, vkmoe_kernel kernel) {
    in->choice->kernels[job] = kernel;
    return &in->choice->kernels[job].constants;
}

static uint32_t is_ragged(const inputs *in) {
    return (in->layer->hidden | in->layer->routed.width | in->layer->shared.width) % 4 != 0;
}

static uint32_t pieces_of(uint32_t columns) { return VKMOE_CEIL(columns, VKMOE_PIECE); }

static uint32_t code_bits(const vkmoe_constants *c) {
    return VKMOE_MAX(vkmoe_bits_of(c->FORMAT_0).code, vkmoe_bits_of(c->FORMAT_1).code);
}

/* The least power of two from 64 that reaches `wanted`, within `most` and the device's limit. */
static uint32_t threads_for(const inputs *in, uint32_t wanted, uint32_t most) {
    uint32_t threads = 64;
    while (threads < wanted && 2 * threads <= VKMOE_MIN(most, in->device->max_threads))
        threads *= 2;
    return threads;
}

static void set_routing(const inputs *in, vkmoe_constants *c) {
    const vkmoe_description *d = in->layer;
    const vkmoe_router_layout at = vkmoe_router_layout_of(d);
    c->EXPERTS = d->experts, c->TOP_K = d->top_k, c->SCORING = d->scoring;
    c->GROUPS = d->groups, c->GROUPS_KEPT = d->groups_kept, c->GROUP_BEST = d->group_best;
    c->HASH_ROWS = d->hash_rows, c->NORMALIZE = d->normalize;
    c->ROUTER_BIAS_AT = at.bias, c->SELECTION_BIAS_AT = at.selection_bias;
    c->HASH_TABLE_AT = at.hash_table;
}

static void set_product(const inputs *in, uint32_t bank, uint32_t product, vkmoe_constants *c) {
    const vkmoe_expert_description *expert = vkmoe_bank(in->layer, bank);
    c->GATED = product == VKMOE_UP;
    c->FORMAT_0 = c->GATED ? expert->gate_format : expert->down_format;
    c->FORMAT_1 = c->GATED ? expert->up_format : expert->down_format;
    c->ACTIVATION = c->GATED ? in->layer->activation : 0;
}

/* A mat-vec thread loads up to 32 words of weights at once, in rounds of equal length. */
static void set_ahead(vkmoe_constants *c, uint32_t row_pieces, uint32_t rows, uint32_t matrices) {
    const uint32_t pieces = VKMOE_CEIL(row_pieces * rows, c->THREADS);
    const uint32_t most = VKMOE_MAX(32 / (matrices * VKMOE_MAX(code_bits(c), 4)), 1);
    const uint32_t rounds = VKMOE_MAX(VKMOE_CEIL(pieces, most), 1);
    c->AHEAD = VKMOE_CEIL(pieces, rounds);
}

static void choose_score(const inputs *in, uint32_t job, vkmoe_format format) {
    const uint32_t threads = threads_for(in, pieces_of(in->layer->hidden) * VKMOE_BAND, 512);
    vkmoe_constants *c = assign(
        in, job, new_kernel(VKMOE_SHADER_matvec_score, false, in->device->subgroup_size, threads));
    c->ROUTER = job == VKMOE_JOB_SCORE_FEW;
    c->FORMAT_0 = format, c->COLUMNS_0 = in->layer->hidden, c->RAGGED = is_ragged(in);
}

/* On an H100, up was fastest on 128 to 256 threads and down on 512 to 1024. */
static void choose_few(const inputs *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t subgroup_size = in->device->subgroup_size;
    const bool float16 = in->choice->float16;
    choose_score(in, VKMOE_JOB_SCORE_FEW, d->router_format);
    if (float16)
        assign(in, VKMOE_JOB_NARROW_BLOCKS, new_kernel(VKMOE_SHADER_narrow_blocks, true, 0, 64))
            ->RAGGED = is_ragged(in);

    for (uint32_t bank = 0; bank < in->banks; bank++) {
        const uint32_t threads = threads_for(in, pieces_of(d->hidden) * VKMOE_BLOCK / 4, 256);
        vkmoe_constants *c =
            assign(in, VKMOE_JOB_UP_FEW + bank,
                   new_kernel(VKMOE_SHADER_matvec_up, float16, subgroup_size, threads));
        if (bank == VKMOE_ROUTED) set_routing(in, c);
        else c->EXPERTS = 0;
        set_product(in, bank, VKMOE_UP, c);
        c->COLUMNS_0 = d->hidden, c->RAGGED = is_ragged(in);
        set_ahead(c, pieces_of(d->hidden), VKMOE_BLOCK, 2);
    }

    const uint32_t pieces = d->top_k * pieces_of(d->routed.width);
    const uint32_t threads = threads_for(in, pieces * VKMOE_BAND / 4, 512);
    vkmoe_constants *c =
        assign(in, VKMOE_JOB_DOWN_FEW,
               new_kernel(VKMOE_SHADER_matvec_down, float16, subgroup_size, threads));
    c->EXPERTS = d->experts, c->TOP_K = d->top_k, c->SHARED_GATED = d->shared_gated;
    c->FORMAT_0 = d->routed.down_format, c->COLUMNS_0 = d->routed.width;
    c->FORMAT_1 = vkmoe_bank(d, in->banks - 1)->down_format, c->COLUMNS_1 = d->shared.width;
    set_ahead(c, pieces, VKMOE_BAND, 1);
}

static uint32_t plain_classes(const inputs *in) { return in->device->lean ? 2 : 3; }

static vkmoe_kernel plain_tile(const inputs *in, uint32_t size_class) {
    vkmoe_kernel kernel = new_kernel(VKMOE_SHADER_tiles_f32, false, 0, SMALL_THREADS);
    kernel.constants.TILE_TOKENS = VKMOE_SMALLEST_TILE << size_class;
    kernel.constants.TILE_ROWS = PLAIN_ROWS;
    kernel.constants.AHEAD = !in->device->lean;
    kernel.constants.RAGGED = is_ragged(in);
    return kernel;
}

static void set_shape(const vkmoe_matrix_units *units, vkmoe_constants *c) {
    c->MATRIX_M = units->m, c->MATRIX_N = units->n, c->MATRIX_K = units->k;
}

static void set_operand_order(const inputs *in, vkmoe_constants *c) {
    const vkmoe_lane_map *map = &in->device->matrix.map;
    set_shape(&in->device->matrix, c);
    c->IN_REGISTERS = in->choice->in_registers;
    c->STEP_PIECES = in->choice->step_columns / VKMOE_PIECE;
    if (!c->IN_REGISTERS) return;
    c->LANE_ROW_SHIFT = map->row_shift, c->LANE_PIECE_SHIFT = map->piece_shift;
    c->K_ORDER_LOW = map->k_order[0], c->K_ORDER_HIGH = map->k_order[1];
}

static uint32_t strip_rows(const inputs *in) {
    return in->device->lean ? in->device->matrix.n : 16;
}

/* The tokens whose sums a subgroup has the registers for: the most that Mesa 25.0 compiles without
 * a spill for RDNA3, and for Intel, where it keeps every sum twice. */
static uint32_t subgroup_tokens(const inputs *in) {
    const vkmoe_matrix_units *units = &in->device->matrix;
    const uint32_t lane_sums = in->device->lean ? 16 : in->choice->in_registers ? 128 : 64;
    return VKMOE_MIN(VKMOE_MAX(units->lanes * lane_sums / (2 * strip_rows(in)), units->m), 128);
}

static vkmoe_kernel sized_matrix_tile(const inputs *in, uint32_t tokens, uint32_t strips,
                                      uint32_t stage_columns) {
    const vkmoe_matrix_units *units = &in->device->matrix;
    const uint32_t token_groups = VKMOE_CEIL(tokens, subgroup_tokens(in)),
                   subgroups = strips * token_groups;
    vkmoe_kernel kernel =
        new_kernel(VKMOE_SHADER_matrix, true, in->device->subgroup_size, subgroups * units->lanes);
    vkmoe_constants *c = &kernel.constants;
    set_operand_order(in, c);
    c->TILE_TOKENS = tokens, c->STRIP = strip_rows(in), c->TILE_ROWS = strips * c->STRIP,
    c->TOKEN_GROUPS = token_groups;
    const bool lean = in->device->lean;
    c->AHEAD = !lean;
    c->STAGE_COLUMNS = lean ? VKMOE_PIECE : VKMOE_MIN(in->choice->step_columns, stage_columns);
    c->UNROLLED_COLUMNS = lean ? units->k : c->STAGE_COLUMNS;
    if (!c->IN_REGISTERS) c->STEP_PIECES = c->STAGE_COLUMNS / VKMOE_PIECE;
    const uint32_t staged_rows = tokens + (c->IN_REGISTERS ? tokens : 2 * c->TILE_ROWS);
    c->SHARED_QUADS = VKMOE_MAX(staged_rows * VKMOE_PITCH_QUADS(c->STAGE_COLUMNS),
                                subgroups * units->m * VKMOE_RESULT_PITCH_QUADS(c->STRIP));
    return kernel;
}

static bool fits(const inputs *in, const vkmoe_constants *c) {
    const uint32_t shared_bytes = 16 * c->SHARED_QUADS + 4 * (c->TILE_TOKENS + VKMOE_LEVELS);
    return shared_bytes <= in->device->shared_bytes && c->THREADS <= in->device->max_threads;
}

/* On an H100 the best tiles were 16 tokens by 128 rows on 4 subgroups, and 128 by 256 on 8. A tile
 * that does not fit takes shorter stages, and then fewer rows. */
static vkmoe_kernel matrix_tile(const inputs *in, uint32_t size_class) {
    const uint32_t tokens = VKMOE_SMALLEST_TILE << size_class;
    uint32_t strips =
        tokens == 128 && tokens <= subgroup_tokens(in) && in->choice->in_registers ? 8 : 4;
    for (;; strips /= 2)
        for (uint32_t columns = 2 * VKMOE_PIECE; columns >= VKMOE_PIECE; columns /= 2) {
            const vkmoe_kernel kernel = sized_matrix_tile(in, tokens, strips, columns);
            if (strips == 1 || fits(in, &kernel.constants)) return kernel;
        }
}

static bool has_f32_experts(const inputs *in) {
    bool found = false;
    for (uint32_t bank = 0; bank < in->banks; bank++) {
        const vkmoe_expert_description *expert = vkmoe_bank(in->layer, bank);
        found |= expert->gate_format == VKMOE_FORMAT_F32 || expert->up_format == VKMOE_FORMAT_F32 ||
                 expert->down_format == VKMOE_FORMAT_F32;
    }
    return found;
}

static uint32_t tile_classes(const inputs *in) {
    if (!in->choice->matrix) return plain_classes(in);
    /* F32 pieces take the registers that the largest tile's sums need. */
    return VKMOE_TILE_CLASSES - (has_f32_experts(in) || in->device->lean);
}

static void choose_many(const inputs *in) {
    vkmoe_choice *choice = in->choice;
    vkmoe_constants *c = assign(in, VKMOE_JOB_SCORE_MANY, plain_tile(in, plain_classes(in) - 1));
    c->ROUTER = 1, c->FORMAT_0 = c->FORMAT_1 = in->layer->router_format;
    c = assign(in, VKMOE_JOB_CLEAR, new_kernel(VKMOE_SHADER_clear, false, 0, SMALL_THREADS));
    c->EXPERTS = in->layer->experts;
    c = assign(in, VKMOE_JOB_BUCKET,
               new_kernel(VKMOE_SHADER_bucket, false, 0, threads_for(in, 256, 256)));
    c->EXPERTS = in->layer->experts, c->TOP_K = in->layer->top_k;
    c = assign(in, VKMOE_JOB_COMBINE, new_kernel(VKMOE_SHADER_combine, false, 0, SMALL_THREADS));
    c->TOP_K = in->layer->top_k, c->SHARED_GATED = in->layer->shared_gated;
    if (choice->matrix) {
        c = assign(
            in, VKMOE_JOB_NARROW_ROWS,
            new_kernel(VKMOE_SHADER_narrow_rows, true, in->device->subgroup_size, SMALL_THREADS));
        c->RAGGED = is_ragged(in);
        set_operand_order(in, c);
    }
    choice->classes = tile_classes(in);
    for (uint32_t size_class = 0; size_class < choice->classes; size_class++) {
        const vkmoe_kernel tile = (choice->matrix ? matrix_tile : plain_tile)(in, size_class);
        for (uint32_t bank = 0; bank < in->banks; bank++)
            for (uint32_t product = 0; product < VKMOE_PRODUCTS; product++)
                set_product(in, bank, product,
                            assign(in, vkmoe_tile_job(bank, product, size_class), tile));
    }
}

static void choose_pack(const inputs *in, vkmoe_format format) {
    assign(in, VKMOE_JOB_PACK + format, new_kernel(VKMOE_SHADER_pack, false, 0, VKMOE_PACK_THREADS))
        ->FORMAT_0 = format;
}

/* Keeps every grid within the device's limit, and every array's indices within 32 bits. */
static uint32_t chunk_tokens(const inputs *in) {
    const vkmoe_description *d = in->layer;
    const uint32_t workgroups = in->device->max_workgroups;
    const uint32_t widest =
        VKMOE_MAX(VKMOE_MAX(d->hidden, d->experts), VKMOE_MAX(d->routed.width, d->shared.width));
    const uint32_t by_arrays = MOST_ARRAY_FLOATS / d->top_k / (widest + MOST_PADDING);
    const uint32_t by_tiles = (workgroups - d->experts) * VKMOE_SMALLEST_TILE / d->top_k;
    return VKMOE_MIN(VKMOE_MIN(by_arrays, by_tiles), workgroups);
}

/* The mat-vec decodes an expert once for each token, and a tile does so once for all. Without
 * matrix units, a tile's empty places cost enough to make two tokens an expert the crossing. */
static uint32_t few_tokens(const inputs *in) {
    const uint32_t crossing = in->choice->matrix ? 0 : 2 * in->layer->experts / in->layer->top_k;
    return VKMOE_MIN(VKMOE_MAX(crossing, 8), 64);
}

void vkmoe_choose(const vkmoe_capabilities *device, const vkmoe_description *description,
                  vkmoe_choice *choice) {
    const inputs in = {device, description, choice, description->shared.width ? 2 : 1};
    memset(choice, 0, sizeof *choice);
    choice->float16 = device->float16 && description->hidden >= SMALLEST_F16_SIZE;
    choose_pack(&in, description->router_format);
    for (uint32_t bank = 0; bank < in.banks; bank++) {
        const vkmoe_expert_description *expert = vkmoe_bank(description, bank);
        choice->float16 &= expert->width >= SMALLEST_F16_SIZE;
        choose_pack(&in, expert->gate_format);
        choose_pack(&in, expert->up_format);
        choose_pack(&in, expert->down_format);
    }
    choice->matrix = choice->float16 && device->matrix.m;
    choice->in_registers = choice->matrix && device->matrix.map.row_lanes;
    choice->step_columns = VKMOE_PIECE * (choice->in_registers ? device->matrix.map.row_lanes : 2);
    choice->few_tokens = few_tokens(&in);
    choice->selecting_tokens = device->subgroup_size ? 2 : 0;
    choice->chunk_tokens = chunk_tokens(&in);

    const uint32_t team = device->subgroup_size ? device->subgroup_size : 32;
    vkmoe_constants *select = assign(
        &in, VKMOE_JOB_SELECT, new_kernel(VKMOE_SHADER_select, false, device->subgroup_size, team));
    set_routing(&in, select);
    select->MOST_SPLITS = MOST_SPLITS;
    if (description->shared_gated) {
        choose_pack(&in, VKMOE_FORMAT_F32);
        choose_score(&in, VKMOE_JOB_SHARED_GATE, VKMOE_FORMAT_F32);
    }
    choose_few(&in);
    choose_many(&in);
}

vkmoe_kernel vkmoe_choose_probe(const vkmoe_capabilities *device) {
    vkmoe_kernel kernel =
        new_kernel(VKMOE_SHADER_probe, true, device->subgroup_size, device->matrix.lanes);
    set_shape(&device->matrix, &kernel.constants);
    return kernel;
}

uint32_t vkmoe_choose_class(const vkmoe_choice *choice, uint32_t tokens) {
    uint32_t size_class = 0;
    while (size_class + 1 < choice->classes && tokens > VKMOE_SMALLEST_TILE << size_class)
        size_class++;
    return size_class;
}

uint32_t vkmoe_row_blocks(const vkmoe_kernel *kernel, uint32_t rows) {
    return VKMOE_CEIL(rows, kernel->constants.TILE_ROWS * (kernel->constants.GATED ? 1 : 2));
}

uint32_t vkmoe_most_split_rows(const vkmoe_choice *choice, const vkmoe_description *description,
                               uint32_t tokens) {
    const vkmoe_kernel *score = &choice->kernels[VKMOE_JOB_SCORE_MANY];
    const uint32_t filling = SCORE_WORKGROUPS / vkmoe_row_blocks(score, description->experts) *
                             score->constants.TILE_TOKENS;
    const uint32_t splits = VKMOE_MIN(VKMOE_CEIL(pieces_of(description->hidden), 2U), MOST_SPLITS);
    return VKMOE_MIN(splits * tokens, VKMOE_MAX(filling, tokens));
}

uint32_t vkmoe_choose_splits(const vkmoe_choice *choice, const vkmoe_description *description,
                             uint32_t tokens) {
    return vkmoe_most_split_rows(choice, description, tokens) / tokens;
}

const char *vkmoe_few_path_name(bool float16) { return float16 ? "matvec-f16" : "matvec-f32"; }

const char *vkmoe_many_path_name(bool matrix, bool in_registers) {
    return !matrix ? "tiles-f32" : in_registers ? "matrix-registers" : "matrix-shared";
}
