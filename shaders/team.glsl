// A team is the threads that work on one token together: SOLO each thread by itself, else the first
// subgroup, or without subgroups the whole workgroup. All members make each call, and get the result.
const uint TEAMS = SOLO != 0 ? THREADS : 1;
#define MY_TEAM (THREAD % TEAMS)

#if SUBGROUPS
const uint TEAM = SUBGROUP_SIZE;
#define MEMBER gl_SubgroupInvocationID
#define ON_TEAM (gl_SubgroupID == 0)
#define team_max subgroupMax
#define team_min subgroupMin
#define team_sum subgroupAdd
#else
const uint TEAM = THREADS / TEAMS;
#define MEMBER (THREAD / TEAMS)
#define ON_TEAM true
shared uint team_values[TEAM];

#define TEAM_REDUCTION(type, name, to_bits, from_bits, combined) \
    type name(type mine) { \
        if (SOLO != 0) return mine; \
        barrier(); \
        team_values[MEMBER] = to_bits(mine); \
        barrier(); \
        type a = from_bits(team_values[0]); \
        for (uint i = 1; i < TEAM; i++) { \
            const type b = from_bits(team_values[i]); \
            a = combined; \
        } \
        return a; \
    }
TEAM_REDUCTION(uint, team_max, uint, uint, max(a, b))
TEAM_REDUCTION(uint, team_min, uint, uint, min(a, b))
TEAM_REDUCTION(float, team_sum, floatBitsToUint, uintBitsToFloat, a + b)
#endif
