#include "gpu/choice_matrix.h"

enum { RUN_COLUMNS = 64 };

/* Dot products of f16 pairs take the shape that pair_fragments.glsl gives them. */
static vkmoe_matrix_units units_of(const vkmoe_capabilities *device, vkmoe_arithmetic arithmetic) {
    if (arithmetic == VKMOE_IN_PAIR_DOTS)
        return (vkmoe_matrix_units){.m = 16, .n = 16, .k = 8, .lanes = 32};
    vkmoe_matrix_units units = device->matrix;
    if (arithmetic == VKMOE_IN_INT8) units.k = units.byte_k;
    return units;
}

vkmoe_kernel vkmoe_matrix_kernel(const vkmoe_capabilities *device, vkmoe_shader shader,
                                 vkmoe_arithmetic arithmetic, uint32_t subgroups) {
    const vkmoe_matrix_units units = units_of(device, arithmetic);
    vkmoe_kernel kernel =
        vkmoe_kernel_of(shader, arithmetic, device->subgroup_size, subgroups * units.lanes);
    vkmoe_constants *c = &kernel.constants;
    c->MATRIX_M = units.m, c->MATRIX_N = units.n, c->MATRIX_K = units.k;
    return kernel;
}

static bool fits(const vkmoe_choosing *in, const vkmoe_constants *c) {
    const uint32_t shared_bytes = 16 * c->SHARED_QUADS + 4 * (c->TILE_TOKENS + VKMOE_LEVELS);
    return shared_bytes <= in->device->shared_bytes && c->THREADS <= in->device->max_threads;
}

static bool in_registers(const vkmoe_choosing *in) {
    return in->choice->tiling == VKMOE_TILES_REGISTERS;
}

static void set_operand_order(const vkmoe_choosing *in, vkmoe_constants *c) {
    const vkmoe_lane_map *map = &in->device->matrix.map;
    if (!in_registers(in)) return;
    c->IN_REGISTERS = 1, c->STEP_PIECES = map->row_lanes, c->MATRIX_K = in->device->matrix.k;
    c->LANE_ROW_SHIFT = map->row_shift, c->LANE_PIECE_SHIFT = map->piece_shift;
    c->K_ORDER_LOW = map->k_order[0], c->K_ORDER_HIGH = map->k_order[1];
}

typedef struct tile_size {
    uint32_t tokens, strips, stage_columns;
} tile_size;

static uint32_t strip_rows(const vkmoe_choosing *in, const vkmoe_matrix_units *units) {
    return in->device->lean ? units->n : VKMOE_STRIP_ROWS;
}

/* What a lane has registers for: the most that Mesa compiles without a spill. On a lean device, a
 * tile that waits for memory spends them on loading ahead, and a larger one on its sums. */
typedef struct lane_budget {
    uint32_t sums;
    bool ahead;
} lane_budget;

static lane_budget budget_of(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic,
                             uint32_t tokens) {
    if (!in->device->lean) return (lane_budget){in_registers(in) ? 128 : 64, true};
    if (in->device->doubles_sums || arithmetic == VKMOE_IN_INT8) return (lane_budget){16, false};
    return tokens <= 32 ? (lane_budget){16, in->code_bits < 8} : (lane_budget){32, false};
}

