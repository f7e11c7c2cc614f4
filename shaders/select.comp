// Reads logits, or the caller's routing; writes each token's experts and weights. Before bucketing,
// it also counts each expert's pairs and gives each its rank. A workgroup is a team on one token.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "select.glsl"

layout(push_constant) uniform Push { vkmoe_select_push push; };

void main() {
    const uint token = gl_WorkGroupID.x;
    const bool given = !exists(push.routing.router);
    if (!given) {
        select_experts(push.routing, token, TOP_K);
        write_routing(push.routing, token);
    }
    if (!exists(push.counts)) return;
    for (uint slot = MEMBER; slot < TOP_K; slot += TEAM) {
        const uint pair = token * TOP_K + slot, expert = given ? Words(push.routing.ids).v[pair] : chosen[slot];
        // Ranks differ from run to run. No result depends on a pair's row or on its tile's size.
        uint rank = NONE;
        if (exists(expert_address(push.table, expert))) rank = atomicAdd(OutWords(push.counts).v[expert], 1);
        OutWords(push.ranks).v[pair] = rank;
    }
}
