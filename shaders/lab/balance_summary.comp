// Reads every expert's tally, and writes a vkmoe_balance as if the batch ended here. One workgroup.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "lab/balance_tally.glsl"

layout(push_constant) uniform Push { vkmoe_summary_push push; };
layout(buffer_reference, buffer_reference_align = 16) buffer Head { vkmoe_balance_head v; };

const uint DEVICE_EXPERTS = EXPERTS / VKMOE_MAX(GROUPS, 1);

struct Totals {
    vec4 losses;
    uvec3 sums; // pairs, unused experts, devices reached
    uvec2 most; // pairs of an expert and of a device
};
shared Totals totals[THREADS];

Totals both(Totals a, Totals b) {
    return Totals(a.losses + b.losses, a.sums + b.sums, max(a.most, b.most));
}

Tally closed_tally(uint expert) {
    Tally tally = Tallies(push.tallies).v[expert];
    const Run head = tally.head, tail = tally.tail;
    close_sequence(tally, head);
    close_sequence(tally, tail);
    return tally;
}

Totals write_loads(uint expert) {
    const Tally tally = closed_tally(expert);
    const bool leads_device = expert % DEVICE_EXPERTS == 0;
    OutWords(push.balance).v[VKMOE_EXPERT_LOADS_AT + expert] = tally.loads.x;
    if (leads_device) {
        OutWords(push.balance).v[VKMOE_DEVICE_LOADS_AT + expert / DEVICE_EXPERTS] = tally.loads.y;
        OutWords(push.balance).v[VKMOE_DEVICE_TOKENS_AT + expert / DEVICE_EXPERTS] = tally.loads.z;
    }
    return Totals(tally.losses,
                  uvec3(tally.loads.x, tally.loads.x == 0, leads_device ? tally.loads.z : 0),
                  tally.loads.xy);
}

// The whole part of the mean is taken off as an integer, so that an even load gives exactly 0.
float max_violation(uint most, uint count, uint pairs) {
    return (float(most - pairs / count) * count - float(pairs % count)) / max(pairs, 1);
}

void write_head(Totals all) {
    const Tally first = closed_tally(0);
    const vec4 coefficients = vec4(push.coefficients[0], push.coefficients[1], push.coefficients[2],
                                   push.coefficients[3]);
    const vec4 factors =
        vec4(EXPERTS, GROUPS, GROUPS, EXPERTS) / vec4(TOP_K, TOP_K, max(GROUPS_KEPT, 1), TOP_K);
    const vec4 losses = all.losses * factors / max(first.sequences, 1) * coefficients;
    const uint tokens = first.loads.w, pairs = all.sums.x;
    Head(push.balance).v = vkmoe_balance_head(
        EXPERTS, GROUPS, GROUPS_KEPT, tokens, first.skipped, first.sequences, pairs, all.sums.y,
        first.most_reached, float(all.sums.z) / max(tokens, 1),
        max_violation(all.most.x, EXPERTS, pairs), max_violation(all.most.y, max(GROUPS, 1), pairs),
        losses.x, losses.y, losses.z, losses.w);
}

void main() {
    Totals mine = Totals(vec4(0), uvec3(0), uvec2(0));
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS)
        mine = both(mine, write_loads(expert));
    for (uint apart = THREADS / 2; apart != 0; apart /= 2) {
        if (THREAD / apart == 1) totals[THREAD] = mine;
        barrier();
        if (THREAD < apart) mine = both(mine, totals[THREAD + apart]);
    }
    if (THREAD == 0) write_head(mine);
}
