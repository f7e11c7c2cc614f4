// Turns one token's logits into its experts and weights, on a team.
#include "routing/ranking.glsl"

const uint LOGIT_STRIDE = VKMOE_ROUND_UP(EXPERTS, 4),
           SPLITS_AT_ONCE = VKMOE_MIN(SPLITS, SHARE <= 8 ? 8 : 2);

float scores[SHARE]; // of this member's experts, without the selection bias
bool has_nan;        // among those or their biases

// Adds this member's share of an array to `scores`. The array starts `at` + `skip` floats past
// `base`, and `skip` is constant.
void add_share(uvec2 base, uint at, uint skip) {
    const uint first = at + MY_FIRST_EXPERT;
    if (SHARES_ARE_FULL && SHARE % 4 == 0) {
        EACH(quad, SHARE / 4) {
            const vec4 four = ELEMENT(Float4s, 16, base, 4 * first, 4 * skip + 16 * quad);
            EACH(i, 4) scores[4 * quad + i] += four[i];
        }
    } else if (SHARES_ARE_FULL) {
        EACH(i, SHARE) scores[i] += ELEMENT(Floats, 4, base, 4 * first, 4 * (skip + i));
    } else {
        EACH(i, SHARE)
            scores[i] += ELEMENT(Floats, 4, base, 4 * min(first + i, at + EXPERTS - 1), 4 * skip);
    }
}

// log(1 + e^z). A GPU's log is only absolutely accurate near 1, so this uses the series of
// log(1 + t) = 2 atanh(t / (2 + t)), which is within 2e-8 for t <= 1.
float softplus(float z) {
    const float t = exp(-abs(z)), u = t / (2 + t);
    float series = 0;
    EACH(term, 7) series = series * (u * u) + 1.0 / (13 - 2 * term);
    return max(z, 0) + 2 * u * series;
}

void score_experts(vkmoe_routing routing, uint token) {
    float biases[SHARE];
    EACH(i, SHARE) scores[i] = 0;
    if (SELECTION_BIAS_AT != NONE) add_share(routing.router, SELECTION_BIAS_AT, 0);
    EACH(i, SHARE) biases[i] = scores[i], scores[i] = 0;
    [[dont_unroll]] for (uint first = 0; first < SPLITS; first += SPLITS_AT_ONCE) {
        const uint at = (token * SPLITS + first) * LOGIT_STRIDE;
        EACH(split, SPLITS_AT_ONCE) add_share(routing.logits, at, split * LOGIT_STRIDE);
    }
    if (ROUTER_BIAS_AT != NONE) add_share(routing.router, ROUTER_BIAS_AT, 0);

    if (SCORING == VKMOE_SOFTMAX) {
        float peak = scores[0], sum = 0;
        EACH(i, SHARE) peak = max(peak, scores[i]);
        peak = score_of(team_max(key_of(peak), TEAM));
        EACH(i, SHARE) sum += scores[i] = mix(0.0, exp(scores[i] - peak), is_held(i));
        sum = team_sum(sum, TEAM);
        EACH(i, SHARE) scores[i] /= sum;
    } else {
        EACH(i, SHARE)
            scores[i] = SCORING == VKMOE_SIGMOID ? sigmoid(scores[i]) : sqrt(softplus(scores[i]));
    }
    EACH(i, SHARE) keys[i] = mix(OUT, key_of(scores[i] + biases[i]), is_held(i));
    has_nan = false;
    EACH(i, SHARE) has_nan = any(bvec2(has_nan, keys[i] == NAN_KEY));
}

// The sum of the best scores in one of this member's groups. Each round takes the next lower key,
// as often as it occurs.
float group_score(uint mine) {
    float sum = 0;
    uint ceiling = NONE, wanted = GROUP_BEST;
    [[dont_unroll]] for (uint round = 0; round < GROUP_BEST; round++) {
        uint best = OUT, copies = 0;
        EACH(i, RUN)
            best = max(best, mix(OUT, keys[mine * RUN + i], keys[mine * RUN + i] < ceiling));
        best = team_max(best, GROUP_MEMBERS);
        EACH(i, RUN) copies += uint(keys[mine * RUN + i] == best);
        copies = GROUP_BEST == 1 ? 1 : min(team_sum(copies, GROUP_MEMBERS), wanted);
        sum += mix(0.0, copies * score_of(best), copies != 0);
        ceiling = best, wanted -= copies;
    }
    return sum;
}

void drop_groups() {
    uint group_keys[MY_GROUPS], better[MY_GROUPS];
    EACH(mine, MY_GROUPS) {
        const uint key = key_of(group_score(mine));
        group_keys[mine] = MY_FIRST_GROUP + mine < GROUPS ? key : OUT, better[mine] = 0;
    }
    for (uint first = 0; first < GROUPS; first += MY_GROUPS) EACH(theirs, MY_GROUPS) {
        const uint key = from_member(group_keys[theirs], first / MY_GROUPS * GROUP_MEMBERS);
        // Of two equal groups, the earlier is the better.
        EACH(mine, MY_GROUPS)
            better[mine] +=
                uint(key > group_keys[mine] - uint(first + theirs < MY_FIRST_GROUP + mine));
    }
    EACH(i, SHARE) keys[i] = mix(OUT, keys[i], better[i / RUN] < GROUPS_KEPT);
}

void look_up(vkmoe_routing routing, uint token) {
    const uint id = Words(routing.token_ids).v[token], at = HASH_TABLE_AT + id * TOP_K;
    for (uint slot = MEMBER; slot < TOP_K; slot += TEAM)
        CHOSEN(slot) = id < HASH_ROWS ? Words(routing.router).v[at + slot] : NONE;
}

shared float all_scores[VKMOE_MAX(EXPERTS, 1) * TEAMS];
#define SCORE(expert) all_scores[(expert) * TEAMS + MY_TEAM]

// The whole workgroup calls this to fill all scores and the first `count` slots of `chosen`. An
// entry of EXPERTS or more names no expert.
void select_experts(vkmoe_routing routing, uint token, uint count) {
    if (ON_TEAM) {
        score_experts(routing, token);
        EACH(i, SHARE) if (is_held(i)) SCORE(MY_FIRST_EXPERT + i) = scores[i];
        if (GROUPS != 0) drop_groups();
        if (HASH_ROWS != 0) look_up(routing, token);
        else take_best(count);
    }
    barrier();
}

// The team calls this after select_experts() for all slots. An expert whose rank is NaN is seldom
// chosen, so it makes all weights NaN.
void write_routing(vkmoe_routing routing, uint token, bool is_real) {
    const uint MY_SLOTS = VKMOE_CEIL(TOP_K, TEAM);
    float weights[MY_SLOTS], sum = 0;
    EACH(i, MY_SLOTS) {
        const uint slot = i * TEAM + MEMBER;
        sum += weights[i] = slot < TOP_K && CHOSEN(slot) < EXPERTS ? SCORE(CHOSEN(slot)) : 0;
    }
    sum = uintBitsToFloat(mix(NORMALIZE != 0 ? floatBitsToUint(sum) : 0, NONE, has_nan));
    sum = team_sum(sum, TEAM) + (NORMALIZE != 0 ? 1e-20 : 1);
    EACH(i, MY_SLOTS) {
        const uint slot = i * TEAM + MEMBER;
        if (slot < TOP_K && is_real) {
            OutWords(routing.ids).v[token * TOP_K + slot] = CHOSEN(slot);
            OutFloats(routing.weights).v[token * TOP_K + slot] = weights[i] / sum * routing.scale;
        }
    }
}
