// Gate, up and activation for a few tokens. Reads tokens and their experts, or the logits, from
// which every workgroup then selects for itself: that is cheaper than one more barrier. Writes
// hidden values. A workgroup does one block of them for one token-expert pair. Pairs vary fastest,
// so that tokens on one expert find its weights in the cache.
// Builds: f32 f16 int8, with and without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
const uint ROW_LANES = VKMOE_BLOCK;
#define VALUES float
#include "experts/activation.glsl"
#include "experts/matvec.glsl"
#if FLOAT16 || INT8
#include "experts/blocks.glsl"
shared float block_values[VKMOE_BLOCK];
#endif
#if SUBGROUPS
#include "routing/select.glsl"
#endif

layout(push_constant) uniform Push { vkmoe_up_push push; };

// A copy of the table of experts, for a kernel that selects. One with SPLITS of 0 does not.
const uint ENTRIES = SPLITS != 0 ? EXPERTS + 1 : 1;
shared uvec2 entries[ENTRIES];

uvec2 find_weights(uint token, uint slot) {
    if (EXPERTS == 0) return Pairs(push.table).v[0];
#if SUBGROUPS
    if (SPLITS != 0 && exists(push.routing.router)) {
        // The other subgroups fetch the table meanwhile, which saves a trip to memory afterwards.
        const uint FIRST = THREADS > TEAM ? TEAM : 0, OTHERS = THREADS - FIRST;
        if (THREAD >= FIRST) EACH(i, VKMOE_CEIL(ENTRIES, OTHERS)) {
            const uint expert = min(i * OTHERS + THREAD - FIRST, EXPERTS);
            const uvec2 entry = expert_address(push.table, expert);
            if (i * OTHERS + THREAD - FIRST < ENTRIES) entries[expert] = entry;
        }
        select_experts(push.routing, token, slot + 1);
        if (ON_TEAM && slot == TOP_K - 1 && gl_WorkGroupID.y == 0)
            write_routing(push.routing, token, true);
        return entries[min(CHOSEN(slot), EXPERTS)];
    }
#endif
    return expert_address(push.table, Words(push.routing.ids).v[token * TOP_K + slot]);
}

void main() {
    prepare_formats();
    const uint pair = gl_WorkGroupID.x, token = pair / TOP_K;
    if (token >= token_count_of(push.extent)) return;
    const uvec2 weights = find_weights(token, pair % TOP_K);
    if (!exists(weights)) return;
    const uint row = gl_WorkGroupID.y * ROW_LANES + THREAD % ROW_LANES;
    const Sides sides = {uvec2(FORMAT_0, FORMAT_1), {side_planes(0), side_planes(1)}, 0};
    share_sums(multiply(sides, Words(weights), row, rows_of(push.source, COLUMNS, INPUT_STRIDE),
                        token, THREAD / ROW_LANES, THREADS / ROW_LANES));

    float hidden = 0;
    if (THREAD < ROW_LANES && row < ROWS) {
        vec2 sums = sums_of_row(THREAD);
        EACH(side, 2)
            if (BIAS_AT(side) != NONE) sums[side] += Floats(weights).v[BIAS_AT(side) + row];
        hidden = activate(sums.x, sums.y);
    }
    const uint block = pair * gl_NumWorkGroups.y + gl_WorkGroupID.y;
#if FLOAT16 || INT8
    if (THREAD < ROW_LANES) block_values[THREAD] = hidden;
    barrier();
    if (THREAD != 0) return;
    vec4 values[4];
    EACH(i, VKMOE_BLOCK) values[i / 4][i % 4] = block_values[i];
    store_block(push.result.values, push.result.scales, block,
                narrow_block(values, block_peak(values)));
#else
    if (THREAD < ROW_LANES) OutFloats(push.result.values).v[block * VKMOE_BLOCK + THREAD] = hidden;
#endif
}
