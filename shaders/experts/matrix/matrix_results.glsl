// Finishes a matrix tile's sums. Unless it is DENSE, it writes them narrowed: a run of RUN_COLUMNS
// shares a scale from its own largest value. Which lane holds which sum is unknown, so each slab
// passes through shared memory, where a thread then takes eight neighbours of a token.
#if INT8
#include "experts/blocks.glsl"
#endif

const uint SUM_PITCH = VKMOE_SUM_PITCH_QUADS(TILE_ROWS), EIGHTS = (2 - GATED) * TILE_ROWS / 8;

// A round takes two slabs where there is room, so that a thread does more between barriers.
const uint ROOM_SLABS = SHARED_QUADS / (TOKEN_GROUPS * MATRIX_M * SUM_PITCH);
const uint ROUND_SLABS = VKMOE_MIN(VKMOE_MIN(SLABS, 2), ROOM_SLABS);
const uint GROUP_TOKENS = ROUND_SLABS * MATRIX_M, ROUND_TOKENS = TOKEN_GROUPS * GROUP_TOKENS;

// A staged token has gate and then up, or the rows of one matrix in their order.
uint sum_column(uint side, uint index) {
    return GATED != 0 ? side * TILE_ROWS + index : index + (index / STRIP + side) * STRIP;
}

// Eight results as f16 with their run's scale, or as bytes with their block's scale and sum.
struct Eight {
    uvec4 words;
    vec2 scales;
};

const bool WRITES_BYTES = INT8 != 0 && GATED != 0;

Eight narrow_eight(vec4 values[2]) {
    uint peak = floatBitsToUint(max(peak_of(values[0]), peak_of(values[1])));
    // Bytes have no NaN, so the scale must carry it.
    if (WRITES_BYTES) EACH(i, 8) peak = max(peak, floatBitsToUint(abs(values[i / 4][i % 4])));
    [[unroll]] for (uint distance = 1; distance < RUN_COLUMNS / 8; distance *= 2)
        peak = max(peak, subgroupShuffleXor(peak, distance));
#if INT8
    if (WRITES_BYTES) {
        int sum = 0;
        const uvec2 bytes = eight_bytes(values, peak, sum);
        return Eight(bytes.xyxy, byte_scale(peak) * vec2(1, sum + subgroupShuffleXor(sum, 1)));
    }
#endif
    const vec2 scales = range_scales(uintBitsToFloat(peak), 15);
    return Eight(narrowed(values, scales.x), scales.yy);
}

// `run` counts along the row in operand order, and `column` in the matrix's own.
void store_eight(Eight eight, uint row, uint run, uint column) {
    const uint at = row * OUTPUT_STRIDE + column;
    if (WRITES_BYTES) {
        OutPairs(push.result.values).v[at / 8] = eight.words.xy;
        if (THREAD % 2 == 0) OutFloat2s(push.result.scales).v[at / VKMOE_BLOCK] = eight.scales;
    } else {
        if (GATED != 0) store_operand(push.result.values, row * OUTPUT_STRIDE, column, eight.words);
        else OutQuads(push.result.values).v[at / 8] = eight.words;
        const uint scale_at = GATED != 0 ? run * push.hidden_rows + row : at / RUN_COLUMNS;
        if (THREAD % (RUN_COLUMNS / 8) == 0)
            OutFloats(push.result.scales).v[scale_at] = eight.scales.x;
    }
}

void store_floats(vec4 values[2], uint at) {
    OutFloat4s result = OutFloat4s(push.result.values);
    EACH(i, 2) values[i] = values[i] * SCALE + (ADDS != 0 ? result.v[at / 4 + i] : vec4(0));
    EACH(i, 2) result.v[at / 4 + i] = values[i];
}

// Eight of a staged token's results, which start at `first` in the tile and at `column` in the row.
vec4[2] finish_eight(uint staged, uint first, uint column, vec2 weight_scales, float token_scale) {
    vec4 values[2];
    EACH(i, 2) {
        vec4 products[2];
        EACH(side, 1 + GATED) {
            const uvec4 sum =
                stage[staged * SUM_PITCH + VKMOE_SUM_QUAD(first + side * TILE_ROWS) + i];
            precise const vec4 product = uintBitsToFloat(sum) * weight_scales[side] * token_scale;
            products[side] =
                BIAS_AT_0 == NONE ? product : product + load_bias(side, column + 4 * i);
        }
        values[i] = GATED != 0 ? activate(products[0], products[1]) : products[0];
        // Rows past the end are the padding, which must be zero.
        const bvec4 is_there = lessThan(column + 4 * i + uvec4(0, 1, 2, 3), uvec4(ROWS));
        if (ROWS != OUTPUT_STRIDE) values[i] = mix(vec4(0), values[i], is_there);
    }
    return values;
}

void store_results(uint slabs) {
    // This thread's eight are the same rows in every round.
    const uint first = THREAD % EIGHTS * 8, position = gl_WorkGroupID.x * 8 * EIGHTS + first;
    const uint column = GATED != 0 ? matrix_row(0, first) : position;
    vec2 weight_scales = vec2(1);
#if !INT8
    EACH(side, 1 + GATED)
        weight_scales[side] = band_scales(FORMAT_OF(side), side_planes(side), column, 0).y;
#endif
    [[dont_unroll]] for (uint done = 0; done < slabs; done += ROUND_SLABS) {
        barrier();
        EACH_FRAGMENT(slab, SLABS) if (slab / ROUND_SLABS * ROUND_SLABS == done) {
            EACH(side, 2) EACH(part, PARTS) {
                const uint staged =
                    MY_TOKEN / MY_TOKENS * GROUP_TOKENS + slab % ROUND_SLABS * MATRIX_M;
                const uint quad = VKMOE_SUM_QUAD(sum_column(side, MY_STRIP)) + part * MATRIX_N / 4;
                store_sums(sums[slab][side][part], staged * SUM_PITCH + quad, SUM_PITCH);
            }
        }
        barrier();
        const uint TURNS = VKMOE_CEIL(ROUND_TOKENS * EIGHTS, THREADS);
        vec4 values[TURNS][2];
        Eight eights[TURNS];
        uint tokens[TURNS];
        EACH(turn, TURNS) {
            const uint place = THREAD / EIGHTS + turn * (THREADS / EIGHTS),
                       staged = place % ROUND_TOKENS;
            const uint token =
                staged / GROUP_TOKENS * MY_TOKENS + done * MATRIX_M + staged % GROUP_TOKENS;
            const float token_scale = INT8 != 0 ? 1 : uintBitsToFloat(token_scales[token]);
            values[turn] = finish_eight(staged, first, column, weight_scales, token_scale);
            if (DENSE == 0) eights[turn] = narrow_eight(values[turn]);
            tokens[turn] =
                mix(NONE, token, ROUND_TOKENS * EIGHTS >= THREADS || place < ROUND_TOKENS);
        }
        EACH(turn, TURNS) {
            if (tokens[turn] < token_count && column < (DENSE != 0 ? ROWS : OUTPUT_STRIDE)) {
                if (DENSE != 0) store_floats(values[turn], result_at(tokens[turn]) + column);
                else store_eight(eights[turn], first_token + tokens[turn], position / RUN_COLUMNS,
                                 column);
            }
        }
    }
}
