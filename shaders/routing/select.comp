// Reads logits, or the caller's routing; writes each token's experts and weights. Before bucketing,
// it also counts each expert's pairs and gives each its rank. A team does one token.
//
// Ranks differ from run to run. No result depends on a pair's row or on its tile's size.
// Builds: f32, with and without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "routing/select.glsl"

layout(push_constant) uniform Push { vkmoe_select_push push; };

// Many threads on few experts would queue at the counts, so a SOLO workgroup adds its own up first.
const uint OWN_COUNTS = SOLO != 0 ? EXPERTS : 1;
shared uint own_counts[OWN_COUNTS];

void rank_pairs(uint token, bool is_real, bool given) {
    if (SOLO != 0) {
        for (uint expert = THREAD; expert < EXPERTS; expert += THREADS) own_counts[expert] = 0;
        barrier();
    }
    uint experts[VKMOE_CEIL(TOP_K, TEAM)], ranks[VKMOE_CEIL(TOP_K, TEAM)];
    EACH(i, VKMOE_CEIL(TOP_K, TEAM)) {
        const uint slot = i * TEAM + MEMBER;
        experts[i] = slot >= TOP_K || !is_real ? NONE
                     : given                   ? Words(push.routing.ids).v[token * TOP_K + slot]
                                               : CHOSEN(slot);
        ranks[i] = NONE;
        if (experts[i] < EXPERTS)
            ranks[i] = SOLO != 0 ? atomicAdd(own_counts[experts[i]], 1)
                                 : add_atomically(push.counts, experts[i], 1);
    }
    if (SOLO != 0) {
        barrier();
        for (uint expert = THREAD; expert < EXPERTS; expert += THREADS)
            if (own_counts[expert] != 0)
                own_counts[expert] = add_atomically(push.counts, expert, own_counts[expert]);
        barrier();
    }
    EACH(i, VKMOE_CEIL(TOP_K, TEAM)) {
        const uint slot = i * TEAM + MEMBER;
        if (SOLO != 0 && ranks[i] != NONE) ranks[i] += own_counts[experts[i]];
        if (slot < TOP_K && is_real) OutWords(push.ranks).v[token * TOP_K + slot] = ranks[i];
    }
}

void main() {
    const uint first = gl_WorkGroupID.x * TEAMS, count = token_count_of(push.extent);
    if (first >= count) return;
    // A team past the last token repeats it, to reach the barriers, and writes nothing.
    const uint token = min(first + MY_TEAM, count - 1);
    const bool is_real = SOLO == 0 || first + MY_TEAM < count, given = !exists(push.routing.router);
    if (!given) {
        select_experts(push.routing, token, TOP_K);
        write_routing(push.routing, token, is_real);
        if (is_real && exists(push.scores)) {
            for (uint expert = MEMBER; expert < EXPERTS; expert += TEAM)
                OutFloats(push.scores).v[token * EXPERTS + expert] = SCORE(expert);
        }
    }
    if (exists(push.counts)) rank_pairs(token, is_real, given);
}
