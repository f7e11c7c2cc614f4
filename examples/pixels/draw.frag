// Reads what the layer wrote: its output on the left, and the map of experts on the right.
#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require

#include "push.h"
#include "scene.h"

layout(push_constant) uniform Push { pane push; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Pairs { uvec2 v[]; };
layout(location = 0) out vec4 color;

vec3 painted(int token) {
    const uvec2 halves = Pairs(push.tokens).v[token * (SCENE_HIDDEN / 4)];
    return vec3(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y).x);
}

vec3 mapped(int token, int column, int row) {
    const ivec2 experts = ivec2(Pairs(push.expert_ids).v[token]);
    const int rgb = scene_map_color(column, row, experts.x, experts.y);
    return vec3(scene_channel(rgb, 0), scene_channel(rgb, 1), scene_channel(rgb, 2));
}

void main() {
    const ivec2 pixel = ivec2(gl_FragCoord);
    const int column = pixel.x % push.width;
    const int token = scene_token(pixel.x, pixel.y, push.width, push.height);
    const float seam = scene_seam(uintBitsToFloat(Pairs(push.expert_weights).v[token].x));
    color = vec4(seam * (pixel.x < push.width ? painted(token) : mapped(token, column, pixel.y)), 1);
}
