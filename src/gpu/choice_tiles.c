#include "gpu/choice_tiles.h"

#include "gpu/choice_matrix.h"

/* A thread sums 8 tokens by 2 rows at the least, and by 8, or on a lean device 4, at the most. */
uint32_t vkmoe_plain_tile_area(const vkmoe_choosing *in) {
    return VKMOE_SMALL_THREADS * (in->device->lean ? 16 : 32);
}

vkmoe_kernel vkmoe_plain_tile(const vkmoe_choosing *in, uint32_t tokens, uint32_t side_rows) {
    vkmoe_kernel kernel =
        vkmoe_kernel_of(VKMOE_SHADER_tiles_f32, VKMOE_IN_F32, 0, VKMOE_SMALL_THREADS);
    vkmoe_constants *c = &kernel.constants;
    c->TILE_TOKENS = tokens;
    c->TILE_ROWS =
        vkmoe_doubled(VKMOE_SMALL_THREADS * 8 / tokens, side_rows, VKMOE_SMALL_THREADS / 2);
    c->STRIP = VKMOE_MIN(c->TILE_ROWS, VKMOE_STRIP_ROWS);
    c->AHEAD = !in->device->lean, c->STEP_PIECES = 1;
    return kernel;
}

/* Makes an f32 tile one of f16 or bytes. */
static void pack_tile(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic, vkmoe_kernel *tile) {
    vkmoe_constants *c = &tile->constants;
    tile->shader = VKMOE_SHADER_tiles_packed, tile->arithmetic = arithmetic;
    /* A GCN lane has the registers for two waves only with one row held. */
    c->TOP_BIT = in->top_bit, c->SCALE_BLOCKS = 2,
    c->HELD_ROWS = !in->device->lean && in->device->subgroup_size < 64 ? 2 : 1;
    c->STEP_PIECES = in->choice->step_columns / VKMOE_PIECE;
}

static void choose_plain_tile(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic, uint32_t bank,
                              uint32_t product, uint32_t size_class) {
    const uint32_t side_rows = product == VKMOE_UP ? vkmoe_bank(in->layer, bank)->width
                                                   : VKMOE_CEIL(in->layer->hidden, 2U);
    vkmoe_kernel tile = vkmoe_plain_tile(in, VKMOE_SMALLEST_TILE << size_class, side_rows);
    vkmoe_set_tile_product(in, bank, product, &tile.constants);
    if (arithmetic != VKMOE_IN_F32) pack_tile(in, arithmetic, &tile);
    vkmoe_assign(in, vkmoe_tile_job(bank, product, size_class), tile);
}

/* Two pieces a step keep more loads in flight, but those of f16 take so much shared memory that
 * fewer workgroups run. */
static void choose_narrowing(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic) {
    const uint32_t pieces = !in->device->lean && arithmetic == VKMOE_IN_INT8 ? 2 : 1;
    in->choice->step_columns = in->choice->knobs[VKMOE_KNOB_STAGE_COLUMNS] =
        vkmoe_knob_or(in, VKMOE_KNOB_STAGE_COLUMNS, pieces * VKMOE_PIECE);
    const vkmoe_kernel narrow = vkmoe_block_narrowing(in, arithmetic, 2);
    vkmoe_set_reads_tokens(in, vkmoe_assign(in, VKMOE_JOB_NARROW_TOKENS, narrow));
    vkmoe_assign(in, VKMOE_JOB_NARROW_HIDDEN, narrow)->RAGGED =
        (in->layer->routed.width | in->layer->shared.width) % 4 != 0;
}

static void choose_plain(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic) {
    vkmoe_choice *choice = in->choice;
    if (arithmetic != VKMOE_IN_F32) choose_narrowing(in, arithmetic);
    const uint32_t most = vkmoe_plain_tile_area(in) / (VKMOE_SMALL_THREADS / 2);
    const uint32_t largest = choice->knobs[VKMOE_KNOB_TILE_TOKENS] =
        VKMOE_MIN(vkmoe_knob_or(in, VKMOE_KNOB_TILE_TOKENS, most), most);
    for (; VKMOE_SMALLEST_TILE << choice->classes <= largest; choice->classes++)
        for (uint32_t bank = 0; bank < in->banks; bank++)
            for (uint32_t product = 0; product < VKMOE_PRODUCTS; product++)
                choose_plain_tile(in, arithmetic, bank, product, choice->classes);
}

