// Reads a chunk's marks and scores, and appends them to each expert's tally. A workgroup does a few
// experts, and a thread a stretch of the tokens for one. Stretches are joined in a fixed order.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "lab/balance_tally.glsl"

layout(push_constant) uniform Push { vkmoe_statistics_push push; };

const uint STRETCHES = THREADS / VKMOE_TALLY_EXPERTS;
shared Tally tallies[THREADS];

Tally tally_of(uint token, uint expert) {
    const uint at = token * EXPERTS + expert, mark = Words(push.marks).v[at];
    const float score = exists(push.scores) ? Floats(push.scores).v[at] : 0,
                sum = Floats(push.score_sums).v[token];
    const uint on_device = mark >> DEVICE_SHIFT & COUNT_MASK;
    const bool skipped = (mark & SKIPPED) != 0;
    Tally one = NO_TALLY;
    one.loads = uvec4(mark & COUNT_MASK, on_device, min(on_device, 1), !skipped);
    one.starts = mark & STARTS_SEQUENCE, one.skipped = uint(skipped),
    one.most_reached = mark >> REACH_SHIFT & COUNT_MASK;
    const Run run = Run(vec4(one.loads.xyz, (mark & AMONG_BEST) != 0),
                        skipped ? vec4(0) : vec4(score, score / sum, 1, 0));
    if (one.starts != 0) one.tail = run;
    else one.head = run;
    return one;
}

void main() {
    const uint column = gl_WorkGroupID.x * VKMOE_TALLY_EXPERTS + THREAD % VKMOE_TALLY_EXPERTS,
               expert = min(column, EXPERTS - 1);
    const uint tokens = token_count_of(push.extent), stretch = THREAD / VKMOE_TALLY_EXPERTS,
               size = VKMOE_CEIL(tokens, STRETCHES);
    Tally mine = NO_TALLY;
    for (uint token = stretch * size; token < min((stretch + 1) * size, tokens); token++)
        append(mine, tally_of(token, expert));
    for (uint apart = 1; apart < STRETCHES; apart *= 2) {
        if (stretch % (2 * apart) == apart) tallies[THREAD] = mine;
        barrier();
        if (stretch % (2 * apart) == 0) append(mine, tallies[THREAD + apart * VKMOE_TALLY_EXPERTS]);
    }
    if (stretch != 0 || column >= EXPERTS) return;
    Tally all = NO_TALLY;
    if (push.earlier_tokens != 0) all = Tallies(push.tallies).v[expert];
    append(all, mine);
    Tallies(push.tallies).v[expert] = all;
}
