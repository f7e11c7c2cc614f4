#include "gpu/choice_attention.h"

#include "gpu/choice_matrix.h"
#include <string.h>

_Static_assert(VKMOE_HEAD_NORM_EACH == VKMOE_NORM_EACH && VKMOE_HEAD_NORM_ALL == VKMOE_NORM_ALL,
               "the shaders number these otherwise");

enum {
    BLOCK_KEYS = 64,
    MOST_ROWS = 64,
    MOST_DECODED_ROWS = 16,
    FILLING = 256,      /* workgroups that keep a large GPU's memory busy */
    UNSPLIT_STAGES = 7, /* that take about as long as the merge does */
    MOST_SPLITS = 128,
};

static void set_heads(const vkmoe_attention *a, vkmoe_constants *c) {
    c->HEADS = a->heads, c->KV_HEADS = a->kv_heads, c->LATENT = a->latent;
    c->KEY_SIZE = a->key_size, c->VALUE_SIZE = a->value_size, c->ROPE_SIZE = a->rope.size;
}

static void set_preparing(const vkmoe_attention *a, vkmoe_constants *c) {
    c->HEAD_NORM = a->head_norm, c->ROPE_HALVES = a->rope.halves;
}

/* A lane's registers for its sums of values, for its scores, and for the quads on their way. */
typedef struct lane_budget {
    uint32_t sums, scores, stage_loads, held_loads;
} lane_budget;

static lane_budget budget_of(const vkmoe_capabilities *device, const vkmoe_constants *c) {
    const bool on_matrices = c->SUBGROUP_SIZE != 0;
    if (device->lean && (device->doubles_sums || !on_matrices)) return (lane_budget){16, 8, 2, 0};
    if (device->lean) return (lane_budget){32, 16, c->DECODING ? 2 : 4, 0};
    /* Only NVIDIA's operands are small enough to leave room for more sums. */
    return (lane_budget){c->MATRIX_N == 8 ? 128 : 64, 32, 8, c->DECODING ? 24 : 8};
}

static uint32_t key_columns(const vkmoe_constants *c) {
    return c->LATENT ? c->LATENT + c->ROPE_SIZE : c->KEY_SIZE;
}

static uint32_t value_columns(const vkmoe_constants *c) {
    return c->LATENT ? c->LATENT : c->VALUE_SIZE;
}

static uint32_t key_stages(const vkmoe_constants *c) {
    return VKMOE_CEIL(key_columns(c), c->STAGE_COLUMNS);
}

static uint32_t stages(const vkmoe_constants *c) {
    return key_stages(c) + c->TILE_ROWS / c->STAGE_KEYS;
}

/* Cuts a block into stages of up to this many quads, as equal as can be. */
static void set_stages(vkmoe_constants *c, uint32_t quads, uint32_t held_loads) {
    const uint32_t rows = c->TILE_ROWS + (c->DECODING ? 0 : c->TILE_TOKENS);
    const uint32_t units = VKMOE_CEIL(key_columns(c), 16U);
    uint32_t count = VKMOE_CEIL(units, VKMOE_MAX(quads / rows / 2, 1));
    count += units % count != 0 && units % (count + 1) == 0;
    c->STAGE_COLUMNS = 16 * VKMOE_CEIL(units, count);
    c->STAGE_KEYS = vkmoe_doubled(c->MATRIX_K, c->TILE_ROWS,
                                  VKMOE_MIN(c->TILE_ROWS, 8 * quads / c->RUN_COLUMNS));
    const uint32_t most = VKMOE_MAX(rows * c->STAGE_COLUMNS, c->STAGE_KEYS * c->RUN_COLUMNS) / 8;
    c->AHEAD = VKMOE_MIN(held_loads / VKMOE_CEIL(most, c->THREADS), stages(c));
}

/* Follows stages.glsl and the arrays of attend.glsl. */
static bool fits(const vkmoe_capabilities *device, vkmoe_constants *c) {
    const uint32_t rows = c->TILE_TOKENS, keys = c->TILE_ROWS;
    const uint32_t pitch = VKMOE_PITCH_QUADS(c->STAGE_COLUMNS);
    const uint32_t kept =
        c->DECODING ? rows * VKMOE_PITCH_QUADS(key_stages(c) * c->STAGE_COLUMNS) : 0;
    const uint32_t scoring =
        VKMOE_MAX((c->DECODING ? keys : keys + rows) * pitch, rows * (keys / 4 + 1));
    const uint32_t summing =
        rows * VKMOE_PITCH_QUADS(keys) + c->STAGE_KEYS * VKMOE_PITCH_QUADS(c->RUN_COLUMNS);
    c->SHARED_QUADS = VKMOE_MAX(kept + VKMOE_MAX(scoring, summing) + rows / 4,
                                c->MATRIX_M * (c->RUN_COLUMNS / 4 + 1));
    const uint32_t own = c->DECODING ? (key_columns(c) + (c->LATENT ? 0 : c->VALUE_SIZE)) / 8 : 1;
    const uint32_t squares = c->HEAD_NORM == VKMOE_NORM_EACH ? rows * c->KEY_SIZE / 8 + own : 1;
    const uint32_t pairs = c->THREADS + c->THREADS / VKMOE_MAX(c->SUBGROUP_SIZE, 1) + rows;
    return 16 * (c->SHARED_QUADS + own + 2) + 8 * pairs + 4 * squares <= device->shared_bytes;
}

/* As many rows as leave a lane room for all of their values. A tile that does not fit takes shorter
 * stages, then some of the values, and then fewer rows. */
