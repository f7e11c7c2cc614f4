// How a block of the cache reaches shared memory: first its keys, STAGE_COLUMNS at a time and in a
// prompt with those columns of the queries, and then its values, STAGE_KEYS at a time. Registers
// hold the next AHEAD stages. Past the split's end, and past a row's, the last quad is repeated.

const uint KEY_STAGES = VKMOE_CEIL(KEY_COLUMNS, STAGE_COLUMNS), VALUE_STAGES = KEYS / STAGE_KEYS;
const uint STAGES = KEY_STAGES + VALUE_STAGES;
const uint HELD = VKMOE_MAX(AHEAD, 1), SLOTS = VKMOE_ROUND_UP(STAGES, HELD); // the rest are empty

// A decoded token's queries stay. The scores take the keys' place, and their shares take theirs.
const uint STAGE_QUADS = STAGE_COLUMNS / 8, RUN_QUADS = RUN_COLUMNS / 8;
const uint KEY_PITCH = STAGE_QUADS + 1, VALUE_PITCH = RUN_QUADS + 1;
const uint QUERY_PITCH = DECODING != 0 ? KEY_STAGES * STAGE_QUADS + 1 : KEY_PITCH;
const uint SCORE_PITCH = KEYS / 4 + 1, SHARE_PITCH = KEYS / 8 + 1;
const uint KEYS_AT = TILE_TOKENS * QUERY_PITCH, SCORES_AT = DECODING != 0 ? KEYS_AT : 0;
const uint VALUES_AT = SCORES_AT + TILE_TOKENS * SHARE_PITCH;
const uint FACTORS_AT = SHARED_QUADS - TILE_TOKENS / 4;

uint queries_at(uint number) { return DECODING != 0 ? number * STAGE_QUADS : 0; }

const uint KEY_LOADS = VKMOE_CEIL(KEYS * STAGE_QUADS, THREADS);
const uint QUERY_LOADS = DECODING != 0 ? 0 : VKMOE_CEIL(TILE_TOKENS * STAGE_QUADS, THREADS);
const uint VALUE_LOADS = VKMOE_CEIL(STAGE_KEYS * RUN_QUADS, THREADS);
uvec4 held[HELD][VKMOE_MAX(KEY_LOADS + QUERY_LOADS, VALUE_LOADS)];

// The row and the quad of one of this thread's loads, in rows of this many quads.
uvec2 place_in(uint load, uint quads) {
    const uint at = THREAD + load * THREADS % quads;
    return uvec2(load * THREADS / quads + at / quads, at % quads);
}

uvec4 load_cached(uint key, uint quad) {
    return Quads(place.cache).v[min(key, end_key - 1) * CACHED_QUADS + quad];
}

uint key_quad(uint number, uint quad) {
    quad += number * STAGE_QUADS;
    return (number + 1) * STAGE_QUADS <= KEY_QUADS ? quad : min(quad, KEY_QUADS - 1);
}

void fetch(uint key, uint number) {
    if (number < KEY_STAGES) {
        EACH(i, KEY_LOADS) {
            const uvec2 at = place_in(i, STAGE_QUADS);
            held[number % HELD][i] = load_cached(key + at.x, key_quad(number, at.y));
        }
        EACH(i, QUERY_LOADS) {
            const uvec2 at = place_in(i, STAGE_QUADS);
            const uint row = prepared_query(kv_head, token, first_head + min(at.x, row_count - 1));
            held[number % HELD][KEY_LOADS + i] =
                Quads(push.scratch).v[row + key_quad(number, at.y)];
        }
    } else if (number < STAGES) {
        EACH(i, VALUE_LOADS) {
            const uvec2 at = place_in(i, RUN_QUADS);
            const uint quad = min(first_column / 8 + at.y, VALUE_COLUMNS / 8 - 1);
            held[number % HELD][i] = load_cached(key + (number - KEY_STAGES) * STAGE_KEYS + at.x,
                                                 FIRST_VALUE_QUAD + quad);
        }
    }
}

void put(uint first, uint rows, uint quads, uint load, uvec4 words) {
    const uvec2 at = place_in(load, quads);
    if ((load + 1) * THREADS <= rows * quads || at.x < rows)
        stage[first + at.x * (quads + 1) + at.y] = words;
}

// Stages one of a block's stages, and fetches a later one in its place.
void advance(uint key, uint number) {
    if (AHEAD == 0) fetch(key, number);
    if (number < KEY_STAGES) {
        EACH(i, KEY_LOADS) put(KEYS_AT, KEYS, STAGE_QUADS, i, held[number % HELD][i]);
        EACH(i, QUERY_LOADS) {
            const bool is_there = number * STAGE_QUADS + place_in(i, STAGE_QUADS).y < KEY_QUADS;
            put(0, TILE_TOKENS, STAGE_QUADS, i,
                mix(uvec4(0), held[number % HELD][KEY_LOADS + i], bvec4(is_there)));
        }
    } else if (number < STAGES) {
        EACH(i, VALUE_LOADS) put(VALUES_AT, STAGE_KEYS, RUN_QUADS, i, held[number % HELD][i]);
    }
    if (AHEAD != 0) fetch(key + (number + AHEAD) / SLOTS * KEYS, (number + AHEAD) % SLOTS);
}

void start_stages() {
    if (first_key < end_key) EACH(number, AHEAD) fetch(first_key, number);
}
