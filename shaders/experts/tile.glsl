// What the grouped products share: finding a workgroup's tile, and the rows that it covers. A tile
// is some tokens of one expert by two sides of TILE_ROWS rows. The sides are gate and up where the
// product is GATED, and else alternate strips of one matrix. The includer defines VALUES.
#include "experts/activation.glsl"
#include "experts/operand_order.glsl"
#include "formats/weights.glsl"

layout(push_constant) uniform Push { vkmoe_tile_push push; };

uvec2 weights;
uint first_token, token_count; // as rows of the result

// False where there is nothing to do.
bool find_tile() {
    if (ROUTER + DENSE == 0 && push.listed != 0) {
        const uvec4 tile = Quads(push.tiles).v[gl_WorkGroupID.y];
        weights = tile.xy, first_token = tile.z, token_count = tile.w;
    } else {
        weights = ROUTER + DENSE != 0 ? advanced(push.entry, gl_WorkGroupID.z * 4 * HEAD_WORDS)
                                      : Pairs(push.entry).v[0];
        first_token = gl_WorkGroupID.y * TILE_TOKENS;
        token_count = min(max(token_count_of(push.extent), first_token) - first_token, TILE_TOKENS);
    }
    return exists(weights) && token_count != 0;
}

// Places past the tile's last token repeat it.
uint source_row(uint token) {
    const uint row = first_token + min(token, token_count - 1);
    if (DENSE != 0) return row * HEADS + gl_WorkGroupID.z;
    return GATED != 0 && exists(push.row_tokens) ? Words(push.row_tokens).v[row] : row;
}

// The matrix row at `index` of a side. A gated tile takes its rows in operand order, so that the
// hidden values that share a scale are its own.
uint matrix_row(uint side, uint index) {
    const uint row = gl_WorkGroupID.x * TILE_ROWS + index;
    if (GATED == 0) return row + (row / STRIP + side) * STRIP;
    if (!IS_REORDERED) return row;
    const uint of_piece = RUN_COLUMNS / STEP_PIECES, in_step = row % STEP_COLUMNS;
    return row - in_step + row % RUN_COLUMNS / of_piece * VKMOE_PIECE +
           in_step / RUN_COLUMNS * of_piece + row % of_piece;
}

float load_at(uint at, float type) { return Floats(weights).v[at]; }
vec4 load_at(uint at, vec4 type) { return Float4s(weights).v[at / 4]; }

// Where a token's row of f32 starts in the result. Its splits or its heads follow one another.
uint result_at(uint token) {
    return ((first_token + token) * SPLITS * HEADS + gl_WorkGroupID.z) * OUTPUT_STRIDE;
}

VALUES load_bias(uint side, uint row) {
    return BIAS_AT(side) != NONE && row < ROWS ? load_at(BIAS_AT(side) + row, VALUES(0))
                                               : VALUES(0);
}
