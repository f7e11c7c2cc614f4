#include "model/evaluation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/switches.h>

#include "model/validate.h"
#include "util/error.h"

enum {
    BLOCK_VALUES = 1 << 22, /* in each of the large arrays */
    MAX_BLOCK_TOKENS = 1024,
    TILE_ROWS = 8, /* decoded together, so that a token is fetched once for all of them */
    LANES = 8,     /* independent sums, which a compiler may keep in vectors */
};

/* A token that an expert serves. An id may repeat, so both sums are kept. */
typedef struct vkmoe_member {
    uint32_t token;
    double weight, absolute_weight;
} vkmoe_member;

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static bool allocate(vkmoe_evaluation *work) {
    const vkmoe_description *layer = &work->weights->description;
    const size_t width = larger(layer->routed.width, layer->shared.width);
    const size_t longest = larger(larger(layer->hidden, width), layer->experts);
    const size_t most = smaller(BLOCK_VALUES / longest, MAX_BLOCK_TOKENS);
    const size_t tokens = larger(1, smaller(most, work->batch->tokens));
    work->capacity = (uint32_t)tokens;
#define ALLOCATE(field, count) (work->field = calloc(count, sizeof *work->field))
    return ALLOCATE(input, tokens * layer->hidden) && ALLOCATE(output, tokens * layer->hidden) &&
           ALLOCATE(logits, tokens * layer->experts) &&
           ALLOCATE(logit_sizes, tokens * layer->experts) &&
           ALLOCATE(expert_ids, tokens * layer->top_k) &&
           ALLOCATE(expert_weights, tokens * layer->top_k) && ALLOCATE(term_norms, tokens) &&
           ALLOCATE(slack_squares, tokens) && ALLOCATE(members, tokens) &&
           ALLOCATE(gathered, tokens * layer->hidden) && ALLOCATE(gate, tokens * width) &&
           ALLOCATE(up, tokens * width) && ALLOCATE(hidden, tokens * width) &&
           ALLOCATE(gate_squares, tokens * width) && ALLOCATE(up_squares, tokens * width) &&
           ALLOCATE(column_squares, width) && ALLOCATE(decoded, (TILE_ROWS + 1) * longest);
#undef ALLOCATE
}

static void release(vkmoe_evaluation *work) {
    void *arrays[] = {work->input,          work->output,        work->logits,
                      work->logit_sizes,    work->expert_ids,    work->expert_weights,
                      work->term_norms,     work->slack_squares, work->members,
                      work->gathered,       work->gate,          work->up,
                      work->hidden,         work->gate_squares,  work->up_squares,
                      work->column_squares, work->decoded};
    for (size_t i = 0; i < VKMOE_COUNT(arrays); i++) free(arrays[i]);
    free(work);
}

/* What multiply() gathers beside its products, for judging how they may be rounded. */
typedef enum tally {
    NO_TALLY,
    TERM_MAGNITUDES, /* the summed magnitudes of each product's terms */
    TERM_SQUARES,    /* their summed squares */
    COLUMN_SQUARES,  /* the squared norm of each column of the matrix */
} tally;

static inline double tallied(tally kind, double term) {
    return kind == TERM_SQUARES ? term * term : fabs(term);
}

/* Inlined with a constant `kind`, so that each has a loop of its own. */
static inline double dot(const float *row, const double *values, size_t count, double bias,
                         tally kind, double *size) {
    double lanes[LANES] = {0}, sizes[LANES] = {0}, sum = 0;
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
            const double term = row[at + lane] * values[at + lane];
            lanes[lane] += term, sizes[lane] += tallied(kind, term);
        }
    for (; at < count; at++) {
        const double term = row[at] * values[at];
        sum += term, sizes[0] += tallied(kind, term);
    }
    if (kind) *size = tallied(kind, bias);
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += lanes[lane];
        if (kind) *size += sizes[lane];
    }
    return sum + bias;
}

/* outputs[t] = matrix inputs[t] + bias. `bias` may be NULL. A tally of terms is laid out as
 * `outputs` is. `decoded` has room for a tile of rows and the bias. */
