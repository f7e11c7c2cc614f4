/* The reference's statistics and bias update. The losses are those of DeepSeek-V2
 * (arXiv:2405.04434) and DeepSeek-V3 (arXiv:2412.19437), in the papers' letters. */
#include "lab/reference/rules.h"

#include <stdlib.h>
#include <string.h>

#include "lab/balance_interface.h"

/* Sums over the tokens of one sequence. */
typedef struct sequence {
    double tokens;
    double loads[VKMOE_MAX_EXPERTS], scores[VKMOE_MAX_EXPERTS];
    double unbiased_loads[VKMOE_MAX_EXPERTS], shares[VKMOE_MAX_EXPERTS];
    double device_tokens[VKMOE_MAX_GROUPS];
} sequence;

typedef struct tally {
    uint32_t top_k, device_experts;
    vkmoe_balance *balance;
    double expert_loss, device_loss, communication_loss, sequence_loss, devices_reached;
    sequence open;
} tally;

/* Ties go to the lower index. */
static void count_unbiased(tally *t, const float *scores) {
    bool taken[VKMOE_MAX_EXPERTS];
    memset(taken, 0, t->balance->experts * sizeof *taken);
    for (uint32_t k = 0; k < t->top_k; k++) {
        uint32_t best = 0;
        for (uint32_t i = 1; i < t->balance->experts; i++)
            if (!taken[i] && (taken[best] || scores[i] > scores[best])) best = i;
        taken[best] = true;
        t->open.unbiased_loads[best]++;
    }
}

/* False for a token that is skipped. */
static bool add_scores(tally *t, const float *scores) {
    double sum = 0;
    for (uint32_t i = 0; i < t->balance->experts; i++) sum += scores[i];
    if (!(sum >= VKMOE_LEAST_SCORE_SUM && sum <= VKMOE_MOST_SCORE_SUM)) return false;
    for (uint32_t i = 0; i < t->balance->experts; i++)
        t->open.scores[i] += scores[i], t->open.shares[i] += scores[i] / sum;
    count_unbiased(t, scores);
    return true;
}

static void add_pairs(tally *t, const int32_t *ids) {
    vkmoe_balance *b = t->balance;
    bool seen[VKMOE_MAX_GROUPS] = {false};
    uint32_t reached = 0;
    for (uint32_t k = 0; k < t->top_k; k++) {
        const uint32_t expert = (uint32_t)ids[k], device = expert / t->device_experts;
        if (expert >= b->experts) continue;
        b->pairs++, b->expert_loads[expert]++, b->device_loads[device]++, t->open.loads[expert]++;
        if (seen[device]) continue;
        seen[device] = true;
        reached++, b->device_tokens[device]++, t->open.device_tokens[device]++;
    }
    b->tokens++, t->open.tokens++;
    t->devices_reached += reached;
    b->most_devices_reached = VKMOE_MAX(b->most_devices_reached, reached);
}

static void close_sequence(tally *t) {
    sequence *s = &t->open;
    if (s->tokens == 0) return;
    const double E = t->balance->experts, D = t->balance->devices, M = t->balance->devices_kept,
                 K = t->top_k, T = s->tokens;
    for (uint32_t device = 0, i = 0; device < t->balance->devices; device++) {
        double device_f = 0, device_P = 0;
        for (; i < (device + 1) * t->device_experts; i++) {
            const double f = E * s->loads[i] / (K * T), P = s->scores[i] / T;
            t->expert_loss += f * P;
            t->sequence_loss += E * s->unbiased_loads[i] / (K * T) * s->shares[i] / T;
            device_f += f / t->device_experts, device_P += P;
            s->loads[i] = s->scores[i] = s->unbiased_loads[i] = s->shares[i] = 0;
        }
        t->device_loss += device_f * device_P;
        t->communication_loss += D * s->device_tokens[device] / (M * T) * device_P;
        s->device_tokens[device] = 0;
    }
    s->tokens = 0;
    t->balance->sequences++;
}

static float ratio(double part, double whole) { return whole != 0 ? (float)(part / whole) : 0; }

static float max_violation(const uint32_t *loads, uint32_t count, uint32_t pairs) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < count; i++) most = VKMOE_MAX(most, loads[i]);
    return ratio((double)most * count - pairs, pairs);
}

static void summarize(const tally *t, const vkmoe_balance_params *params) {
    vkmoe_balance *b = t->balance;
    for (uint32_t i = 0; i < b->experts; i++) b->unused_experts += !b->expert_loads[i];
    b->mean_devices_reached = ratio(t->devices_reached, b->tokens);
    b->max_violation = max_violation(b->expert_loads, b->experts, b->pairs);
    b->device_max_violation = max_violation(b->device_loads, b->devices, b->pairs);
    b->expert_loss = ratio(params->expert_coefficient * t->expert_loss, b->sequences);
    b->device_loss = ratio(params->device_coefficient * t->device_loss, b->sequences);
    b->communication_loss =
        ratio(params->communication_coefficient * t->communication_loss, b->sequences);
    b->sequence_loss = ratio(params->sequence_coefficient * t->sequence_loss, b->sequences);
}

vkmoe_status vkmoe_reference_balance(const vkmoe_description *description,
                                     const vkmoe_balance_params *params,
                                     const vkmoe_scored_routing *routing, vkmoe_balance *balance,
                                     vkmoe_error *error) {
    vkmoe_balance_params resolved;
    VKMOE_TRY(vkmoe_balance_params_resolve(params, description, &resolved, error));
    VKMOE_TRY(vkmoe_scored_routing_validate(description, routing, error));
    VKMOE_REQUIRE(balance, error);
    tally *t = calloc(1, sizeof *t);
    if (!t) return VKMOE_FAIL_MEMORY(error);
    *balance = (vkmoe_balance){.experts = description->experts,
                               .devices = resolved.devices,
                               .devices_kept = resolved.devices_kept};
    t->top_k = description->top_k, t->device_experts = balance->experts / balance->devices;
    t->balance = balance;
    const vkmoe_sequences sequences =
        routing->sequences.count ? routing->sequences : (vkmoe_sequences){1, &routing->tokens};
    for (size_t i = 0, token = 0; i < sequences.count; i++) {
        for (const size_t end = token + sequences.lengths[i]; token < end; token++) {
            if (routing->scores && !add_scores(t, routing->scores + token * balance->experts))
                balance->skipped_tokens++;
            else add_pairs(t, routing->expert_ids + token * t->top_k);
        }
        close_sequence(t);
    }
    summarize(t, &resolved);
    free(t);
    return VKMOE_OK;
}

void vkmoe_reference_update_bias(uint32_t experts, const uint32_t *expert_loads, float rate,
                                 float *bias) {
    uint64_t pairs = 0;
    for (uint32_t i = 0; i < experts; i++) pairs += expert_loads[i];
    for (uint32_t i = 0; i < experts; i++) {
        const uint64_t scaled = (uint64_t)expert_loads[i] * experts;
        if (scaled != pairs) bias[i] += scaled < pairs ? rate : -rate;
    }
}
