// The grouped product on matrix units, or on dot products of f16 pairs in their place. Reads
// narrowed rows and one expert's weights; writes narrowed rows. A workgroup does one tile, and a
// subgroup one strip of both sides for its share of the tokens, which it takes in slabs of
// MATRIX_M. A step covers STEP_PIECES pieces of every row, while the tokens pass through shared
// memory in stages. The includer brings the weights.
#include "common/common.glsl"
#define VALUES vec4
#include "experts/tile.glsl"

shared uvec4 stage[SHARED_QUADS];
#include "experts/matrix/matrix_units.glsl"

const uint STRIPS = TILE_ROWS / STRIP, PARTS = STRIP / MATRIX_N;
const uint MY_TOKENS = TILE_TOKENS / TOKEN_GROUPS, SLABS = MY_TOKENS / MATRIX_M;
const uint STAGE_QUADS = STAGE_COLUMNS / QUAD_VALUES, PITCH = STAGE_QUADS + 1;
const uint TOKEN_QUADS = TILE_TOKENS * PITCH, STEPS = VKMOE_CEIL(PIECES, STEP_PIECES);

#define MY_STRIP (GROUP % STRIPS * STRIP)
#define MY_TOKEN (GROUP / STRIPS % TOKEN_GROUPS * MY_TOKENS)
#define EACH_SLAB(slab, slabs) EACH_FRAGMENT(slab, SLABS) if (slab < (slabs))

SumFragment sums[SLABS][2][PARTS];

#if INT8
#include "experts/dots.glsl"
#else
#include "experts/matrix/operands.glsl"
#endif
#include "experts/matrix/matrix_tokens.glsl"
#include "experts/matrix/matrix_results.glsl"

#if !INT8
void multiply_slabs(WeightFragment b[2][PARTS], uint tokens_at, uint quad, uint slabs) {
    EACH_SLAB(slab, slabs) {
        TokenFragment a;
        load_tokens(a, tokens_at + MY_TOKEN * PITCH + (slab * MATRIX_M * PITCH + quad), PITCH);
        EACH_FRAGMENT(side, 2) EACH_FRAGMENT(part, PARTS)
            multiply_add(a, b[side][part], sums[slab][side][part]);
    }
}
#endif

// An expert's tokens fill more than half of their tile. Each number of slabs above half may have a
// copy of the main loop, which multiplies no empty slab and has no branch.
const uint LOOPS = WHOLE_TILES + TOKEN_GROUPS > 1 ? 1 : SLABS / 2;

void start_weights();
void multiply_tile(uint slabs);

void main() {
    prepare_formats();
    if (!find_tile()) return;
    start_weights();
    start_tokens();
    EACH(slab, SLABS) EACH(side, 2) EACH(part, PARTS) clear_sums(sums[slab][side][part]);
    const uint slabs = min(VKMOE_CEIL(token_count, MATRIX_M), SLABS);
    multiply_tile(slabs);
    store_results(slabs);
}
