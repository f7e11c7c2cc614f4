// Sorts token-expert pairs into rows by expert. Reads counts and ranks; replaces each rank by the
// pair's row and writes each row's token. Every workgroup scans the counts for itself and places one
// pair a thread; the first also writes the lists of tiles and their dispatches. The smallest class
// of tiles has TILE_TOKENS.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(push_constant) uniform Push { vkmoe_bucket_push push; };

const uint RUN = VKMOE_CEIL(EXPERTS, THREADS);
shared uint starts[EXPERTS], run_rows[THREADS], tile_counts[VKMOE_TILE_CLASSES];

void add_tiles(uint size_class, uint expert, uint first_row, uint rows) {
    const uint size = TILE_TOKENS << size_class, count = VKMOE_CEIL(rows, size);
    const uint at = size_class * push.tiles_per_class + atomicAdd(tile_counts[size_class], count);
    for (uint i = 0; i < count; i++) OutQuads(push.tiles).v[at + i] = uvec4(expert, first_row + i * size, min(rows - i * size, size), 0);
}

// A bucket fills tiles of the largest class. What is left takes the smallest that holds it.
void cut_bucket(uint expert, uint first_row, uint rows) {
    const uint largest = push.classes - 1, left = rows % (TILE_TOKENS << largest);
    const uint size_class = uint(findMSB((max(left, 1) - 1) / TILE_TOKENS) + 1);
    const uint in_largest = size_class == largest ? rows : rows - left;
    add_tiles(largest, expert, first_row, in_largest);
    add_tiles(size_class, expert, first_row + in_largest, rows - in_largest);
}

void main() {
    const bool first = gl_WorkGroupID.x == 0;
    const uint begin = THREAD * RUN, end = min(begin + RUN, EXPERTS);
    uint rows = 0;
    for (uint expert = begin; expert < end; expert++) rows += Words(push.counts).v[expert];
    run_rows[THREAD] = rows;
    if (THREAD < VKMOE_TILE_CLASSES) tile_counts[THREAD] = 0;
    barrier();

    uint row = 0;
    for (uint other = 0; other < VKMOE_CEIL(EXPERTS, RUN); other++) row += other < THREAD ? run_rows[other] : 0;
    for (uint expert = begin; expert < end; expert++) {
        const uint count = Words(push.counts).v[expert];
        if (first) cut_bucket(expert, row, count);
        starts[expert] = row;
        row += count;
    }
    barrier();

    if (first && THREAD == 0)
        EACH(i, 2 * VKMOE_TILE_CLASSES) OutQuads(push.dispatches).v[i] = uvec4(push.row_blocks[i], tile_counts[i / 2], 1, 0);
    const uint pair = gl_GlobalInvocationID.x;
    if (pair >= token_count_of(push.extent) * TOP_K) return;
    const uint rank = OutWords(push.ranks).v[pair];
    if (rank == NONE) return;
    row = starts[Words(push.ids).v[pair]] + rank;
    OutWords(push.ranks).v[pair] = row;
    OutWords(push.row_tokens).v[row] = pair / TOP_K;
}
