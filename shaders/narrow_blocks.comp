// Reads tokens; writes them as f16 blocks for the mat-vec. A thread does one block.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "blocks.glsl"
#include "rows.glsl"

layout(push_constant) uniform Push { vkmoe_narrow_push push; };

void main() {
    const uint token = gl_WorkGroupID.y, block = gl_GlobalInvocationID.x, blocks = push.result.stride / VKMOE_BLOCK;
    if (block >= blocks || token >= token_count_of(push.extent)) return;
    vec4 values[4];
    EACH(i, 4) values[i] = load_values(push.source, token, block * VKMOE_BLOCK + 4 * i);
    store_block(push.result.values, push.result.scales, token * blocks + block, values);
}
