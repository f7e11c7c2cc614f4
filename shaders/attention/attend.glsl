// Attention with a running softmax, after Dao's FlashAttention-2. A workgroup does one tile: up to
// TILE_TOKENS rows, each a head of a token, that share a KV head. It takes its split of the keys in
// blocks of TILE_ROWS, for RUN_COLUMNS of the values. A subgroup finds all rows' scores for a STRIP
// of the keys, and then sums all rows' values for its share of the columns.
//
// When DECODING, a tile is one token. The workgroup then prepares the heads for itself, and takes
// the token's own key and value from there, since the cache gets them only in this dispatch.
#include "common/common.glsl"
#include "attention/heads.glsl"

shared uvec4 stage[SHARED_QUADS];
#if FLOAT16
#include "fragments.glsl"
#else
#include "attention/plain_fragments.glsl"
#endif

const uint KEYS = TILE_ROWS, STRIPS = KEYS / STRIP, SLABS = TILE_TOKENS / MATRIX_M;
const uint KEY_PARTS = STRIP / MATRIX_N, VALUE_PARTS = RUN_COLUMNS / STRIPS / MATRIX_N;
const uint RUNS = VKMOE_CEIL(VALUE_COLUMNS, RUN_COLUMNS);

// The tile. Its rows start at a head of the group, and may run on into later tokens.
uint kv_head, first_column, token, first_head, row_count;
Place place;
uint first_key, end_key; // of this split

#include "attention/stages.glsl"
#include "attention/softmax.glsl"

const uint PREPARED_HEADS = DECODING != 0 ? VKMOE_MIN(TILE_TOKENS, GROUP_HEADS) : 0;
#include "attention/prepare.glsl"

shared uvec4 own_quads[DECODING != 0 ? CACHED_QUADS : 1];
shared vec2 row_factors[TILE_TOKENS];

SumFragment sums[SLABS][VALUE_PARTS];

void put_prepared(uint row, uint quad, uvec4 words) {
    if (row < PREPARED_HEADS) {
        stage[row * QUERY_PITCH + quad] = words;
    } else {
        own_quads[quad] = words;
        if (first_head + first_column + gl_WorkGroupID.z == 0)
            OutQuads(place.cache).v[place.position * CACHED_QUADS + quad] = words;
    }
}

void find_tile() {
    const uint TILES = VKMOE_CEIL(GROUP_HEADS, TILE_TOKENS); // of a decoded token
    kv_head = gl_WorkGroupID.x / RUNS, first_column = gl_WorkGroupID.x % RUNS * RUN_COLUMNS;
    if (DECODING != 0) {
        token = gl_WorkGroupID.y / TILES, first_head = gl_WorkGroupID.y % TILES * TILE_TOKENS;
        row_count = min(GROUP_HEADS - first_head, TILE_TOKENS);
    } else {
        const uvec4 tile = Quads(push.tiles).v[gl_WorkGroupID.y];
        token = tile.x, first_head = tile.y, row_count = tile.z;
    }
    place = place_of(token, kv_head);
    const uint first = first_seen(place.position), end = end_seen(row_count - 1);
    const uint blocks = VKMOE_CEIL(end - first, KEYS);
    first_key = first + gl_WorkGroupID.z * blocks / push.splits * KEYS;
    end_key = min(first + (gl_WorkGroupID.z + 1) * blocks / push.splits * KEYS, end);
}

// The steps of a product this deep. They are unrolled unless each takes many instructions.
#define EACH_DEPTH(at, depth) \
    [[dont_unroll]] for (uint first = 0; first < (ROLLED != 0 ? depth : 1); first += MATRIX_K) \
    [[unroll]] for (uint more = 0, at = first; more < (ROLLED != 0 ? 1 : depth); \
                    more += MATRIX_K, at += MATRIX_K)

void score_stage(uint number, inout SumFragment scores[SLABS][KEY_PARTS]) {
    EACH_DEPTH(column, STAGE_COLUMNS) {
        const uint quad = column / 8;
        WeightFragment keys[KEY_PARTS];
        EACH(part, KEY_PARTS) {
            load_weights(keys[part], KEYS_AT + (GROUP * STRIP + part * MATRIX_N) * KEY_PITCH + quad,
                         KEY_PITCH);
        }
        EACH(slab, SLABS) {
            TokenFragment queries;
            load_tokens(queries, queries_at(number) + slab * MATRIX_M * QUERY_PITCH + quad,
                        QUERY_PITCH);
            EACH(part, KEY_PARTS) multiply_add(queries, keys[part], scores[slab][part]);
        }
    }
}

void sum_stage(uint number) {
    EACH_DEPTH(key, STAGE_KEYS) {
        TokenFragment shares[SLABS];
        EACH(slab, SLABS) {
            const uint quad = (number * STAGE_KEYS + key) / 8;
            load_tokens(shares[slab], SCORES_AT + slab * MATRIX_M * SHARE_PITCH + quad,
                        SHARE_PITCH);
        }
        EACH(part, VALUE_PARTS) {
            const uint quad = (GROUP * VALUE_PARTS + part) * MATRIX_N / 8;
            WeightFragment values;
            load_transposed_weights(values, VALUES_AT + key * VALUE_PITCH + quad, VALUE_PITCH);
            EACH(slab, SLABS) multiply_add(shares[slab], values, sums[slab][part]);
        }
    }
}

