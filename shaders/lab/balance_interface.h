/* What the host hands to the balance shaders. Their constant GROUPS is the number of devices. */
#ifndef VKMOE_SHADERS_BALANCE_INTERFACE_H
#define VKMOE_SHADERS_BALANCE_INTERFACE_H

#include "interface.h"

/* A token whose scores add up to anything else is skipped. */
#define VKMOE_LEAST_SCORE_SUM 1e-30F
#define VKMOE_MOST_SCORE_SUM 1e30F

#define VKMOE_TALLY_BYTES 112U /* see balance_tally.glsl */
#define VKMOE_TALLY_EXPERTS 4U /* that one workgroup tallies */

/* Dropping takes keys apart into digits of 8 bits. */
#define VKMOE_DIGITS 256U

/* A vkmoe_balance up to its arrays, and where those start, in words. */
VKMOE_STRUCT(vkmoe_balance_head) {
    VKMOE_UINT experts, devices, devices_kept, tokens, skipped_tokens, sequences, pairs;
    VKMOE_UINT unused_experts, most_devices_reached;
    float mean_devices_reached, max_violation, device_max_violation;
    float expert_loss, device_loss, communication_loss, sequence_loss;
};
#define VKMOE_EXPERT_LOADS_AT 16U
#define VKMOE_DEVICE_LOADS_AT (VKMOE_EXPERT_LOADS_AT + 4096U)
#define VKMOE_DEVICE_TOKENS_AT (VKMOE_DEVICE_LOADS_AT + 1024U)

/* The words of a vkmoe_drops. */
#define VKMOE_HOLDERS_AT 0U
#define VKMOE_CAPACITY_AT 1U
#define VKMOE_DROPPED_PAIRS_AT 2U
#define VKMOE_DROPPED_BY_HOLDER_AT 3U

/* For both the marking and the tallying of a chunk. */
VKMOE_STRUCT(vkmoe_statistics_push) {
    vkmoe_extent extent;
    VKMOE_ADDRESS ids;
    VKMOE_ADDRESS scores, pair_scores; /* each may be 0 */
    VKMOE_ADDRESS sequence_ends;       /* readable even without sequences */
    VKMOE_ADDRESS marks, score_sums, tallies;
    VKMOE_UINT sequences, earlier_tokens;
};

VKMOE_STRUCT(vkmoe_summary_push) {
    VKMOE_ADDRESS tallies, balance;
    float coefficients[4];
};

VKMOE_STRUCT(vkmoe_bias_push) {
    VKMOE_ADDRESS loads, bias;
    float rate;
};

/* The stages of dropping. Rounds of counting come between the two. */
#define VKMOE_DROP_START 0U
#define VKMOE_DROP_FIRST_ROUND 1U
#define VKMOE_DROP_LATER_ROUND 2U
#define VKMOE_DROP_END 3U

VKMOE_STRUCT(vkmoe_drop_push) {
    VKMOE_ADDRESS ids, weights, scores; /* from this dispatch's first token. weights may be 0 */
    VKMOE_ADDRESS searches, counts, drops;
    VKMOE_UINT stage, scores_by_pair;
    VKMOE_UINT pairs, pairs_left; /* in this dispatch, and in it and all later ones */
    VKMOE_UINT holder_experts, capacity;
    VKMOE_UINT word, shift; /* where in a key the round's digit is */
};

#endif
