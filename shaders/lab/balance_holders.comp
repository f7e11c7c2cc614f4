// The holders' side of dropping; a workgroup does one expert or device. It looks for the key of the
// best pair to drop, a digit a round: reads and clears the counts of the digits, and narrows the
// search. The first round also writes the drops. A thread has four digits.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "lab/balance_interface.h"

layout(push_constant) uniform Push { vkmoe_drop_push push; };

shared uint quad_sums[THREADS];

// A search is the digits so far (x, y), how many pairs with those digits are kept (z), and whether
// any pair is to be dropped (w).
void start(uint holder) {
    OutQuads(push.searches).v[holder] = uvec4(0, 0, push.capacity, 1);
    if (holder != 0) return;
    OutWords(push.drops).v[VKMOE_HOLDERS_AT] = gl_NumWorkGroups.x;
    OutWords(push.drops).v[VKMOE_CAPACITY_AT] = push.capacity;
    OutWords(push.drops).v[VKMOE_DROPPED_PAIRS_AT] = 0;
}

void count_drops(uint holder, uint load) {
    const uint dropped = load - min(load, push.capacity);
    OutWords(push.drops).v[VKMOE_DROPPED_BY_HOLDER_AT + holder] = dropped;
    add_atomically(push.drops, VKMOE_DROPPED_PAIRS_AT, dropped);
    if (dropped == 0) OutQuads(push.searches).v[holder] = uvec4(0);
}

void main() {
    const uint holder = gl_WorkGroupID.x;
    const uvec4 search = OutQuads(push.searches).v[holder],
                counts = OutQuads(push.counts).v[holder * THREADS + THREAD];
    OutQuads(push.counts).v[holder * THREADS + THREAD] = uvec4(0);
    quad_sums[THREAD] = counts.x + counts.y + counts.z + counts.w;
    memoryBarrierBuffer();
    barrier();
    if (push.stage == VKMOE_DROP_START && THREAD == 0) start(holder);
    if (push.stage == VKMOE_DROP_START || search.w == 0) return;

    uint better = 0;
    for (uint other = 0; other < THREADS; other++) better += other > THREAD ? quad_sums[other] : 0;
    EACH(i, 4) {
        const uint count = counts[3 - i], digit = (4 * THREAD + 3 - i) << push.shift;
        if (better <= search.z && search.z - better < count)
            OutQuads(push.searches).v[holder] =
                uvec4(search.xy | (push.word == 0 ? uvec2(digit, 0) : uvec2(0, digit)),
                      search.z - better, 1);
        better += count;
    }
    if (push.stage == VKMOE_DROP_FIRST_ROUND && THREAD == 0) count_drops(holder, better);
}