void rescale_sums() {
    EACH(slab, SLABS) {
        SumFragment factors;
        load_token_factors(factors, FACTORS_AT + slab * MATRIX_M / 4);
        EACH(part, VALUE_PARTS) sums[slab][part] = sums[slab][part] * factors;
    }
}

void attend_block(uint key) {
    SumFragment scores[SLABS][KEY_PARTS];
    EACH(slab, SLABS) EACH(part, KEY_PARTS) clear_sums(scores[slab][part]);
    EACH(number, KEY_STAGES) {
        barrier();
        advance(key, number);
        barrier();
        score_stage(number, scores);
    }
    barrier();
    EACH(slab, SLABS) EACH(part, KEY_PARTS) {
        const uint quad = (GROUP * STRIP + part * MATRIX_N) / 4;
        store_sums(scores[slab][part], SCORES_AT + slab * MATRIX_M * SCORE_PITCH + quad,
                   SCORE_PITCH);
    }
    barrier();
    share_scores(key);
    EACH(number, VALUE_STAGES) {
        if (number != 0) barrier();
        advance(key, KEY_STAGES + number);
        barrier();
        if (number == 0) rescale_sums();
        sum_stage(number);
    }
    EACH(number, SLOTS - STAGES) advance(key, STAGES + number);
}

// This thread's part of the product of its row and the token's own key.
float own_product() {
    float sum = 0;
    for (uint quad = MY_LANE; quad < KEY_QUADS; quad += ROW_LANES) {
        const uvec4 query = stage[MY_ROW * QUERY_PITCH + quad], key = own_quads[quad];
        EACH(i, 4) sum += dot(vec2(halves(query[i])), vec2(halves(key[i])));
    }
    return sum;
}

// The row among those of all tokens' heads.
uint result_row(uint row) {
    const uint head = first_head + row;
    return (token + head / GROUP_HEADS) * HEADS + kv_head * GROUP_HEADS + head % GROUP_HEADS;
}

// Leaves what each row's sums and the token's own value are multiplied by. The first split takes
// that value, and the sink.
void finish_rows() {
    row_parts[THREAD] = vec2(my_total, DECODING != 0 ? own_product() : 0);
    barrier();
    if (THREAD >= row_count) return;
    vec2 parts = vec2(0);
    EACH(lane, ROW_LANES) parts += row_parts[lane * TILE_TOKENS + THREAD];
    vec3 scores = vec3(my_most, HIDDEN_SCORE, HIDDEN_SCORE);
    if (gl_WorkGroupID.z == 0 && DECODING != 0) scores.y = parts.y * SCALE * LOG2_E;
    if (gl_WorkGroupID.z == 0 && push.sinks != NONE)
        scores.z = Floats(push.block).v[push.sinks + result_row(THREAD) % HEADS] * LOG2_E;
    const float most = max(max(scores.x, scores.y), scores.z);
    const vec3 shares = exp2(scores - most - vec3(SHARE_BITS, 0, 0));
    const float total = dot(shares, vec3(parts.x, 1, 1));
    row_factors[THREAD] = total == 0 ? vec2(0) : shares.xy / total;
    if (push.splits > 1 && first_column == 0)
        OutFloats(push.scratch).v[push.at.split_sums + result_row(THREAD) * push.splits +
                                  gl_WorkGroupID.z] = total == 0 ? NO_SCORE : most + log2(total);
}

void store_four(uint row, uint column, vec4 values) {
    values *= row_factors[row].x;
    if (DECODING != 0) {
        const uvec4 own = own_quads[FIRST_VALUE_QUAD + column / 8];
        const uvec2 words = column % 8 == 0 ? own.xy : own.zw;
        values += vec4(halves(words.x), halves(words.y)) * row_factors[row].y;
    }
    const uint first = push.splits > 1 ? push.at.splits : push.at.attended;
    const uint result = result_row(row) * push.splits + gl_WorkGroupID.z;
    OutFloat4s(push.scratch).v[(first + result * VALUE_COLUMNS + column) / 4] = values;
}

// Which lane holds which sum is unknown, so each slab passes through shared memory.
void store_results() {
    const uint QUADS = RUN_COLUMNS / 4, PITCH = QUADS + 1;
    EACH(slab, SLABS) {
        barrier();
        EACH(part, VALUE_PARTS)
            store_sums(sums[slab][part], (GROUP * VALUE_PARTS + part) * MATRIX_N / 4, PITCH);
        barrier();
        for (uint at = THREAD; at < MATRIX_M * QUADS; at += THREADS) {
            const uint row = slab * MATRIX_M + at / QUADS, column = first_column + at % QUADS * 4;
            if (row < row_count && column < VALUE_COLUMNS)
                store_four(row, column, uintBitsToFloat(stage[at / QUADS * PITCH + at % QUADS]));
        }
    }
}

void main() {
    find_tile();
    start_stages();
    if (DECODING != 0) {
        for (uint at = THREAD; at < TILE_TOKENS * QUERY_PITCH; at += THREADS)
            if (at / QUERY_PITCH >= PREPARED_HEADS || at % QUERY_PITCH >= KEY_QUADS)
                stage[at] = uvec4(0);
        prepare(token, place.position, kv_head, first_head);
    }
    EACH(slab, SLABS) EACH(part, VALUE_PARTS) clear_sums(sums[slab][part]);
    my_most = NO_SCORE, my_total = 0;
    [[dont_unroll]] for (uint key = first_key; key < end_key; key += KEYS) attend_block(key);
    barrier();
    finish_rows();
    store_results();
}
