// Reads a prompt's queries, keys and values; writes the queries as attention takes them, and the
// cache. A workgroup does some heads of one KV head for one token.
// Builds: f32 f16, with and without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "attention/heads.glsl"
const uint PREPARED_HEADS = TILE_TOKENS;
#include "attention/prepare.glsl"

#define KV_HEAD gl_WorkGroupID.x
#define TOKEN gl_WorkGroupID.y
#define FIRST_HEAD (gl_WorkGroupID.z * PREPARED_HEADS)

Place place;

void put_prepared(uint row, uint quad, uvec4 words) {
    if (row < PREPARED_HEADS && FIRST_HEAD + row < GROUP_HEADS)
        OutQuads(push.scratch).v[prepared_query(KV_HEAD, TOKEN, FIRST_HEAD + row) + quad] = words;
    if (row == PREPARED_HEADS && FIRST_HEAD == 0)
        OutQuads(place.cache).v[place.position * CACHED_QUADS + quad] = words;
}

void main() {
    place = place_of(TOKEN, KV_HEAD);
    prepare(TOKEN, place.position, KV_HEAD, FIRST_HEAD);
}