static vkmoe_kernel sized_tile(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic,
                               tile_size size) {
    const vkmoe_matrix_units units = units_of(in->device, arithmetic);
    const bool lean = in->device->lean, bytes = arithmetic == VKMOE_IN_INT8;
    const lane_budget budget = budget_of(in, arithmetic, size.tokens);
    const uint32_t strip = strip_rows(in, &units);
    const uint32_t groups =
        VKMOE_CEIL(size.tokens, VKMOE_MAX(units.lanes * budget.sums / (2 * strip), units.m));
    vkmoe_kernel kernel = vkmoe_matrix_kernel(
        in->device, in_registers(in) ? VKMOE_SHADER_matrix_registers : VKMOE_SHADER_matrix_shared,
        arithmetic, size.strips * groups);
    vkmoe_constants *c = &kernel.constants;
    c->TILE_TOKENS = size.tokens, c->TOKEN_GROUPS = groups, c->AHEAD = budget.ahead;
    c->STRIP = strip, c->TILE_ROWS = size.strips * strip;
    c->STEP_PIECES = size.stage_columns / VKMOE_PIECE;
    set_operand_order(in, c);
    c->STAGE_COLUMNS = VKMOE_MIN(size.stage_columns, c->STEP_PIECES * VKMOE_PIECE);
    const bool rolled = in->device->doubles_sums || arithmetic == VKMOE_IN_PAIR_DOTS;
    c->UNROLLED_COLUMNS = bytes ? VKMOE_PIECE : rolled ? units.k : c->STAGE_COLUMNS;
    c->WHOLE_TILES = lean, c->FLOAT_DECODING = !in->device->packs_float16;

    const uint32_t rows = size.tokens + (c->IN_REGISTERS ? size.tokens : 2 * c->TILE_ROWS);
    const uint32_t staged = bytes ? rows * (c->STAGE_COLUMNS / 16 + 1) + rows * c->STEP_PIECES / 2
                                  : rows * VKMOE_PITCH_QUADS(c->STAGE_COLUMNS);
    /* The sums pass through the same memory, two slabs at once if that takes little more. */
    const uint32_t summed = groups * units.m * VKMOE_SUM_PITCH_QUADS(c->TILE_ROWS);
    c->SHARED_QUADS = VKMOE_MAX(staged, 2 * summed <= staged + staged / 16 ? 2 * summed : summed);
    return kernel;
}

/* On an H100 the best tiles were 16 tokens by 128 rows on 4 subgroups, and 128 by 256 on 8. A tile
 * that does not fit takes shorter stages, and then fewer rows, down to one run. */
static bool find_tile(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic, uint32_t tokens,
                      vkmoe_kernel *tile) {
    const vkmoe_matrix_units units = units_of(in->device, arithmetic);
    const uint32_t fewest = in->choice->run_columns / strip_rows(in, &units);
    const uint32_t strips = in_registers(in) && tokens >= 64 ? 8 : 4;
    const uint32_t columns = vkmoe_knob_or(in, VKMOE_KNOB_STAGE_COLUMNS,
                                           in->device->lean ? VKMOE_PIECE : 2 * VKMOE_PIECE);
    tile_size size = {tokens, VKMOE_MAX(vkmoe_knob_or(in, VKMOE_KNOB_TILE_STRIPS, strips), fewest),
                      columns};
    for (;;) {
        *tile = sized_tile(in, arithmetic, size);
        if (fits(in, &tile->constants)) return true;
        if (size.stage_columns > VKMOE_PIECE) size.stage_columns /= 2;
        else if (size.strips > fewest) size.strips /= 2, size.stage_columns = columns;
        else return false;
    }
}

static void assign_tile(const vkmoe_choosing *in, const vkmoe_kernel *tile, uint32_t size_class) {
    uint32_t *knobs = in->choice->knobs;
    const vkmoe_constants *own = &tile->constants;
    knobs[VKMOE_KNOB_TILE_TOKENS] = own->TILE_TOKENS;
    knobs[VKMOE_KNOB_TILE_STRIPS] = own->TILE_ROWS / own->STRIP;
    knobs[VKMOE_KNOB_STAGE_COLUMNS] = own->STAGE_COLUMNS;
    for (uint32_t bank = 0; bank < in->banks; bank++)
        for (uint32_t product = 0; product < VKMOE_PRODUCTS; product++) {
            vkmoe_constants *c = vkmoe_assign(in, vkmoe_tile_job(bank, product, size_class), *tile);
            vkmoe_set_tile_product(in, bank, product, c);
            c->RUN_COLUMNS = in->choice->run_columns;
        }
}