static void multiply(float *decoded, const vkmoe_matrix *matrix, const vkmoe_matrix *bias,
                     const double *inputs, size_t tokens, double *outputs, tally kind,
                     double *sizes) {
    const size_t rows = matrix->rows, columns = matrix->columns;
    float *offsets = decoded + TILE_ROWS * columns;
    if (bias) vkmoe_matrix_decode_row(bias, 0, offsets);
    else memset(offsets, 0, rows * sizeof *offsets);
    if (kind == COLUMN_SQUARES) memset(sizes, 0, columns * sizeof *sizes);
    for (uint32_t first = 0; first < rows; first += TILE_ROWS) {
        const size_t tile = smaller(TILE_ROWS, rows - first);
        for (uint32_t r = 0; r < tile; r++) {
            float *row = decoded + r * columns;
            vkmoe_matrix_decode_row(matrix, first + r, row);
            if (kind == COLUMN_SQUARES)
                for (size_t i = 0; i < columns; i++) sizes[i] += (double)row[i] * row[i];
        }
        for (size_t t = 0; t < tokens; t++)
            for (size_t r = 0; r < tile; r++) {
                const float *row = decoded + r * columns;
                const double *values = inputs + t * columns, offset = offsets[first + r];
                const size_t at = t * rows + first + r;
                if (kind == TERM_MAGNITUDES)
                    outputs[at] = dot(row, values, columns, offset, TERM_MAGNITUDES, sizes + at);
                else if (kind == TERM_SQUARES)
                    outputs[at] = dot(row, values, columns, offset, TERM_SQUARES, sizes + at);
                else outputs[at] = dot(row, values, columns, offset, NO_TALLY, NULL);
            }
    }
}

bool vkmoe_matrix_multiply(const vkmoe_matrix *matrix, const vkmoe_matrix *bias,
                           const double *inputs, size_t tokens, double *outputs) {
    float *decoded = calloc((size_t)TILE_ROWS * matrix->columns + matrix->rows, sizeof *decoded);
    if (!decoded) return false;
    multiply(decoded, matrix, bias, inputs, tokens, outputs, NO_TALLY, NULL);
    free(decoded);
    return true;
}

static void route(vkmoe_evaluation *work) {
    const vkmoe_weights *weights = work->weights;
    const vkmoe_description *layer = &weights->description;
    const vkmoe_matrix *bias = layer->router_biased ? &weights->router_bias : NULL;
    const size_t tokens = work->tokens;
    multiply(work->decoded, &weights->router, bias, work->input, tokens, work->logits,
             TERM_MAGNITUDES, work->logit_sizes);
    for (size_t t = 0; t < tokens; t++)
        vkmoe_router_select(&work->router, work->logits + t * layer->experts,
                            layer->hash_rows ? work->batch->token_ids[work->first + t] : 0,
                            work->expert_ids + t * layer->top_k,
                            work->expert_weights + t * layer->top_k);
}

static void take_given_routing(vkmoe_evaluation *work) {
    const size_t top_k = work->weights->description.top_k, first = work->first * top_k;
    for (size_t i = 0; i < work->tokens * top_k; i++) {
        work->expert_ids[i] = work->batch->expert_ids[first + i];
        work->expert_weights[i] = work->batch->expert_weights[first + i];
    }
}

static bool next_block(vkmoe_evaluation *work) {
    const vkmoe_batch *batch = work->batch;
    const size_t hidden = work->weights->description.hidden;
    work->first += work->tokens;
    work->tokens = (uint32_t)smaller(work->capacity, batch->tokens - work->first);
    if (!work->tokens) return false;
    for (size_t i = 0; i < work->tokens * hidden; i++)
        work->input[i] = batch->input[work->first * hidden + i];
    if (batch->flags & VKMOE_FORWARD_GIVEN_ROUTING) take_given_routing(work);
    else route(work);
    return true;
}

