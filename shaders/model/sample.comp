// Reads logits and draws; writes predictions. A workgroup does one row, in several sweeps. A rule
// keeps the ids up to some distance below the best logit, which top-k and top-p find digit by digit
// from histograms. The id is then the best one under Gumbel noise, which needs no running sums.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "model_interface.h"

layout(push_constant) uniform Push { vkmoe_sample_push push; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Draws { vkmoe_draw v[]; };

const uint QUADS = VKMOE_CEIL(ROWS, 4), AT_ONCE = VKMOE_MIN(VKMOE_CEIL(QUADS, THREADS), AHEAD);
const uint DIGIT_BITS = 10, BINS = 1 << DIGIT_BITS, FARTHEST = (1 << 3 * DIGIT_BITS) - 1;
const float LOWEST = -1e37, NEGLIGIBLE = 32; // halvings of the best id's weight

// The largest score with its id, and a sum in units of 2^most, or of 1 in the TOTAL pass.
struct Summary {
    float score;
    uint id;
    float most, sum;
};

shared Summary summaries[THREADS];
shared uint bins[BINS], runs[32];

vkmoe_draw draw;
float best, unit_mass;
uint edge, prefix, shift;
bool by_mass;

const uint BEST = 0, TOTAL = 1, COUNT = 2, DRAW = 3;

vec4 penalised(vec4 logits, uint seen) {
    const bvec4 is_seen = notEqual(uvec4(seen) & uvec4(1, 2, 4, 8), uvec4(0));
    const vec4 factors = mix(vec4(1 / draw.penalty), vec4(draw.penalty), lessThan(logits, vec4(0)));
    return mix(logits, logits * factors, is_seen);
}

// In fixed point, over the distances that can matter.
uint distance_of(float logit) {
    const float share = (best - logit) * max(draw.rate / NEGLIGIBLE, 1.0 / 256);
    return min(uint(clamp(share, 0, 1) * float(FARTHEST)), FARTHEST);
}

uint mixed(uint x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

// In bits. Near 1, the logarithm of a GPU has too few digits.
float gumbel(uint id) {
    const float u = (float(mixed(mixed(id + draw.keys[0]) ^ draw.keys[1])) + 0.5) * 2.328306e-10;
    return -log2(u < 1.0 / 64 ? u * (1 + u * (0.5 + u / 3)) : -log(1 - u));
}

float most_of(vec4 values) { return max(max(values.x, values.y), max(values.z, values.w)); }

void raise_most(float most, inout Summary to) {
    most = max(most, to.most);
    to.sum *= exp2(to.most - most), to.most = most;
}

// Each id takes a branch only where it may win, or be counted.
void visit(uint pass, uint first, vec4 logits, inout Summary mine) {
    if (pass == BEST ? most_of(logits) <= mine.score
                     : (best - most_of(logits)) * draw.rate >= NEGLIGIBLE)
        return;
    EACH(i, 4) {
        const float halvings = (best - logits[i]) * draw.rate;
        const uint distance = distance_of(logits[i]);
        const bool is_kept =
            first + i < ROWS && (pass == BEST || halvings < NEGLIGIBLE && distance <= edge);
        if (pass == COUNT && is_kept && distance >> shift >> DIGIT_BITS == prefix)
            atomicAdd(bins[(distance >> shift) % BINS],
                      by_mass ? uint(exp2(-halvings) * unit_mass) : 1);
        if (is_kept && (pass == BEST || pass == DRAW && exp2(-halvings) >= draw.min_p)) {
            const float score = pass == BEST ? logits[i] : gumbel(first + i) - halvings;
            if (score > mine.score) mine.score = score, mine.id = first + i;
        }
    }
}

// Past the row's end, logits are the lowest.
vec4 load_logits(uint quad) {
    const uint at = gl_WorkGroupID.x * (OUTPUT_STRIDE / 4) + min(quad, QUADS - 1);
    const uvec4 ids = 4 * quad + (ROWS % 4 == 0 ? uvec4(0) : uvec4(0, 1, 2, 3));
    return mix(vec4(LOWEST), Float4s(push.logits).v[at], lessThan(ids, uvec4(ROWS)));
}

float sum_of(vec4 values) { return values.x + values.y + (values.z + values.w); }

void add_terms(vec4 logits[AT_ONCE], inout Summary to) {
    float most = LOWEST;
    EACH(i, AT_ONCE) most = max(most, most_of(logits[i]));
    raise_most(most * LOG2_E, to);
    EACH(i, AT_ONCE) to.sum += sum_of(exp2(logits[i] * LOG2_E - to.most));
}

Summary sweep(uint pass) {
    Summary mine = {LOWEST, 0, LOWEST, 0};
    // The other passes have more code for each logit, and wait less for memory.
    const uint loads = pass == BEST ? AT_ONCE : VKMOE_CEIL(AT_ONCE, 2);
#define EACH_LOAD(i) EACH(i, AT_ONCE) if (i < loads)
    [[dont_unroll]] for (uint first = THREAD; first < QUADS; first += loads * THREADS) {
        vec4 logits[AT_ONCE];
        EACH_LOAD(i) logits[i] = load_logits(first + i * THREADS);
        if (pass == BEST) add_terms(logits, mine);
        if (draw.penalty != 1) EACH_LOAD(i) {
            const uint quad = min(first + i * THREADS, QUADS - 1);
            const uint seen = Words(push.draws).v[draw.seen_at + quad / 8] >> quad % 8 * 4;
            logits[i] = penalised(logits[i], first + i * THREADS < QUADS ? seen : 0);
        }
        EACH_LOAD(i) {
            if (pass == TOTAL) mine.sum += sum_of(exp2((logits[i] - best) * draw.rate));
            else visit(pass, 4 * (first + i * THREADS), logits[i], mine);
        }
    }
    barrier();
    if (pass == COUNT) return mine;
    summaries[THREAD] = mine;
    [[dont_unroll]] for (uint apart = THREADS / 2; apart != 0; apart /= 2) {
        barrier();
        if (THREAD < apart) {
            const Summary other = summaries[THREAD + apart];
            if (other.score > mine.score || other.score == mine.score && other.id < mine.id)
                mine.score = other.score, mine.id = other.id;
            raise_most(other.most, mine);
            mine.sum += other.sum * exp2(other.most - mine.most);
            summaries[THREAD] = mine;
        }
    }
    barrier();
    return summaries[0];
}

// The least distance within which the kept ids reach top_k, or by mass the share top_p.
uint find_edge() {
    uint wanted = draw.top_k;
    prefix = 0;
    [[dont_unroll]] for (uint digit = 0; digit < 3; digit++) {
        shift = (2 - digit) * DIGIT_BITS;
        barrier();
        for (uint bin = THREAD; bin < BINS; bin += THREADS) bins[bin] = 0;
        barrier();
        sweep(COUNT);
        if (THREAD < 32) {
            uint sum = 0;
            for (uint i = 0; i < 32; i++) sum += bins[32 * THREAD + (THREAD + i) % 32];
            runs[THREAD] = sum;
        }
        barrier();
        if (by_mass && digit == 0) {
            uint total = 0;
            for (uint run = 0; run < 32; run++) total += runs[run];
            wanted = clamp(uint(ceil(draw.top_p * total)), 1, max(total, 1));
        }
        uint bin = 0;
        for (; bin < BINS - 32 && runs[bin / 32] < wanted; bin += 32) wanted -= runs[bin / 32];
        for (; bin % 32 < 31 && bins[bin] < wanted; bin++) wanted -= bins[bin];
        prefix = prefix << DIGIT_BITS | bin;
    }
    return prefix;
}

void main() {
    draw = Draws(push.draws).v[gl_WorkGroupID.x];
    best = 0, edge = FARTHEST;
    const Summary all = sweep(BEST);
    uint id = all.id;
    if (draw.rate != 0) {
        best = all.score;
        [[dont_unroll]] for (uint rule = 0; rule < 2; rule++) {
            by_mass = rule == 1;
            if (by_mass ? draw.top_p == 0 : draw.top_k == 0) continue;
            // All masses together stay well within a word.
            if (by_mass) unit_mass = 4e9 / sweep(TOTAL).sum;
            edge = min(edge, find_edge());
        }
        id = sweep(DRAW).id;
    }
    if (THREAD != 0) return;
    const uint target = mix(id, draw.target, draw.target < ROWS);
    const float logit = Floats(push.logits).v[gl_WorkGroupID.x * OUTPUT_STRIDE + target];
    OutPairs(push.predictions).v[gl_WorkGroupID.x] =
        uvec2(id, floatBitsToUint((logit * LOG2_E - all.most - log2(all.sum)) / LOG2_E));
}
