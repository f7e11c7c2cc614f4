// The running softmax of a tile's rows. ROW_LANES threads share a row, and each takes some of a
// block's keys. Any further threads repeat their work, and write nothing.

const uint ROW_LANES = VKMOE_MIN(THREADS / TILE_TOKENS, KEYS / 8), MY_KEYS = KEYS / ROW_LANES;
#define MY_ROW (THREAD % TILE_TOKENS)
#define MY_LANE (THREAD / TILE_TOKENS % ROW_LANES)

// A share is 2^SHARE_BITS for the row's best key so far, which keeps small ones within f16.
const float SHARE_BITS = 15;

float my_most, my_total; // the row's best score, and the sum of this thread's shares
shared vec2 row_parts[THREADS];

// The cached keys that a row sees.
uint position_of(uint row) { return place.position + (first_head + row) / GROUP_HEADS; }
uint first_seen(uint position) { return max(position + 1, push.window) - push.window; }
uint end_seen(uint row) { return position_of(row) + 1 - DECODING; }

uint pack_shares(vec2 shares) {
#if FLOAT16
    return packFloat2x16(f16vec2(shares));
#else
    return packHalf2x16(shares); // rounding toward zero, as on AMD, costs 2e-4 of the result
#endif
}

// Replaces the staged scores of the block at `key` by shares, and stages what each row's earlier
// sums must be multiplied by.
void share_scores(uint key) {
    const uint row = min(MY_ROW, row_count - 1), first = first_seen(position_of(row));
    const uint count = end_seen(row) - first, from_first = key + MY_LANE * MY_KEYS - first;
    vec4 scores[MY_KEYS / 4];
    float most = my_most;
    EACH(i, MY_KEYS / 4) {
        const uvec4 bits = stage[SCORES_AT + MY_ROW * SCORE_PITCH + MY_LANE * (MY_KEYS / 4) + i];
        const bvec4 is_seen = lessThan(from_first + 4 * i + uvec4(0, 1, 2, 3), uvec4(count));
        scores[i] = mix(vec4(HIDDEN_SCORE), uintBitsToFloat(bits) * (SCALE * LOG2_E), is_seen);
        most = max(max(most, max(scores[i].x, scores[i].y)), max(scores[i].z, scores[i].w));
    }
    row_parts[THREAD].x = most;
    barrier();
    EACH(lane, ROW_LANES) most = max(most, row_parts[lane * TILE_TOKENS + MY_ROW].x);
    const float factor = exp2(my_most - most);
    my_most = most, my_total *= factor;
    EACH(i, MY_KEYS / 8) {
        uvec4 words;
        EACH(four, 2) {
            const vec4 shares = exp2(scores[2 * i + four] - (most - SHARE_BITS));
            my_total += shares.x + shares.y + (shares.z + shares.w);
            words[2 * four] = pack_shares(shares.xy), words[2 * four + 1] = pack_shares(shares.zw);
        }
        if (THREAD < ROW_LANES * TILE_TOKENS)
            stage[SCORES_AT + MY_ROW * SHARE_PITCH + MY_LANE * (MY_KEYS / 8) + i] = words;
    }
    if (THREAD < TILE_TOKENS) stage[FACTORS_AT + THREAD / 4][THREAD % 4] = floatBitsToUint(factor);
}
