// Makes one token's heads ready for attention: normed, turned and rounded to f16. A workgroup does
// PREPARED_HEADS queries of one KV head, and then the key and the value as one more row.
#include "common/norm.glsl"

const uint QUERY_QUADS = PREPARED_HEADS * KEY_QUADS, PREPARED_QUADS = QUERY_QUADS + CACHED_QUADS;
const uint MY_QUADS = VKMOE_CEIL(PREPARED_QUADS, THREADS);

shared float quad_squares[HEAD_NORM == VKMOE_NORM_EACH ? PREPARED_QUADS : 1];

// The includer's. `row` is a query, or PREPARED_HEADS for the key and the value.
void put_prepared(uint row, uint quad, uvec4 words);

// The absorbed parts of latent queries come first, so that whole rounds have nothing but rounding
// to do. The other quads follow row by row.
const uint ABSORBED = LATENT / 8, ALL_ABSORBED = PREPARED_HEADS * ABSORBED;
const uint OTHERS = KEY_QUADS - ABSORBED;

uint index_of(uint mine) { return min(mine * THREADS + THREAD, PREPARED_QUADS - 1); }
bool is_only_rounded(uint mine) { return (mine + 1) * THREADS <= ALL_ABSORBED; }

uvec2 row_and_quad(uint mine) {
    const uint index = index_of(mine), rest = index - ALL_ABSORBED, EACH_ROW = max(ABSORBED, 1);
    const uint row = min(rest / OTHERS, PREPARED_HEADS);
    const uvec2 other = uvec2(row, rest - row * OTHERS + (row < PREPARED_HEADS ? ABSORBED : 0));
    const bool is_absorbed = is_only_rounded(mine) || index < ALL_ABSORBED;
    return mix(other, uvec2(index / EACH_ROW, index % EACH_ROW), bvec2(is_absorbed));
}

uint row_of(uint mine) { return row_and_quad(mine).x; }
uint quad_of(uint mine) { return row_and_quad(mine).y; }
bool is_query(uint mine) {
    return (mine + 1) * THREADS <= QUERY_QUADS || row_of(mine) < PREPARED_HEADS;
}

bool is_normed(uint mine) {
    if (LATENT != 0) return !is_query(mine) && quad_of(mine) < ABSORBED;
    return HEAD_NORM != 0 && quad_of(mine) < KEY_QUADS;
}

// Where the row's column 0 would lie if all its columns lay as this quad's do. A latent query is
// the absorbed part and then the end of the head that it came from.
uint source_of(uint mine, uint token, uint kv_head, uint head) {
    const uint query = token * HEADS + head, key = token * KV_HEADS + kv_head;
    const uint of_query = mix(push.at.queries + (query + 1) * KEY_SIZE - KEY_COLUMNS,
                              push.at.absorbed + query * LATENT, quad_of(mine) < ABSORBED);
    const uint of_key = mix(push.at.values + key * VALUE_SIZE - KEY_COLUMNS,
                            push.at.keys + key * KEY_COLUMNS, quad_of(mine) < KEY_QUADS);
    return mix(of_key, of_query, is_query(mine));
}

// Four values, and those times the weights of their norm.
vec4[2] load_weighted(uint mine, uint at, uint head, uint column) {
    const vec4 values = Float4s(push.scratch).v[(at + column) / 4];
    if (HEAD_NORM + LATENT == 0 || is_only_rounded(mine)) return vec4[](values, values);
    const uint weights = mix(push.key_norm, push.query_norm, is_query(mine)) +
                         (HEAD_NORM == VKMOE_NORM_ALL ? head * KEY_SIZE : 0) + column;
    const vec4 gains = Float4s(push.block).v[mix(0u, weights / 4, is_normed(mine))];
    return vec4[](values, mix(values, values * gains, bvec4(is_normed(mine))));
}

