// How the threads share a tile without matrix units. Each sums THREAD_TOKENS by 1 to 4 rows of
// both sides, and writes them as f32.
#include "experts/tile_pieces.glsl"

const uint MY_TOKENS = THREAD_TOKENS, ROW_LANES = THREADS / (TILE_TOKENS / MY_TOKENS);
const uint MY_ROWS = TILE_ROWS / ROW_LANES;

// Neighbours share their rows, and every other thread its tokens. NVIDIA's shared memory then
// serves a subgroup's quads in half the time.
#define MY_TOKEN ((THREAD / (2 * ROW_LANES) * 2 + THREAD % 2) * MY_TOKENS)

float sums[MY_ROWS][MY_TOKENS][2];
Piece pieces[KINDS][MY_PIECES];

uint my_row(uint r) { return r * ROW_LANES + THREAD / 2 % ROW_LANES; }

void clear_sums() { EACH(r, MY_ROWS) EACH(t, MY_TOKENS) EACH(side, 2) sums[r][t][side] = 0; }

void store_sums() {
    EACH(r, MY_ROWS) {
        const uvec2 rows = uvec2(matrix_row(0, my_row(r)), matrix_row(1, my_row(r)));
        const vec2 biases = vec2(load_bias(0, rows.x), load_bias(1, rows.y));
        EACH(t, MY_TOKENS) {
            vec2 values = vec2(sums[r][t][0], sums[r][t][1]) + biases;
            if (GATED != 0) values.x = activate(values.x, values.y);
            EACH(side, 2 - GATED) {
                const uint at = result_at(MY_TOKEN + t) + rows[side];
                OutFloats result = OutFloats(push.result.values);
                if (MY_TOKEN + t < token_count && rows[side] < ROWS)
                    result.v[at] = ADDS != 0 ? values[side] * SCALE + result.v[at]
                                             : values[side] * SCALE;
            }
        }
    }
}