/* From the fastest to the slowest. */
static const struct path {
    const char *name;
    vkmoe_tiling tiling;
    vkmoe_arithmetic arithmetic;
    void (*choose)(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic);
} PATHS[] = {
    {"matrix-fused", VKMOE_TILES_FUSED, VKMOE_IN_F16, vkmoe_choose_fused},
    {"matrix-int8", VKMOE_TILES_MATRIX_INT8, VKMOE_IN_INT8, vkmoe_choose_matrix},
    {"matrix-registers", VKMOE_TILES_REGISTERS, VKMOE_IN_F16, vkmoe_choose_matrix},
    {"matrix-shared", VKMOE_TILES_SHARED, VKMOE_IN_F16, vkmoe_choose_matrix},
    {"tiles-int8", VKMOE_TILES_INT8, VKMOE_IN_INT8, choose_plain},
    {"tiles-dot", VKMOE_TILES_DOT, VKMOE_IN_PAIR_DOTS, vkmoe_choose_matrix},
    {"tiles-f16", VKMOE_TILES_F16, VKMOE_IN_F16, choose_plain},
    {"tiles-f32", VKMOE_TILES_F32, VKMOE_IN_F32, choose_plain},
};

static const struct path *path_of(vkmoe_tiling tiling) {
    const struct path *path = PATHS;
    while (path->tiling != tiling) path++;
    return path;
}

const char *vkmoe_many_path_name(vkmoe_tiling tiling) { return path_of(tiling)->name; }

bool vkmoe_tiling_uses_matrices(vkmoe_tiling tiling) {
    return path_of(tiling) <= path_of(VKMOE_TILES_SHARED);
}

/* Packed tiles multiply codes, which are exact in f16 or in bytes. Plain weights have none.
 * Matrices of bytes are scaled a piece at a time, which some formats' scales do not last for. */
static bool can_take(const vkmoe_choosing *in, vkmoe_tiling tiling) {
    const vkmoe_capabilities *device = in->device;
    const bool large = in->float16 && !in->small, matrix = large && device->matrix.m;
    switch (tiling) {
    case VKMOE_TILES_FUSED:
        return in->float16 && in->small && device->matrix.m && vkmoe_can_fuse(device);
    case VKMOE_TILES_MATRIX_INT8:
        return in->int8 && device->matrix.scales_bytes && !(in->traits & VKMOE_HALF_SCALES);
    case VKMOE_TILES_REGISTERS: return matrix && device->matrix.map.row_lanes;
    case VKMOE_TILES_SHARED: return matrix;
    case VKMOE_TILES_INT8: return in->int8;
    case VKMOE_TILES_DOT: return large && device->pair_dots;
    case VKMOE_TILES_F16: return large && device->packs_float16 && !(in->traits & VKMOE_CODE_PLAIN);
    default: return true;
    }
}

/* Where several lanes hold each element, as on RDNA3, each would decode it. */
static bool is_usual(const vkmoe_capabilities *device, vkmoe_tiling tiling) {
    const vkmoe_matrix_units *units = &device->matrix;
    if (tiling == VKMOE_TILES_REGISTERS) return units->map.row_lanes * units->n == units->lanes;
    return tiling != VKMOE_TILES_MATRIX_INT8 || device->prefers_byte_matrices;
}

/* The one that is `wanted`, or else the next that is usual. */
static const struct path *best_path(const vkmoe_choosing *in, vkmoe_tiling wanted) {
    const struct path *path = wanted ? path_of(wanted) : PATHS;
    while (!can_take(in, path->tiling) ||
           !(path->tiling == wanted || is_usual(in->device, path->tiling)))
        path++;
    return path;
}

vkmoe_tiling vkmoe_device_tiling(const vkmoe_capabilities *device) {
    const vkmoe_choosing in = {.device = device, .float16 = device->float16, .int8 = device->int8};
    return best_path(&in, 0)->tiling;
}

void vkmoe_choose_tiles(const vkmoe_choosing *in) {
    const struct path *path = best_path(in, in->wishes->knobs[VKMOE_KNOB_TILING]);
    in->choice->knobs[VKMOE_KNOB_TILING] = in->choice->tiling = path->tiling;
    path->choose(in, path->arithmetic);
}
