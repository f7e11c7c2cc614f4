// Finds a token's best experts, on a team. Each member keeps the keys of a share of consecutive
// experts in registers: a part of one group, or some whole groups.
#include "routing/team.glsl"

// Keys are integers in the order of their scores, with NaN below all numbers. The key of an expert
// that is taken, dropped or not there is lower still, so K experts are always found.
const uint OUT = 0, NAN_KEY = 1;

uint key_of(float score) {
    const uint bits = floatBitsToUint(score), size = bits & 0x7fffffffu;
    return mix(mix(-bits, bits | 0x80000000u, bits == size), NAN_KEY, size > 0x7f800000u);
}

float score_of(uint key) {
    return uintBitsToFloat(mix(-key, key ^ 0x80000000u, key >= 0x80000000u));
}

// A layer without groups is treated as having one.
const uint ALL_GROUPS = VKMOE_MAX(GROUPS, 1), GROUP_SIZE = VKMOE_MAX(EXPERTS, 1) / ALL_GROUPS;
const uint ROOM = TEAM / ALL_GROUPS;
const uint GROUP_MEMBERS = ROOM >= 128 ? 128 : ROOM >= 64 ? 64 : ROOM >= 32 ? 32 : ROOM >= 16 ? 16
                         : ROOM >= 8   ? 8   : ROOM >= 4  ? 4  : ROOM >= 2  ? 2  : 1;
const uint MY_GROUPS = VKMOE_CEIL(ALL_GROUPS, TEAM), RUN = VKMOE_CEIL(GROUP_SIZE, GROUP_MEMBERS);
const uint SHARE = MY_GROUPS * RUN;
const bool SHARES_ARE_FULL = SHARE * TEAM == EXPERTS;
#define MY_FIRST_GROUP (MEMBER / GROUP_MEMBERS * MY_GROUPS)
#define MY_FIRST_EXPERT (MY_FIRST_GROUP * GROUP_SIZE + MEMBER % GROUP_MEMBERS * RUN)

uint keys[SHARE];
shared uint chosen[TOP_K * TEAMS];
#define CHOSEN(slot) chosen[(slot) * TEAMS + MY_TEAM]

// Whether place i of this member's share holds an expert.
bool is_held(uint i) {
    return SHARES_ARE_FULL ||
           MY_FIRST_EXPERT + i < min((MY_FIRST_GROUP + MY_GROUPS) * GROUP_SIZE, EXPERTS);
}

// Fills the first `count` slots of `chosen`, and leaves their keys OUT.
void take_best(uint count) {
    [[dont_unroll]] for (uint place = 0; place < MASKED + count; place++) {
        uint best = OUT, at = EXPERTS;
        EACH(i, SHARE) best = max(best, keys[i]);
        best = team_max(best, TEAM);
        EACH(i, SHARE) at = mix(at, SHARE - 1 - i, keys[SHARE - 1 - i] == best);
        const uint expert = team_min(MY_FIRST_EXPERT + at, TEAM);
        // This may also hit a place past another member's own experts, which is OUT already.
        EACH(i, SHARE) keys[i] = mix(keys[i], OUT, expert - MY_FIRST_EXPERT == i);
        if (MEMBER == 0 && place >= MASKED) CHOSEN(place - MASKED) = expert;
    }
}
