// What the grouped products share: finding a workgroup's tile, and finishing its results.
// A tile is some tokens of one expert by two sides of TILE_ROWS rows. The sides are gate and up
// where the product is GATED, and else alternate strips of one matrix. VALUES is the includer's.
#include "activation.glsl"
#include "weights.glsl"

layout(push_constant) uniform Push { vkmoe_tile_push push; };

uvec2 weights;
uint first_token, token_count; // as rows of the result

// False where there is nothing to do.
bool find_tile() {
    uvec3 tile;
    if (ROUTER == 0 && push.listed != 0) {
        tile = Quads(push.tiles).v[gl_WorkGroupID.y].xyz;
    } else {
        const uint first = gl_WorkGroupID.y * TILE_TOKENS;
        tile = uvec3(0, first, min(max(token_count_of(push.extent), first) - first, TILE_TOKENS));
    }
    weights = ROUTER != 0 ? push.table : Pairs(push.table).v[tile.x];
    first_token = tile.y, token_count = tile.z;
    return exists(weights) && token_count != 0;
}

// Places past the tile's last token repeat it.
uint source_row(uint token) {
    const uint row = first_token + min(token, token_count - 1);
    return exists(push.row_tokens) ? Words(push.row_tokens).v[row] : row;
}

uint matrix_row(uint side, uint index) {
    const uint row = gl_WorkGroupID.x * TILE_ROWS + index;
    return GATED != 0 ? row : row + (row / STRIP + side) * STRIP;
}

vkmoe_planes side_planes(uint side) {
    return vkmoe_planes_of(FORMAT_OF(side), push.product.rows, push.source.columns, push.product.matrix_at[side * GATED]);
}

float load_at(uint at, float type) { return Floats(weights).v[at]; }
vec4 load_at(uint at, vec4 type) { return Float4s(weights).v[at / 4]; }
void store_at(uint at, float value) { OutFloats(push.result).v[at] = value; }
void store_at(uint at, vec4 values) { OutFloat4s(push.result).v[at / 4] = values; }

VALUES load_bias(uint side, uint index) {
    const uint at = push.product.bias_at[side * GATED], row = matrix_row(side, index);
    return at != NONE && row < push.product.rows ? load_at(at + row, VALUES(0)) : VALUES(0);
}

// Takes both sides' products with their biases. The splits of a product follow one another in
// each row of the result.
void store_results(uint token, uint index, VALUES products[2]) {
    if (token >= token_count) return;
    const uint at = ((first_token + token) * gl_NumWorkGroups.z + gl_WorkGroupID.z) * push.result_stride;
    if (GATED != 0) products[0] = activate(products[0], products[1], push.product.clamp);
    EACH(side, 2 - GATED) if (matrix_row(side, index) < push.product.rows) store_at(at + matrix_row(side, index), products[side]);
}
