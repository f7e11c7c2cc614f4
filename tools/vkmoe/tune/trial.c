#include "trial.h"

#include "common/batch.h"
#include "common/describe.h"
#include "common/timing.h"

enum { CHECKED_TOKENS = 3, LONG_BATCH = 512 };

/* A search makes hundreds of trials, and judges noise by comparing them. So each is brief, and none
 * waits for its median to settle. A software device has no clocks to raise. */
static const timing_rule GPU_TRIAL = {
    .warm_up_seconds = 0.05, .sampling_seconds = 0.03, .least_samples = 2};
static const timing_rule SOFTWARE_TRIAL = {.least_samples = 2};

vkmoe_status trial_check(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                         vkmoe_error *error) {
    host_batch made;
    vkmoe_verdict verdict;
    vkmoe_status status = batch_generate(&layers->description, tokens, layers->seed, &made, error);
    made.batch.next = &tuning->head;
    if (status == VKMOE_OK) status = vkmoe_layer_run(layers->layers[0], &made.batch, error);
    if (status == VKMOE_OK)
        status = batch_verify(layers->weights, &made.batch, CHECKED_TOKENS, layers->precision,
                              &verdict, error);
    batch_free(&made);
    if (status != VKMOE_OK || verdict.passed) return status;
    return VKMOE_FAIL(error, VKMOE_ERROR_DEVICE, "a wrong result at %u tokens: %s", tokens,
                      verdict_line(&verdict, layers->precision).text);
}

static vkmoe_status time_batch(const chain *layers, const vkmoe_batch *batch, double *seconds,
                               vkmoe_error *error) {
    const uint32_t whole = chain_length(layers, batch->tokens),
                   length = batch->tokens >= LONG_BATCH && whole > 2 ? 2 : whole;
    timing timed = timing_start(chain_is_on_software(layers) ? SOFTWARE_TRIAL : GPU_TRIAL);
    do VKMOE_TRY(vkmoe_chain_time(layers->layers, length, batch, timed.seconds, timed.runs, error));
    while (timing_needs_more(&timed));
    *seconds = timed.median_seconds / length;
    return VKMOE_OK;
}

vkmoe_status trial_time(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                        double *seconds, vkmoe_error *error) {
    host_batch made;
    vkmoe_status status = batch_generate(&layers->description, tokens, layers->seed, &made, error);
    made.batch.flags = VKMOE_FORWARD_RESIDUAL, made.batch.next = &tuning->head;
    if (status == VKMOE_OK) status = time_batch(layers, &made.batch, seconds, error);
    batch_free(&made);
    return status;
}
