// Zeroes each expert's count of pairs, one a thread.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

layout(push_constant) uniform Push { vkmoe_clear_push push; };

void main() {
    if (gl_GlobalInvocationID.x < EXPERTS) OutWords(push.counts).v[gl_GlobalInvocationID.x] = 0;
}
