// How a matrix tile's tokens reach shared memory: a stage at a time, a quad in each load.
//
// An f16 token has one scale. Hidden values come with one for each run, since no workgroup that
// wrote them saw a whole row, and are brought to the largest of those on the way. Bytes keep the
// scale and the sum of each piece, which are staged as FACTORS.
const uint TOKEN_LOADS = VKMOE_CEIL(TILE_TOKENS * STAGE_QUADS, THREADS);
const bool RESCALES = INT8 + GATED + DENSE == 0;

// After the staged rows: for each piece of the step, the scales and then the offsets or the sums of
// the tokens and of the rows of weights. This counts words.
const uint FACTOR_ROWS = TILE_TOKENS + 2 * TILE_ROWS;
#define FACTORS(piece, which) (4 * FACTOR_ROWS * PITCH + (2 * (piece) + (which)) * FACTOR_ROWS)

shared uint token_scales[TILE_TOKENS]; // the bits of what undoes an f16 token's scaling
uint token_rows[TOKEN_LOADS];
uvec4 token_quads[TOKEN_LOADS];
vec4 quad_scales[TOKEN_LOADS];
float inverse_scales[TOKEN_LOADS];

uint token_of(uint load) { return (load * THREADS + THREAD) / STAGE_QUADS; }

// Loops over the loads that fetch tokens of the first `slabs` slabs.
#define EACH_LOAD(i, slabs) \
    EACH(i, TOKEN_LOADS) if (TOKEN_GROUPS > 1 || i * THREADS / STAGE_QUADS < (slabs) * MATRIX_M)

void stage_factors(uint piece, uint row, vec2 factors) {
    EACH(which, 2) {
        const uint at = FACTORS(piece, which) + row;
        stage[at / 4][at % 4] = floatBitsToUint(factors[which]);
    }
}

void fetch_tokens(uint stage_number, uint slabs) {
    const uint ROW_QUADS = INPUT_STRIDE / QUAD_VALUES;
    const uint quad =
        min(stage_number * STAGE_QUADS, ROW_QUADS - STAGE_QUADS) + THREAD % STAGE_QUADS;
    EACH_LOAD(i, slabs) {
        const uint at = token_rows[i] * ROW_QUADS + quad;
        token_quads[i] = Quads(push.source.values).v[at];
        if (INT8 != 0) quad_scales[i] = Float4s(push.source.scales).v[at / 2];
        if (RESCALES) {
            const uint run = quad / (RUN_COLUMNS / 8);
            quad_scales[i].x = Floats(push.source.scales).v[run * push.hidden_rows + token_rows[i]];
        }
    }
}

void stage_tokens(uint at, uint slabs) {
    const uint quad = THREAD % STAGE_QUADS;
    EACH_LOAD(i, slabs) {
        if (TILE_TOKENS * STAGE_QUADS % THREADS == 0 || token_of(i) < TILE_TOKENS) {
            uvec4 words = token_quads[i];
#if INT8
            // A piece's two blocks have the same scale.
            const vec4 blocks = quad_scales[i];
            const vec2 factors = vec2(max(blocks.x, blocks.z), blocks.y + blocks.w);
            if (quad % 2 == 0) stage_factors(quad / 2, token_of(i), factors);
#else
            const f16vec2 factor = f16vec2(quad_scales[i].x * inverse_scales[i]);
            if (RESCALES) EACH(k, 4) words[k] = packFloat2x16(unpackFloat2x16(words[k]) * factor);
#endif
            stage[at + token_of(i) * PITCH + quad] = words;
        }
    }
}

void find_largest_scales() {
    const uint RUNS = INPUT_STRIDE / RUN_COLUMNS, SHARERS = VKMOE_MAX(THREADS / TILE_TOKENS, 1);
    const uint AT_ONCE = VKMOE_MIN(VKMOE_CEIL(RUNS, SHARERS), 8);
    for (uint token = THREAD; token < TILE_TOKENS; token += THREADS) token_scales[token] = 0;
    barrier();
    EACH(turn, VKMOE_CEIL(TILE_TOKENS, THREADS)) {
        const uint token = (turn * THREADS + THREAD) % TILE_TOKENS, row = source_row(token);
        uint largest = 0;
        [[dont_unroll]] for (uint first = 0; first < RUNS; first += AT_ONCE * SHARERS)
        EACH(i, AT_ONCE) {
            const uint run = min(first + i * SHARERS + THREAD / TILE_TOKENS, RUNS - 1);
            largest = max(largest, Words(push.source.scales).v[run * push.hidden_rows + row]);
        }
        atomicMax(token_scales[token], largest);
    }
    barrier();
    // Scales are powers of two, so a subtraction of their bits inverts them.
    EACH(i, TOKEN_LOADS)
        inverse_scales[i] = uintBitsToFloat(0x7f000000u - token_scales[token_of(i) % TILE_TOKENS]);
}

void start_tokens() {
    EACH(i, TOKEN_LOADS) token_rows[i] = source_row(token_of(i));
    fetch_tokens(0, SLABS);
    if (RESCALES) {
        find_largest_scales();
    } else if (INT8 == 0) {
        for (uint token = THREAD; token < TILE_TOKENS; token += THREADS)
            token_scales[token] = Words(push.source.scales).v[source_row(token)];
    }
}