// Four values from `column`, weighted and turned, and with their squares added to `squares`. Those
// that do not turn load the same as those that do, so that no load is inside a branch.
vec4 load_turned(uint mine, uint at, uint head, uint position, uint column, inout float squares) {
    const uint HALF = ROPE_SIZE / 2;
    const bool turns = column - LATENT < ROPE_SIZE;
    const uint turning = mix(0u, column - LATENT, turns), first = position * ROPE_SIZE;
    const vec4 both[2] = load_weighted(mine, at, head, column), own = both[1];
    squares += dot(both[0], both[0]);
    if (is_only_rounded(mine)) return own;
    vec4 turned;
    if (ROPE_HALVES != 0) {
        const uint other = mix(column, LATENT + (turning + HALF) % ROPE_SIZE, turns);
        const uint pairs = (first + turning % HALF * 2) / 4;
        const vec4 a = Float4s(push.rotations).v[pairs], b = Float4s(push.rotations).v[pairs + 1];
        turned = own * vec4(a.xz, b.xz) + load_weighted(mine, at, head, other)[1] *
                                              vec4(a.yw, b.yw) * (turning < HALF ? -1 : 1);
    } else {
        const vec4 a = Float4s(push.rotations).v[(first + turning) / 4];
        turned = own * a.xxzz + own.yxwz * a.yyww * vec4(-1, 1, -1, 1);
    }
    return mix(own, turned, bvec4(turns));
}

struct Eight {
    vec4 values[2];
    float squares;
};

// Queries past the group's last repeat it.
Eight load_eight(uint mine, uint token, uint position, uint kv_head, uint first_head) {
    const uint query = kv_head * GROUP_HEADS + min(first_head + row_of(mine), GROUP_HEADS - 1);
    const uint head = mix(kv_head, query, is_query(mine));
    const uint at = source_of(mine, token, kv_head, head), column = 8 * quad_of(mine);
    Eight eight;
    eight.squares = 0;
    EACH(i, 2) {
        const vec4 four = load_turned(mine, at, head, position, column + 4 * i, eight.squares);
        eight.values[i] = four;
    }
    return eight;
}

// A thread with the registers to load AHEAD keeps all its values while the norms are found. Any
// other takes them in turn, and loads them again.
const uint KEPT = AHEAD != 0 ? MY_QUADS : 1;
#define EACH_MINE(mine) \
    [[dont_unroll]] for (uint first = 0; first < MY_QUADS / KEPT; first++) \
    [[unroll]] for (uint k = 0, mine = AHEAD != 0 ? 0 : first; k < KEPT; k++, mine++)

void prepare(uint token, uint position, uint kv_head, uint first_head) {
    Eight eights[KEPT];
    float latent_squares = 0;
    if (AHEAD != 0) EACH(k, KEPT) eights[k] = load_eight(k, token, position, kv_head, first_head);
    EACH_MINE(mine) if (mine * THREADS + THREAD < PREPARED_QUADS) {
        if (AHEAD == 0) eights[k] = load_eight(mine, token, position, kv_head, first_head);
        if (HEAD_NORM == VKMOE_NORM_EACH) quad_squares[index_of(mine)] = eights[k].squares;
        if (is_normed(mine)) latent_squares += eights[k].squares;
    }
    const uvec2 ALL = uvec2(HEADS * KEY_SIZE, KV_HEADS * KEY_SIZE);
    if (LATENT != 0) share_squares(latent_squares);
    if (HEAD_NORM == VKMOE_NORM_ALL)
        share_squares(vec2(
            squares_of(push.scratch, push.at.queries + token * ALL.x, ALL.x, LOADS_FOR(ALL.x)),
            squares_of(push.scratch, push.at.keys + token * ALL.y, ALL.y, LOADS_FOR(ALL.y))));
    if (HEAD_NORM + LATENT != 0) barrier();

    vec2 inverses = vec2(1); // for a query, and for the key
    if (LATENT != 0) inverses.y = inverse_size(LATENT, push.epsilon);
    if (HEAD_NORM == VKMOE_NORM_ALL) inverses = inverse_sizes(ALL, push.epsilon);
    EACH_MINE(mine) {
        if (AHEAD == 0) eights[k] = load_eight(mine, token, position, kv_head, first_head);
        float inverse = is_query(mine) ? inverses.x : inverses.y;
        if (HEAD_NORM == VKMOE_NORM_EACH) {
            float sum = 0;
            EACH(i, KEY_QUADS) sum += quad_squares[row_of(mine) * KEY_QUADS + i];
            inverse = inversesqrt(sum / KEY_COLUMNS + push.epsilon);
        }
        if (!is_normed(mine)) inverse = 1;
        if (mine * THREADS + THREAD < PREPARED_QUADS)
            put_prepared(row_of(mine), quad_of(mine),
                         uvec4(nearest_words(eights[k].values[0] * inverse),
                               nearest_words(eights[k].values[1] * inverse)));
    }
}
