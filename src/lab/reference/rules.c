#include "lab/reference/rules.h"

#include <inttypes.h>
#include <math.h>

#include "shared.h"

static vkmoe_status resolve_coefficient(const char *name, float *coefficient, float papers,
                                        vkmoe_error *error) {
    if (*coefficient == 0) *coefficient = papers;
    return vkmoe_amount_validate(name, *coefficient, error);
}

vkmoe_status vkmoe_balance_params_resolve(const vkmoe_balance_params *params,
                                          const vkmoe_description *description,
                                          vkmoe_balance_params *resolved, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(description, error));
    VKMOE_REQUIRE(resolved, error);
    vkmoe_balance_params p = params ? *params : (vkmoe_balance_params){0};
    VKMOE_TRY(vkmoe_extensions_validate("params", p.next, error));
    if (!p.devices) p.devices = VKMOE_MAX(description->groups, 1);
    if (p.devices > VKMOE_MAX_GROUPS || description->experts % p.devices)
        return VKMOE_REFUSE(error,
                            "devices is %u, but must divide the %u experts and be at most %u",
                            p.devices, description->experts, VKMOE_MAX_GROUPS);
    if (!p.devices_kept)
        p.devices_kept = p.devices == description->groups
                             ? description->groups_kept
                             : VKMOE_MIN(p.devices, description->top_k);
    if (p.devices_kept > p.devices)
        return VKMOE_REFUSE(error, "devices_kept is %u, but must be at most %u (devices)",
                            p.devices_kept, p.devices);
#define RESOLVE(name, papers) VKMOE_TRY(resolve_coefficient(#name, &p.name, papers, error))
    RESOLVE(expert_coefficient, 0.003F);
    RESOLVE(device_coefficient, 0.05F);
    RESOLVE(communication_coefficient, 0.02F);
    RESOLVE(sequence_coefficient, 0.0001F);
    *resolved = p;
    return VKMOE_OK;
}

vkmoe_status vkmoe_pairs_validate(const vkmoe_description *description, uint64_t tokens,
                                  vkmoe_error *error) {
    if (tokens * description->top_k <= UINT32_MAX) return VKMOE_OK;
    return VKMOE_REFUSE(error, "tokens x top_k is %" PRIu64 " x %u, but must be at most %u", tokens,
                        description->top_k, UINT32_MAX);
}

vkmoe_status vkmoe_sequences_validate(vkmoe_sequences sequences, uint32_t tokens,
                                      vkmoe_error *error) {
    if (!sequences.count) return VKMOE_OK;
    VKMOE_REQUIRE(sequences.lengths, error);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < sequences.count; i++) sum += sequences.lengths[i];
    if (sum == tokens) return VKMOE_OK;
    return VKMOE_REFUSE(
        error, "the sequence lengths add up to %" PRIu64 ", but there are %u tokens", sum, tokens);
}

vkmoe_status vkmoe_scored_routing_validate(const vkmoe_description *description,
                                           const vkmoe_scored_routing *routing,
                                           vkmoe_error *error) {
    VKMOE_REQUIRE(routing, error);
    VKMOE_TRY(vkmoe_extensions_validate("the routing", routing->next, error));
    VKMOE_TRY(vkmoe_pairs_validate(description, routing->tokens, error));
    if (routing->tokens) VKMOE_REQUIRE(routing->expert_ids, error);
    return vkmoe_sequences_validate(routing->sequences, routing->tokens, error);
}

vkmoe_status vkmoe_bias_validate(uint32_t experts, const float *bias, vkmoe_error *error) {
    VKMOE_REQUIRE(bias, error);
    for (uint32_t i = 0; i < experts; i++)
        if (!isfinite(bias[i]))
            return VKMOE_REFUSE(error, "the bias of expert %u is %g, but must be finite", i,
                                bias[i]);
    return VKMOE_OK;
}

vkmoe_status vkmoe_limit_of(const vkmoe_description *description, uint32_t devices,
                            vkmoe_capacity capacity, uint32_t tokens, vkmoe_limit *limit,
                            vkmoe_error *error) {
    VKMOE_TRY(vkmoe_pairs_validate(description, tokens, error));
    VKMOE_TRY(vkmoe_amount_validate("the capacity factor", capacity.factor, error));
    const uint32_t holders = capacity.per_device ? devices : description->experts;
    const double all = (double)tokens * description->top_k;
    /* In doubles, 1.1 x 100 is a little over 110. */
    const double share = ceil(capacity.factor * all / holders * (1 - 1e-14));
    *limit = (vkmoe_limit){holders, description->experts / holders,
                           (uint32_t)(capacity.factor != 0 ? fmin(share, all) : all)};
    return VKMOE_OK;
}

vkmoe_status vkmoe_weights_with_bias(const vkmoe_weights *weights, const float *bias,
                                     vkmoe_weights *biased, vkmoe_error *error) {
    static const float ZEROS[VKMOE_MAX_EXPERTS] = {0};
    VKMOE_REQUIRE(weights, error);
    VKMOE_REQUIRE(biased, error);
    const vkmoe_description *layer = &weights->description;
    VKMOE_TRY(vkmoe_description_validate(layer, error));
    if (layer->hash_rows)
        return VKMOE_REFUSE(error, "a hash layer takes its experts from a table, and so has no "
                                   "selection bias");
    if (bias) VKMOE_TRY(vkmoe_bias_validate(layer->experts, bias, error));
    vkmoe_weights made = *weights;
    if (bias || !layer->selection_biased)
        made.selection_bias =
            (vkmoe_matrix){.data = bias ? bias : ZEROS, .rows = 1, .columns = layer->experts};
    made.description.selection_biased = true;
    *biased = made;
    return VKMOE_OK;
}
