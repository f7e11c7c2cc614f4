// Writes one f16 token for each pixel of the pane. An invocation writes 16 bytes of one, so that
// neighbours write neighbouring memory.
#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require

#include "push.h"
#include "scene.h"

const int QUADS = SCENE_WAVES / 4;

layout(local_size_x = QUADS * PUSH_GROUP_PIXELS) in;
layout(push_constant) uniform Push { pane push; };
layout(buffer_reference) writeonly buffer Quads { uvec4 v[]; };

void main() {
    const ivec2 id = ivec2(gl_GlobalInvocationID);
    const int column = id.x / QUADS, quad = id.x % QUADS;
    if (column >= push.width) return;
    uvec4 pairs;
    for (int i = 0; i < 4; i++) {
        const float angle =
            scene_angle(4 * quad + i, column, id.y, push.width, push.height, push.seconds);
        pairs[i] = packHalf2x16(vec2(sin(angle), cos(angle)));
    }
    Quads(push.tokens).v[id.y * push.width * QUADS + id.x] = pairs;
}
