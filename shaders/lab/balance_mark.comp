// Reads a token's scores and expert ids; writes the sum of its scores, and a mark for each expert.
// A workgroup is one team, and does one token.
// Builds: f32, with and without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "routing/ranking.glsl"
#include "lab/balance_tally.glsl"

layout(push_constant) uniform Push { vkmoe_statistics_push push; };

shared uint expert_marks[EXPERTS], device_marks[ALL_GROUPS], devices_reached;

// This searches by bisection, which ends even if the caller's values are out of order.
bool a_sequence_ends_at(uint place) {
    uint low = 0, high = push.sequences;
    bool found = false;
    while (low < high) {
        const uint middle = min(low + (high - low) / 2, max(push.sequences, 1) - 1),
                   end = Words(push.sequence_ends).v[middle];
        found = found || end == place;
        if (end < place) low = middle + 1;
        else high = middle;
    }
    return found;
}

// Leaves the keys of the best scores OUT, and returns the sum of all.
float take_unbiased(uint token) {
    float sum = 0;
    EACH(i, SHARE) {
        const uint expert = min(MY_FIRST_EXPERT + i, EXPERTS - 1);
        const float score = Floats(push.scores).v[token * EXPERTS + expert];
        keys[i] = is_held(i) ? key_of(score) : OUT, sum += is_held(i) ? score : 0;
    }
    take_best(TOP_K);
    return team_sum(sum, TEAM);
}

// Adds each pair to the marks of its expert and of its device.
void count_pairs(uint token) {
    for (uint slot = MEMBER; slot < TOP_K; slot += TEAM) {
        const uint pair = token * TOP_K + min(slot, TOP_K - 1), expert = Words(push.ids).v[pair];
        if (exists(push.pair_scores))
            OutFloats(push.pair_scores).v[pair] =
                expert < EXPERTS ? Floats(push.scores).v[token * EXPERTS + min(expert, EXPERTS - 1)]
                                 : 0;
        if (expert < EXPERTS) {
            atomicAdd(expert_marks[expert], 1);
            if (atomicAdd(device_marks[expert / GROUP_SIZE], 1) == 0) atomicAdd(devices_reached, 1);
        }
    }
}

void main() {
    const uint token = gl_WorkGroupID.x;
    if (token >= token_count_of(push.extent)) return;
    const bool scored = exists(push.scores);
    float sum = 1;
    if (scored) sum = take_unbiased(token);
    EACH(i, SHARE) {
        if (is_held(i))
            expert_marks[MY_FIRST_EXPERT + i] = scored && keys[i] == OUT ? AMONG_BEST : 0;
    }
    for (uint device = MEMBER; device < GROUPS; device += TEAM) device_marks[device] = 0;
    if (MEMBER == 0) devices_reached = 0, OutFloats(push.score_sums).v[token] = sum;
    barrier();
    count_pairs(token);
    barrier();

    const bool skipped =
        key_of(sum) < key_of(VKMOE_LEAST_SCORE_SUM) || key_of(sum) > key_of(VKMOE_MOST_SCORE_SUM);
    const uint start = a_sequence_ends_at(push.earlier_tokens + token) ? STARTS_SEQUENCE : 0;
    for (uint expert = MEMBER; expert < EXPERTS; expert += TEAM) {
        const uint mark = expert_marks[expert] | device_marks[expert / GROUP_SIZE] << DEVICE_SHIFT |
                          devices_reached << REACH_SHIFT;
        OutWords(push.marks).v[token * EXPERTS + expert] = start | (skipped ? SKIPPED : mark);
    }
}
