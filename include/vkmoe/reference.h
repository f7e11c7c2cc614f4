/* Layers and models on the CPU, in double precision: what every kernel is held to. */
#ifndef VKMOE_REFERENCE_H
#define VKMOE_REFERENCE_H

#include <vkmoe/architecture.h>

/* The promised bound on a token's error, as vkmoe_verdict measures it. */
#define VKMOE_TOLERANCE 5e-3

/* At the fast precision: the bound on a token's error, and on that of the batch as a whole. */
#define VKMOE_FAST_TOLERANCE 5e-2
#define VKMOE_FAST_BATCH_TOLERANCE 2.5e-2

VKMOE_API vkmoe_status vkmoe_reference_run(const vkmoe_weights *weights, const vkmoe_batch *batch,
                                           vkmoe_error *error);

typedef struct vkmoe_verdict {
    bool passed; /* no token is misrouted, and `error` is at most VKMOE_TOLERANCE */
    /* The worst token's L2 distance from the reference, over its size. That is the reference's
     * norm, unless terms cancel: it is at least a tenth of the summed norms of the experts and the
     * residual, and at least the token's sensitivity to rounding, which docs/layer.md defines.
     * Infinite where a finite token gave an output that is not. */
    double error;
    uint32_t worst_token;
    /* Tokens with an invalid expert, with other experts than the reference's although its margin
     * exceeds f32 rounding, or with wrong expert weights. */
    uint32_t misrouted;
    uint32_t first_misrouted;
} vkmoe_verdict;

/* Judges a finished batch, which must hold its input, expert_ids and expert_weights. Where a near
 * tie went the other way, the output is judged on the experts that the batch chose. Of a token
 * that is not finite, only valid experts are asked. A failed verdict still returns VKMOE_OK. */
VKMOE_API vkmoe_status vkmoe_reference_verify(const vkmoe_weights *weights,
                                              const vkmoe_batch *batch, vkmoe_verdict *verdict,
                                              vkmoe_error *error);

/* The same, held to the bounds of a precision. */
VKMOE_API vkmoe_status vkmoe_reference_verify_at(const vkmoe_weights *weights,
                                                 const vkmoe_batch *batch,
                                                 vkmoe_precision precision, vkmoe_verdict *verdict,
                                                 vkmoe_error *error);

/* A whole model on one sequence, with no rounding of its cache. `logits` is [count, vocabulary]. */
VKMOE_API vkmoe_status vkmoe_reference_run_model(const vkmoe_model_weights *weights,
                                                 const int32_t *ids, uint32_t count, float *logits,
                                                 vkmoe_error *error);

#endif