vkmoe_status vkmoe_evaluate(const vkmoe_weights *weights, const vkmoe_batch *batch,
                            vkmoe_block_visitor *visit, void *user, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_weights_validate(weights, error));
    VKMOE_TRY(vkmoe_batch_validate(&weights->description, batch, error));
    const vkmoe_switches *switches = vkmoe_extension_find(batch->next, VKMOE_EXTENSION_SWITCHES);
    vkmoe_weights switched = *weights;
    VKMOE_TRY(vkmoe_switches_apply(switches, &weights->description, &switched.description, error));
    vkmoe_evaluation *work = calloc(1, sizeof *work);
    if (!work) return VKMOE_FAIL_MEMORY(error);
    work->weights = &switched;
    work->batch = batch;
    vkmoe_router_init(&work->router, &switched, switches ? switches->masked : 0);
    const bool allocated = allocate(work);
    while (allocated && next_block(work)) visit(work, user);
    release(work);
    /* Their files may have changed meanwhile. */
    return allocated ? vkmoe_weights_validate(weights, error) : VKMOE_FAIL_MEMORY(error);
}

/* The function f of each row of VKMOE_ACTIVATIONS. */
static double activate_SWIGLU(double x) { return x * vkmoe_sigmoid(x); }
static double activate_GPT_OSS(double x) { return x * vkmoe_sigmoid(1.702 * x); }

/* A neuron's hidden value is gate_factor() times up_factor(). Both clamp by comparisons, since fmin
 * and fmax would hide a NaN. */
typedef struct neuron_rule {
    double (*activate)(double);
    double up_offset, least_at, clamp;
} neuron_rule;

