// A team is the threads that work on one token together. With SOLO it is a single thread; otherwise
// it is the first subgroup, or without subgroups the whole workgroup. All members must make each
// call, and all get the result.
const uint TEAMS = SOLO != 0 ? THREADS : 1;

#if SUBGROUPS
const uint TEAM = SUBGROUP_SIZE;
#define MY_TEAM 0
#define MEMBER gl_SubgroupInvocationID
#define ON_TEAM (gl_SubgroupID == 0)
#define from_member subgroupShuffle
#define WHOLE_TEAM(reduction) if (members == TEAM) return reduction(a);
#else
const uint TEAM = THREADS / TEAMS;
#define MY_TEAM (THREAD % TEAMS)
#define MEMBER (THREAD / TEAMS)
#define ON_TEAM true
#define WHOLE_TEAM(reduction)
shared uint team_values[TEAM];

uint from_member(uint mine, uint member) {
    if (SOLO != 0) return mine;
    barrier();
    team_values[MEMBER] = mine;
    barrier();
    return team_values[member];
}

float from_member(float mine, uint member) {
    return uintBitsToFloat(from_member(floatBitsToUint(mine), member));
}
#endif

// Reduces over each run of `members` members, which must be a constant power of two.
#define TEAM_REDUCTION(type, name, reduction, combined) \
    type name(type a, uint members) { \
        WHOLE_TEAM(reduction) \
        [[unroll]] for (uint distance = 1; distance < members; distance *= 2) { \
            const type b = from_member(a, MEMBER ^ distance); \
            a = combined; \
        } \
        return a; \
    }
TEAM_REDUCTION(uint, team_max, subgroupMax, max(a, b))
TEAM_REDUCTION(uint, team_min, subgroupMin, min(a, b))
TEAM_REDUCTION(uint, team_sum, subgroupAdd, a + b)
TEAM_REDUCTION(float, team_sum, subgroupAdd, a + b)