static bool size_tile(const vkmoe_capabilities *device, uint32_t strips, vkmoe_constants *c) {
    const lane_budget budget = budget_of(device, c);
    const uint32_t unit = strips * c->MATRIX_N, units = VKMOE_CEIL(value_columns(c), unit);
    c->TILE_ROWS = device->software ? unit : VKMOE_MAX(unit, (uint32_t)BLOCK_KEYS);
    const uint32_t sums = budget.sums * c->THREADS;
    c->STRIP = c->TILE_ROWS / strips;
    const uint32_t wanted = c->DECODING ? VKMOE_MIN(c->HEADS / c->KV_HEADS, MOST_DECODED_ROWS)
                            : device->software ? MOST_DECODED_ROWS
                                               : MOST_ROWS;
    const uint32_t most =
        VKMOE_MIN(sums / (units * unit), budget.scores * c->THREADS / c->TILE_ROWS);
    for (c->TILE_TOKENS = vkmoe_doubled(c->MATRIX_M, wanted, VKMOE_MIN(most, c->THREADS));
         c->TILE_TOKENS >= c->MATRIX_M; c->TILE_TOKENS /= 2)
        for (uint32_t runs = VKMOE_CEIL(units * unit * c->TILE_TOKENS, sums); runs <= units; runs++)
            for (uint32_t loads = budget.stage_loads; loads; loads--) {
                c->RUN_COLUMNS = unit * VKMOE_CEIL(units, runs);
                set_stages(c, loads * c->THREADS, budget.held_loads);
                if (fits(device, c)) return true;
            }
    return false;
}

static bool find_kernel(const vkmoe_capabilities *device, const vkmoe_attention *a, bool decoding,
                        bool on_matrices, vkmoe_kernel *kernel) {
    /* The latter are those of plain_fragments.glsl. */
    const vkmoe_matrix_units units =
        on_matrices ? device->matrix : (vkmoe_matrix_units){.m = 8, .n = 16, .k = 8, .lanes = 32};
    const uint32_t columns = vkmoe_value_columns(a);
    const uint32_t threads = VKMOE_MIN(columns > 256 ? 256 : 128, device->max_threads);
    *kernel = vkmoe_kernel_of(on_matrices ? VKMOE_SHADER_attend_matrix : VKMOE_SHADER_attend_plain,
                              on_matrices ? VKMOE_IN_F16 : VKMOE_IN_F32,
                              on_matrices ? device->subgroup_size : 0, 0);
    vkmoe_constants *c = &kernel->constants;
    c->MATRIX_M = units.m, c->MATRIX_N = units.n, c->MATRIX_K = units.k, c->DECODING = decoding;
    c->ROLLED = !on_matrices || device->doubles_sums || (device->lean && decoding);
    set_heads(a, c);
    if (decoding) set_preparing(a, c);
    const float scale = vkmoe_or_one(a->score_scale);
    memcpy(&c->SCALE_BITS, &scale, sizeof scale);
    const uint32_t most = VKMOE_MIN(threads / units.lanes, 8), least = VKMOE_MIN(most, 4);
    for (uint32_t strips = vkmoe_doubled(least, columns / units.n, most); strips >= least;
         strips /= 2) {
        c->workgroup_size = c->THREADS = strips * units.lanes;
        if (size_tile(device, strips, c)) return true;
    }
    return false;
}

/* The plain kernel fits the largest heads into the least shared memory that a device may have. */
vkmoe_kernel vkmoe_attention_kernel(const vkmoe_capabilities *device, const vkmoe_attention *a,
                                    bool decoding) {
    vkmoe_kernel kernel;
    if (!device->matrix.m || !find_kernel(device, a, decoding, true, &kernel))
        find_kernel(device, a, decoding, false, &kernel);
    return kernel;
}

/* A thread takes up to four quads, where a head is short enough. */
vkmoe_kernel vkmoe_prepare_kernel(const vkmoe_capabilities *device, const vkmoe_attention *a) {
    const uint32_t quads = vkmoe_key_columns(a) / 8, group = vkmoe_group_heads(a);
    const uint32_t most = (device->lean ? 1 : 3) * VKMOE_SMALL_THREADS / quads;
    const uint32_t heads = VKMOE_CEIL(group, VKMOE_CEIL(group, most));
    const uint32_t threads = vkmoe_doubled(64, (heads + 2) * quads / 2, VKMOE_SMALL_THREADS);
    vkmoe_kernel kernel =
        vkmoe_kernel_of(VKMOE_SHADER_prepare,
                        device->packs_float16 && device->float16 ? VKMOE_IN_F16 : VKMOE_IN_F32,
                        device->subgroup_size, threads);
    set_heads(a, &kernel.constants);
    set_preparing(a, &kernel.constants);
    kernel.constants.TILE_TOKENS = heads, kernel.constants.AHEAD = !device->lean;
    return kernel;
}

vkmoe_kernel vkmoe_merge_kernel(const vkmoe_attention *a) {
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_merge, VKMOE_IN_F32, 0, VKMOE_SMALL_THREADS);
    set_heads(a, &kernel.constants);
    return kernel;
}

uint32_t vkmoe_attention_width(const vkmoe_constants *c) {
    return c->KV_HEADS * VKMOE_CEIL(value_columns(c), c->RUN_COLUMNS);
}

uint32_t vkmoe_choose_splits(const vkmoe_constants *c, uint32_t tokens, uint32_t tiles,
                             uint32_t keys) {
    const uint32_t blocks = VKMOE_CEIL(keys, c->TILE_ROWS);
    if (blocks * stages(c) <= UNSPLIT_STAGES) return 1;
    const uint32_t filling = FILLING / (tiles * vkmoe_attention_width(c)),
                   fitting = VKMOE_MOST_SPLIT_ROWS / (tokens * c->HEADS);
    return vkmoe_doubled(1, blocks, VKMOE_MIN(VKMOE_MIN(filling, fitting), MOST_SPLITS));
}
