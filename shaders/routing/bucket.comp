// Sorts token-expert pairs into rows by expert. Reads counts and ranks; replaces each rank by the
// pair's row, or NONE if its expert is absent, and writes each row's token. Every workgroup scans
// the counts for itself and places one pair a thread; the first also writes the lists of tiles and
// their dispatches. The smallest class of tiles has TILE_TOKENS.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

layout(push_constant) uniform Push { vkmoe_bucket_push push; };

const uint RUN = VKMOE_CEIL(EXPERTS, THREADS);
shared uint starts[EXPERTS], run_ends[2][THREADS], tile_counts[VKMOE_TILE_CLASSES];

// Lists rows as one tile of the smallest class that holds them, or else as nearly equal tiles of
// the largest. Those run side by side in one dispatch, so the expert is read from memory once.
void add_tiles(uvec2 weights, uint first_row, uint rows) {
    const uint slabs = VKMOE_CEIL(rows, TILE_TOKENS);
    const uint size_class = min(uint(findMSB(slabs - 1) + 1), push.classes - 1);
    const uint count = slabs + (1 << size_class) - 1 >> size_class, each = slabs / count;
    const uint at = size_class * push.tiles_per_class + atomicAdd(tile_counts[size_class], count);
    for (uint i = 0, done = 0; i < count; i++) {
        const uint size = min((each + uint(i < slabs - each * count)) * TILE_TOKENS, rows - done);
        OutQuads(push.tiles).v[at + i] = uvec4(weights, first_row + done, size);
        done += size;
    }
}

// With WHOLE_TILES a half-empty tile is as slow as a full one, so a remainder gets a smaller tile.
void cut_bucket(uvec2 weights, uint first_row, uint rows) {
    const uint left = WHOLE_TILES != 0 ? rows & (TILE_TOKENS << push.classes - 1) - 1 : 0;
    if (rows != left) add_tiles(weights, first_row, rows - left);
    if (left != 0) add_tiles(weights, first_row + rows - left, left);
}

// The sum of `own` over the threads before this one.
uint sum_before(uint own) {
    uint sum = own, turn = 0;
    [[unroll]] for (uint distance = 1; distance < VKMOE_CEIL(EXPERTS, RUN); distance *= 2) {
        run_ends[turn][THREAD] = sum;
        barrier();
        sum += mix(0u, run_ends[turn][(THREAD - distance) % THREADS], THREAD >= distance);
        turn ^= 1;
    }
    return sum - own;
}

void main() {
    const bool first = gl_WorkGroupID.x == 0;
    const uint pair = gl_GlobalInvocationID.x;
    uint rank = NONE, own_expert = 0;
    if (pair < token_count_of(push.extent) * TOP_K)
        rank = OutWords(push.ranks).v[pair], own_expert = Words(push.ids).v[pair];
    uint counts[RUN], rows = 0;
    uvec2 weights[RUN];
    EACH(i, RUN) {
        const uint expert = THREAD * RUN + i,
                   count = Words(push.counts).v[min(expert, EXPERTS - 1)];
        weights[i] = expert_address(push.table, expert);
        rows += counts[i] = mix(0u, count, exists(weights[i]));
    }
    if (THREAD < VKMOE_TILE_CLASSES) tile_counts[THREAD] = 0;
    barrier();

    uint row = sum_before(rows);
    EACH(i, RUN) {
        const uint expert = THREAD * RUN + i;
        if (first) cut_bucket(weights[i], row, counts[i]);
        if (expert < EXPERTS) starts[expert] = mix(NONE, row, exists(weights[i]));
        row += counts[i];
    }
    barrier();

    if (first && THREAD == 0) {
        EACH(i, 2 * VKMOE_TILE_CLASSES)
            OutQuads(push.dispatches).v[i] = uvec4(push.row_blocks[i], tile_counts[i / 2], 1, 0);
    }
    if (rank == NONE) return;
    const bool is_absent = starts[own_expert] == NONE;
    row = starts[own_expert] + rank;
    OutWords(push.ranks).v[pair] = mix(row, NONE, is_absent);
    if (!is_absent) OutWords(push.row_tokens).v[row] = pair / TOP_K;
}