void vkmoe_choose_matrix(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic) {
    vkmoe_choice *choice = in->choice;
    /* The lanes that finish a run are in one subgroup, and bytes have a scale for each piece. */
    const bool short_runs = arithmetic == VKMOE_IN_INT8 || in->device->doubles_sums ||
                            8 * in->device->subgroup_size < RUN_COLUMNS;
    choice->run_columns = short_runs && !in_registers(in) ? VKMOE_PIECE : RUN_COLUMNS;
    choice->step_columns =
        VKMOE_PIECE * VKMOE_MAX(in_registers(in) ? in->device->matrix.map.row_lanes : 0, 2);

    vkmoe_kernel narrow = vkmoe_kernel_of(VKMOE_SHADER_narrow_rows, VKMOE_IN_F16,
                                          in->device->subgroup_size, VKMOE_SMALL_THREADS);
    set_operand_order(in, &narrow.constants);
    narrow.constants.COLUMNS = in->layer->hidden;
    narrow.constants.OUTPUT_STRIDE = VKMOE_ROUND_UP(in->layer->hidden, choice->step_columns);
    if (arithmetic == VKMOE_IN_INT8) narrow = vkmoe_block_narrowing(in, arithmetic, 2);
    vkmoe_set_reads_tokens(in, vkmoe_assign(in, VKMOE_JOB_NARROW_TOKENS, narrow));

    /* F32 pieces take the registers that the largest tile's sums need. */
    const uint32_t most = VKMOE_LARGEST_TILE >> (in->code_bits == 32 || in->device->doubles_sums);
    const uint32_t largest = VKMOE_MIN(vkmoe_knob_or(in, VKMOE_KNOB_TILE_TOKENS, most), most);
    /* The smallest tile fits every device. */
    for (; VKMOE_SMALLEST_TILE << choice->classes <= largest; choice->classes++) {
        vkmoe_kernel tile;
        const uint32_t tokens = VKMOE_SMALLEST_TILE << choice->classes;
        if (!find_tile(in, arithmetic, tokens, &tile) && choice->classes) break;
        assign_tile(in, &tile, choice->classes);
    }
}

/* Up to 4 subgroups share the staged weights. A tile that does not fit stages fewer rows at once,
 * and then has fewer subgroups. */
static vkmoe_kernel fused_tile(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic) {
    const uint32_t depth = VKMOE_ROUND_UP(in->layer->hidden, VKMOE_PIECE);
    for (uint32_t subgroups = 4;; subgroups /= 2)
        for (uint32_t rows = 4 * VKMOE_STRIP_ROWS; rows >= 2 * VKMOE_STRIP_ROWS; rows /= 2) {
            vkmoe_kernel kernel =
                vkmoe_matrix_kernel(in->device, VKMOE_SHADER_fused, arithmetic, subgroups);
            vkmoe_constants *c = &kernel.constants;
            c->TILE_TOKENS = subgroups * c->MATRIX_M, c->TILE_ROWS = rows;
            c->STRIP = VKMOE_STRIP_ROWS;
            c->SHARED_QUADS = VKMOE_FUSED_WEIGHT_QUADS(rows, depth) +
                              c->TILE_TOKENS * VKMOE_FUSED_TOKEN_QUADS(depth, c->STRIP);
            if (fits(in, c) || (subgroups == 1 && rows == 2 * VKMOE_STRIP_ROWS)) return kernel;
        }
}

void vkmoe_choose_fused(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic) {
    in->choice->classes = 1;
    for (uint32_t bank = 0; bank < in->banks; bank++) {
        const vkmoe_expert_layout at = vkmoe_expert_layout_of(in->layer, bank);
        vkmoe_constants *c =
            vkmoe_assign(in, vkmoe_tile_job(bank, VKMOE_UP, 0), fused_tile(in, arithmetic));
        vkmoe_set_tile_product(in, bank, VKMOE_UP, c);
        c->FORMAT_2 = vkmoe_bank(in->layer, bank)->down_format;
        c->MATRIX_AT_2 = at.down, c->BIAS_AT_2 = at.down_bias;
        c->OUTPUT_STRIDE = VKMOE_ROUND_UP(in->layer->hidden, 4U);
    }
}

/* The fused kernel gives a token to 1, 2 or 4 lanes, which hold all its outputs. */
bool vkmoe_can_fuse(const vkmoe_capabilities *device) {
    const vkmoe_matrix_units *units = &device->matrix;
    return (!device->lean || device->software) && units->lanes >= units->m &&
           units->lanes <= 4 * units->m;
}
