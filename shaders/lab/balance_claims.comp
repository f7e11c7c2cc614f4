// The pairs' side of dropping; a thread does one. A pair's key is its score and then its earliness,
// so no two are equal. In a round, a pair that agrees with the digits which its holder has found so
// far counts its next digit. At the end, a pair at or below its holder's key is dropped.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "routing/ranking.glsl"
#include "lab/balance_interface.h"

layout(push_constant) uniform Push { vkmoe_drop_push push; };

void main() {
    const uint pair = min(gl_GlobalInvocationID.x, push.pairs - 1), id = Words(push.ids).v[pair],
               expert = min(id, EXPERTS - 1);
    const uint holder = expert / push.holder_experts;
    const uvec4 search = Quads(push.searches).v[holder]; // see balance_holders.comp
    if (gl_GlobalInvocationID.x >= push.pairs || id >= EXPERTS || search.w == 0) return;
    const float score =
        Floats(push.scores).v[push.scores_by_pair != 0 ? pair : pair / TOP_K * EXPERTS + expert];
    const uvec2 key = uvec2(key_of(score), push.pairs_left - 1 - pair);

    if (push.stage != VKMOE_DROP_END) {
        const bool agrees = (key[push.word] ^ search[push.word]) >> push.shift < VKMOE_DIGITS &&
                            (push.word == 0 || key.x == search.x);
        if (agrees)
            add_atomically(push.counts,
                           holder * VKMOE_DIGITS + (key[push.word] >> push.shift) % VKMOE_DIGITS,
                           1);
    } else if (key.x < search.x || key.x == search.x && key.y <= search.y) {
        OutWords(push.ids).v[pair] = NONE;
        if (exists(push.weights)) OutFloats(push.weights).v[pair] = 0;
    }
}
