// Reads what attention found in each split of the keys; writes their mean, by their weights. A
// workgroup does some columns of one head of a token, with its splits dealt out to the threads.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "attention/heads.glsl"

const uint QUADS = VKMOE_MERGED_COLUMNS / 4, LANES = THREADS / QUADS, AT_ONCE = 8;

// Values, and their weight, both in units of 2^most.
struct Mean {
    vec4 values;
    float weight, most;
};

shared Mean means[THREADS];

void add(Mean other, inout Mean to) {
    const float most = max(to.most, other.most);
    const vec2 factors = exp2(vec2(to.most, other.most) - most);
    to = Mean(to.values * factors.x + other.values * factors.y,
              to.weight * factors.x + other.weight * factors.y, most);
}

void main() {
    const uint row = gl_WorkGroupID.y * HEADS + gl_WorkGroupID.x;
    const uint column = gl_WorkGroupID.z * VKMOE_MERGED_COLUMNS + THREAD % QUADS * 4;
    Mean mean = {vec4(0), 0, NO_SCORE};
    [[dont_unroll]] for (uint first = THREAD / QUADS; first < push.splits; first += AT_ONCE * LANES)
    EACH(i, AT_ONCE) {
        const uint split = first + i * LANES, at = row * push.splits + min(split, push.splits - 1);
        const uint values = push.at.splits + at * VALUE_COLUMNS + min(column, VALUE_COLUMNS - 4);
        const float most = Floats(push.scratch).v[push.at.split_sums + at];
        add(Mean(Float4s(push.scratch).v[values / 4], 1,
                 mix(HIDDEN_SCORE, most, split < push.splits)),
            mean);
    }
    means[THREAD] = mean;
    barrier();
    if (THREAD >= QUADS || column >= VALUE_COLUMNS) return;
    EACH(lane, LANES - 1) add(means[(lane + 1) * QUADS + THREAD], mean);
    OutFloat4s(push.scratch).v[(push.at.attended + row * VALUE_COLUMNS + column) / 4] =
        mean.values / mean.weight;
}
