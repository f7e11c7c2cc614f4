#include "checks.h"

#include "common/batch.h"

#define EXPERT(size, gate, up, down)                                                               \
    .width = (size), VKMOE_FORMAT_##gate, VKMOE_FORMAT_##up, VKMOE_FORMAT_##down
#define ROUTING(rule) .experts = EXPERTS, .top_k = TOP_K, .scoring = VKMOE_SCORING_##rule

enum { EXPERTS = 8, TOP_K = 2, BUCKETED_TOKENS = 150 };

/* Widths are no whole number of tiles. Each layer also has other routing rules. */
const test_layer TEST_LAYERS[TEST_LAYER_COUNT] = {
    {"small", {.hidden = 96, ROUTING(SOFTMAX), .routed = {EXPERT(160, Q8_0, F16, Q4_0)}}},
    {"grouped",
     {.hidden = 256,
      ROUTING(SIGMOID),
      .groups = 4,
      .groups_kept = 2,
      .group_best = 2,
      .selection_biased = true,
      .normalize = true,
      .scale = 2.5F,
      .routed = {EXPERT(96, Q4_K, Q6_K, MXFP4)},
      .shared = {EXPERT(160, Q2_K, Q3_K, IQ4_NL)}}},
    {"hashed",
     {.hidden = 256,
      ROUTING(SQRT_SOFTPLUS),
      .hash_rows = 50,
      .router_format = VKMOE_FORMAT_BF16,
      .routed = {EXPERT(96, Q5_K, IQ4_XS, Q8_0), .clamp = 2},
      .shared = {EXPERT(32, Q4_1, Q5_0, Q5_1), .clamp = 2}}},
    {"biased",
     {.hidden = 160,
      ROUTING(SOFTMAX),
      .router_format = VKMOE_FORMAT_F16,
      .router_biased = true,
      .shared_gated = true,
      .activation = VKMOE_ACTIVATION_GPT_OSS,
      .routed = {EXPERT(75, BF16, F32, F16), .biased = true},
      .shared = {EXPERT(45, BF16, F32, F16)}}},
    {"fp4", {.hidden = 160, ROUTING(SOFTMAX), .routed = {EXPERT(32, FP4, FP4, Q4_0)}}},
    {"fp8", {.hidden = 160, ROUTING(SOFTMAX), .routed = {EXPERT(75, FP8, FP8, FP8)}}},
};

/* One token selects its experts in the up kernel, and a few in a kernel of their own. */
const test_batch TEST_BATCHES[TEST_BATCH_COUNT] = {
    {"one token", 1, 0},
    {"few tokens", 5, VKMOE_FORWARD_RESIDUAL},
    {"many tokens", 29, 0},
    {"every tile size", BUCKETED_TOKENS, VKMOE_FORWARD_GIVEN_ROUTING},
};

/* An expert's bucket picks its tile, so these lie on both sides of each size. */
static void route_to_every_tile(const vkmoe_batch *batch) {
    static const uint32_t BUCKET_ENDS[EXPERTS] = {0, 1, 17, 34, 67, 132, 135, 300};
    _Static_assert(BUCKETED_TOKENS * TOP_K == 300, "the last bucket ends with the batch");
    for (uint32_t pair = 0, expert = 0; pair < BUCKET_ENDS[EXPERTS - 1]; pair++) {
        while (pair == BUCKET_ENDS[expert]) expert++;
        batch->expert_ids[pair] = (int32_t)expert;
        batch->expert_weights[pair] = 1.0F / (float)(1 + pair % 3);
    }
}

vkmoe_status test_batch_check(const test_batch *test, vkmoe_layer *layer,
                              const vkmoe_weights *weights, vkmoe_precision precision,
                              vkmoe_verdict *verdict, vkmoe_error *error) {
    host_batch made;
    vkmoe_status status =
        batch_generate(&weights->description, test->tokens, test->tokens, &made, error);
    if (status == VKMOE_OK) {
        made.batch.flags = test->flags;
        if (test->flags & VKMOE_FORWARD_GIVEN_ROUTING) route_to_every_tile(&made.batch);
        status = vkmoe_layer_run(layer, &made.batch, error);
    }
    if (status == VKMOE_OK)
        status = vkmoe_reference_verify_at(weights, &made.batch, precision, verdict, error);
    batch_free(&made);
    return status;
}
