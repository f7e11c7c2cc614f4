// Stands in for the matrix units, so that any device can run the kernels with any vendor's lanes.
// Threads are grouped into pretended subgroups, which exchange operand B through shared memory.

// A lane holds `held` elements of one row of weights, in runs of `run` consecutive k. The lanes that
// share the row take the runs in turn.
struct LaneMap {
    uint m, n, lanes, held, run, row_shift, turn_shift;
};
const LaneMap LANE_MAPS[4] = {
    LaneMap(16, 8, 32, 4, 2, 2, 0),    // NVIDIA's
    LaneMap(16, 16, 32, 16, 16, 0, 0), // a whole row in a lane, and each row in two lanes
    LaneMap(8, 16, 64, 4, 4, 0, 4),    // four lanes a row, far apart
    LaneMap(8, 8, 16, 8, 2, 0, 3),     // two lanes a row
};

LaneMap lane_map() {
    EACH(i, 3) if (LANE_MAPS[i].m == MATRIX_M && LANE_MAPS[i].n == MATRIX_N) return LANE_MAPS[i];
    return LANE_MAPS[3];
}

#define LANE (THREAD % lane_map().lanes)
#define GROUP (THREAD / lane_map().lanes)
#define EACH_FRAGMENT(i, count) [[dont_unroll]] for (uint i = 0; i < (count); i++)
const bool FRAGMENTS_MAY_BRANCH = false; // a product has barriers
#define fragment_barrier barrier
#define held_by_lane(fragment) lane_map().held

#define TokenFragment uvec4[8][2] // the 16 values of each token that the lane has a sum for
#define WeightFragment float16_t[16]
#define SumFragment float[8]

shared float exchanged[2048];

uvec2 row_and_k(uint element) {
    const LaneMap map = lane_map();
    const uint turns = MATRIX_K / map.held, turn = (LANE >> map.turn_shift) % turns;
    return uvec2((LANE >> map.row_shift) % MATRIX_N, (element / map.run * turns + turn) * map.run + element % map.run);
}

float16_t staged_half(uint at, uint k) { return unpackFloat2x16(stage[at + k / 8][k / 2 % 4])[k % 2]; }

void load_weights(out WeightFragment fragment, uint at, uint pitch) {
    EACH(i, lane_map().held) fragment[i] = staged_half(at + row_and_k(i).x * pitch, row_and_k(i).y);
}

// A lane's sums are the same column of several tokens.
#define MY_SUMS (MATRIX_M * MATRIX_N / lane_map().lanes)
#define SUM_TOKEN(i) (LANE / MATRIX_N * MY_SUMS + (i))

void load_tokens(out TokenFragment fragment, uint at, uint pitch) {
    EACH(i, MY_SUMS) EACH(quad, 2) fragment[i][quad] = stage[at + SUM_TOKEN(i) * pitch + quad];
}

void clear_sums(out SumFragment sums) { EACH(i, 8) sums[i] = 0; }

void store_sums(SumFragment sums, uint at, uint pitch) {
    EACH(i, MY_SUMS) stage[at + SUM_TOKEN(i) * pitch + LANE % MATRIX_N / 4][LANE % 4] = floatBitsToUint(sums[i]);
}

void multiply_add(TokenFragment tokens, WeightFragment weights, inout SumFragment sums) {
    const uint mine = GROUP * MATRIX_N * MATRIX_K;
    EACH(i, lane_map().held) exchanged[mine + row_and_k(i).x * MATRIX_K + row_and_k(i).y] = float(weights[i]);
    barrier();
    EACH(k, 16) {
        const float weight = exchanged[mine + LANE % MATRIX_N * MATRIX_K + k];
        EACH(i, MY_SUMS) sums[i] += float(unpackFloat2x16(tokens[i][k / 8][k / 2 % 4])[k % 2]) * weight;
    }
    barrier();
}
