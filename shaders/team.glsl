// A team is the threads that work on one token together: the first subgroup, or without
// subgroups the whole workgroup. All of its members make each call, and all get the result.
#if SUBGROUPS
const uint TEAM = SUBGROUP_SIZE;
#define MEMBER gl_SubgroupInvocationID
#define ON_TEAM (gl_SubgroupID == 0)
#define team_max subgroupMax
#define team_min subgroupMin
#define team_sum subgroupAdd
#else
const uint TEAM = THREADS;
#define MEMBER THREAD
#define ON_TEAM true
shared uint team_values[THREADS];

#define TEAM_REDUCTION(type, name, to_bits, from_bits, combined) \
    type name(type mine) { \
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