#define RULE(NAME, name, value, up_offset, least_at)                                               \
    [value] = {activate_##NAME, up_offset, least_at, INFINITY},
static const neuron_rule RULES[] = {VKMOE_ACTIVATIONS(RULE)};

static double gate_factor(const neuron_rule *rule, double gate) {
    return rule->activate(gate > rule->clamp ? rule->clamp : gate);
}

static double up_factor(const neuron_rule *rule, double up) {
    return (fabs(up) > rule->clamp ? copysign(rule->clamp, up) : up) + rule->up_offset;
}

/* How far a factor can move while its product moves by `reach`. Unlike a slope, this sees a clamp
 * that is near. */
static double swing(double (*factor)(const neuron_rule *, double), const neuron_rule *rule,
                    double product, double reach) {
    const double low = product - reach, high = product + reach, middle = factor(rule, product);
    double most = fmax(fabs(factor(rule, low) - middle), fabs(factor(rule, high) - middle));
    if (low < rule->least_at && rule->least_at < high)
        most = fmax(most, fabs(factor(rule, rule->least_at) - middle));
    return most;
}

static void add_term(vkmoe_evaluation *work, vkmoe_member member, const double *term) {
    const size_t hidden = work->weights->description.hidden;
    double squares = 0;
    for (size_t i = 0; i < hidden; i++) {
        work->output[member.token * hidden + i] += member.weight * term[i];
        squares += term[i] * term[i];
    }
    work->term_norms[member.token] += member.absolute_weight * sqrt(squares);
}

/* Each product of an expert may be off by `reach` times the root-sum-square of its terms. That
 * moves a neuron's hidden value, and with it the output along the neuron's column of down. One
 * neuron may move as far as it can. Many do not do so together, since their roundings are
 * independent, and so their root-sum-square counts a third. A clamp that is smaller than the reach
 * is a step. Several neurons may then jump all the way at once, so theirs counts double. */
static void add_slack(vkmoe_evaluation *work, vkmoe_member member, const neuron_rule *rule,
                      size_t first, size_t width) {
    double largest = 0, all = 0;
    for (size_t i = first; i < first + width; i++) {
        const double gate_reach = work->reach * sqrt(work->gate_squares[i]),
                     up_reach = work->reach * sqrt(work->up_squares[i]),
                     down_reach = work->reach * work->hidden[i];
        const double gate = work->gate[i], up = work->up[i];
        const double up_swing = swing(up_factor, rule, up, up_reach),
                     by_up = up_swing * gate_factor(rule, gate),
                     by_gate = swing(gate_factor, rule, gate, gate_reach) *
                               (fabs(up_factor(rule, up)) + up_swing);
        const double column = work->column_squares[i - first],
                     moved = (by_gate * by_gate + by_up * by_up) * column;
        const bool is_step = fmax(gate_reach, up_reach) > rule->clamp;
        largest = fmax(largest, moved);
        all += moved * (is_step ? 4 : 1. / 9) + down_reach * down_reach * column / 9;
    }
    work->slack_squares[member.token] +=
        member.absolute_weight * member.absolute_weight * fmax(largest, all);
}

/* Adds an expert's term to the first `count` members. */
static void add_expert(vkmoe_evaluation *work, const vkmoe_expert *expert,
                       const vkmoe_expert_description *kind, size_t count) {
    const vkmoe_description *layer = &work->weights->description;
    const size_t hidden = layer->hidden;
    double *tokens = work->gathered, *gate = work->gate, *up = work->up;
    for (size_t m = 0; m < count; m++)
        memcpy(tokens + m * hidden, work->input + work->members[m].token * hidden,
               hidden * sizeof *tokens);
    neuron_rule rule = RULES[layer->activation];
    if (kind->clamp > 0) rule.clamp = kind->clamp;
    const bool judged = work->reach > 0;
    multiply(work->decoded, &expert->gate, kind->biased ? &expert->gate_bias : NULL, tokens, count,
             gate, judged ? TERM_SQUARES : NO_TALLY, work->gate_squares);
    multiply(work->decoded, &expert->up, kind->biased ? &expert->up_bias : NULL, tokens, count, up,
             judged ? TERM_SQUARES : NO_TALLY, work->up_squares);
    for (size_t i = 0; i < count * kind->width; i++)
        work->hidden[i] = gate_factor(&rule, gate[i]) * up_factor(&rule, up[i]);
    multiply(work->decoded, &expert->down, kind->biased ? &expert->down_bias : NULL, work->hidden,
             count, tokens, judged ? COLUMN_SQUARES : NO_TALLY, work->column_squares);
    for (size_t m = 0; m < count; m++) {
        add_term(work, work->members[m], tokens + m * hidden);
        if (judged) add_slack(work, work->members[m], &rule, m * kind->width, kind->width);
    }
}

static size_t find_members(vkmoe_evaluation *work, int32_t expert) {
    const size_t top_k = work->weights->description.top_k;
    size_t count = 0;
    for (uint32_t token = 0; token < work->tokens; token++) {
        vkmoe_member member = {token, 0, 0};
        bool chosen = false;
        for (size_t i = token * top_k; i < (token + 1) * top_k; i++) {
            if (work->expert_ids[i] != expert) continue;
            chosen = true;
            member.weight += work->expert_weights[i];
            member.absolute_weight += fabs(work->expert_weights[i]);
        }
        if (chosen) work->members[count++] = member;
    }
    return count;
}

static void add_shared(vkmoe_evaluation *work) {
    const vkmoe_weights *weights = work->weights;
    const bool gated = weights->description.shared_gated;
    if (gated)
        multiply(work->decoded, &weights->shared_gate, NULL, work->input, work->tokens, work->gate,
                 NO_TALLY, NULL);
    for (uint32_t token = 0; token < work->tokens; token++) {
        const double weight = gated ? vkmoe_sigmoid(work->gate[token]) : 1;
        work->members[token] = (vkmoe_member){token, weight, weight};
    }
    add_expert(work, &weights->shared, &weights->description.shared, work->tokens);
}

void vkmoe_evaluation_combine(vkmoe_evaluation *work) {
    const vkmoe_weights *weights = work->weights;
    const vkmoe_description *layer = &weights->description;
    const uint32_t flags = work->batch->flags;
    const size_t hidden = layer->hidden;
    memset(work->output, 0, work->tokens * hidden * sizeof *work->output);
    memset(work->term_norms, 0, work->tokens * sizeof *work->term_norms);
    memset(work->slack_squares, 0, work->tokens * sizeof *work->slack_squares);
    for (uint32_t index = 0; index < layer->experts; index++) {
        const vkmoe_expert *expert = &weights->experts[index];
        const size_t count = expert->gate.data ? find_members(work, (int32_t)index) : 0;
        if (count) add_expert(work, expert, &layer->routed, count);
    }
    if (layer->shared.width && weights->shared.gate.data && !(flags & VKMOE_FORWARD_NO_SHARED))
        add_shared(work);
    if (flags & VKMOE_FORWARD_RESIDUAL)
        for (uint32_t token = 0; token < work->tokens; token++)
            add_term(work, (vkmoe_member){token, 1, 1}, work->input + token * hidden);
}
