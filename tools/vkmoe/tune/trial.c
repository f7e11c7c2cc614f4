#include "trial.h"

#include <math.h>

#include "common/batch.h"
#include "common/describe.h"
#include "common/median.h"

enum { CHECKED_TOKENS = 3, LEAST_RUNS = 3, MOST_RUNS = 512, LONG_BATCH = 512 };

#define TRIAL_SECONDS 0.12 /* of which the first half lets the clocks rise */

vkmoe_status trial_check(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                         vkmoe_error *error) {
    host_batch made;
    vkmoe_verdict verdict;
    vkmoe_status status = batch_out_of_memory(error);
    if (batch_generate(&layers->description, tokens, layers->seed, &made)) {
        made.batch.next = &tuning->head;
        status = vkmoe_layer_run(layers->layers[0], &made.batch, error);
    }
    if (status == VKMOE_OK)
        status = batch_verify(layers->weights, &made.batch, CHECKED_TOKENS, layers->precision,
                              &verdict, error);
    batch_free(&made);
    if (status != VKMOE_OK || verdict.passed) return status;
    snprintf(error->message, sizeof error->message, "a wrong result at %u tokens: %.200s", tokens,
             verdict_line(&verdict, layers->precision).text);
    return VKMOE_ERROR_DEVICE;
}

static vkmoe_status time_batch(const chain *layers, const vkmoe_batch *batch, double *seconds,
                               vkmoe_error *error) {
    const uint32_t whole = chain_length(layers, batch->tokens),
                   length = batch->tokens >= LONG_BATCH && whole > 2 ? 2 : whole;
    double runs[MOST_RUNS];
    vkmoe_status status = vkmoe_chain_time(layers->layers, length, batch, runs, LEAST_RUNS, error);
    if (status != VKMOE_OK) return status;
    const double wanted = chain_is_on_software(layers) ? 0 : TRIAL_SECONDS / runs[LEAST_RUNS - 1];
    const uint32_t count = (uint32_t)fmin(fmax(wanted, LEAST_RUNS), MOST_RUNS);
    if (count > LEAST_RUNS)
        status = vkmoe_chain_time(layers->layers, length, batch, runs, count, error);
    *seconds = median_sort(runs + count / 2, count - count / 2) / length;
    return status;
}

vkmoe_status trial_time(const chain *layers, const vkmoe_tuning *tuning, uint32_t tokens,
                        double *seconds, vkmoe_error *error) {
    host_batch made;
    vkmoe_status status = batch_out_of_memory(error);
    if (batch_generate(&layers->description, tokens, layers->seed, &made)) {
        made.batch.flags = VKMOE_FORWARD_RESIDUAL, made.batch.next = &tuning->head;
        status = time_batch(layers, &made.batch, seconds, error);
    }
    batch_free(&made);
    return status;
}
