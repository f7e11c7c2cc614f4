// The root mean square of a row of f32, which a whole workgroup finds.

const uint SQUARE_SPAN = VKMOE_MAX(SUBGROUP_SIZE, 1);
shared vec2 shared_squares[THREADS / SQUARE_SPAN];

float some_squares(uvec2 values, uint first, uint count, uint done, uint at_once) {
    float sum = 0;
    EACH(i, at_once) {
        const uint quad = done + i * THREADS + THREAD;
        const vec4 four = Float4s(values).v[first / 4 + min(quad, count / 4 - 1)];
        sum += mix(0.0, dot(four, four), quad < count / 4);
    }
    return sum;
}

// This thread's part of the squares of `count` values from `first`, both multiples of 4. It has
// `at_once` loads in flight, and the first are outside the loop, beside the caller's own.
float squares_of(uvec2 values, uint first, uint count, uint at_once) {
    float sum = some_squares(values, first, count, 0, at_once);
    [[dont_unroll]] for (uint done = at_once * THREADS; done < count / 4; done += at_once * THREADS)
        sum += some_squares(values, first, count, done, at_once);
    return sum;
}

#define LOADS_FOR(count) VKMOE_MIN(VKMOE_CEIL(count, 4 * THREADS), 8)

// Every thread gives its part of the squares of two rows. After a barrier, any may ask for what
// norms them.
void share_squares(vec2 squares) {
#if SUBGROUPS
    squares = subgroupAdd(squares);
#endif
    if (THREAD % SQUARE_SPAN == 0) shared_squares[THREAD / SQUARE_SPAN] = squares;
}

vec2 inverse_sizes(uvec2 counts, float epsilon) {
    vec2 sums = vec2(0);
    const uint PARTS = THREADS / SQUARE_SPAN, AT_ONCE = PARTS % 16 == 0 ? 16 : PARTS;
    [[dont_unroll]] for (uint first = 0; first < PARTS; first += AT_ONCE)
        EACH(i, AT_ONCE) sums += shared_squares[first + i];
    return inversesqrt(sums / counts + epsilon);
}

// The same for one row.
void share_squares(float squares) { share_squares(vec2(squares, 0)); }
float inverse_size(uint count, float epsilon) { return inverse_sizes(uvec2(count), epsilon).x; }

// Four weights of a norm over `count` values. Past its end they are the last ones again.
vec4 norm_weights(vkmoe_norm norm, uint column, uint count) {
    return Float4s(norm.weights).v[min(column, count - 4) / 4];
}
