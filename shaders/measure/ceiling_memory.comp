// The bandwidth ceiling. Reads VKMOE_CEILING_QUADS a thread and writes next to nothing, or else
// FILLS them with noise: small f16 values, which no memory can compress and which make realistic
// operands.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

layout(push_constant) uniform Push { vkmoe_ceiling_push push; };

void main() {
    const uint first = gl_WorkGroupID.x * THREADS * VKMOE_CEILING_QUADS + THREAD;
    if (push.rounds == 0) return;
    uvec4 seen = uvec4(0);
    EACH(i, VKMOE_CEILING_QUADS) {
        const uint at = first + i * THREADS;
        const uvec4 noise = (4 * at + uvec4(1, 2, 3, 4)) * 0x9e3779b1u;
        if (FILLS != 0)
            OutQuads(push.data).v[at] =
                (noise ^ noise >> 15) * 0x85ebca6bu >> 5 & 0x83ff83ffu | 0x24002400u;
        else seen |= Quads(push.data).v[at];
    }
    // Noise never has all bits set, which the compiler cannot know.
    if ((seen.x | seen.y | seen.z | seen.w) == NONE) OutWords(push.data).v[0] = 0;
}
